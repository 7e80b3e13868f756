"""The plain detectors that ours must beat: one model per NE, and the threshold rule that suits each set best."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest

from benchmarks.paper_metrics import runs
from ml.metrics import Alarmed, average_precision, judge_alarms, labelled_bins
from ml.series.grid import DAY_S

# The best peer's AUC-PR and F1 in the data's README.
PUBLISHED = {
    "asd": (0.439, 0.67),
    "smd": (0.428, 0.55),
    "services": (0.390, 0.54),
    "core": (0.569, 0.28),
    "lte-faults": (0.410, 0.28),
    "roaming": (0.706, 0.84),
}
RULES = {
    "maximum": np.max,
    "99.9%": lambda score: np.quantile(score, 0.999),
    "99%": lambda score: np.quantile(score, 0.99),
    "mean + 3 sd": lambda score: score.mean() + 3 * score.std(),
}
_FITTED_SHARE = 0.8
# Of the training range. A constant counter has no spread to divide by.
_LEAST_SPREAD = 0.01
# Keeps a block of distances in the processor's cache.
_CHUNK_ROWS = 64
_WIDTHS = (1, 4, 16, 64)
_REMEMBERED_DAYS = 21


# Each peer takes values `(bin, kpi)` and hours `(bin,)`, learns from the first `fitted` bins and scores the rest.
def random(values, hour, fitted, rng):
    return rng.random(len(values) - fitted)


def seasonal_z(values, hour, fitted, rng):
    medians = pd.DataFrame(values[:fitted]).groupby(hour[:fitted]).median()
    return _largest_z(values - medians.loc[hour].to_numpy(), fitted)


def pca(values, hour, fitted, rng):
    model = PCA(0.95, svd_solver="full").fit(values[:fitted])
    return _largest_z(values - model.inverse_transform(model.transform(values)), fitted)


def nearest_neighbour(values, hour, fitted, rng):
    return _nearest_distance(values[:fitted], values[fitted:])


def windows(values, hour, fitted, rng):
    """The distance to the nearest training window, as a geometric mean over four widths."""
    return _over_widths(values, fitted, lambda rows: _nearest_distance(rows[:fitted], rows[fitted:]))


def daily_windows(values, hour, fitted, rng):
    """As `windows`, but among the three weeks before each day."""
    day = np.cumsum(np.diff(hour, prepend=hour[0]) < 0)

    def distances(rows):
        parts = []
        for today in np.unique(day[fitted:]):
            oldest, first, stop = np.searchsorted(day, [today - _REMEMBERED_DAYS, today, today + 1])
            parts.append(_nearest_distance(rows[oldest:first], rows[max(first, fitted) : stop]))
        return np.concatenate(parts)

    return _over_widths(values, fitted, distances)


def _over_widths(values, fitted, distances):
    known = values[:fitted]
    width = known.std(axis=0) / 2 + np.maximum(np.ptp(known, axis=0), _LEAST_SPREAD) / 10
    scaled = pd.DataFrame(np.arcsinh((values - np.median(known, axis=0)) / width / 2))
    logs = []
    for bins in _WIDTHS:
        window = scaled.rolling(bins, min_periods=1)
        rows = np.hstack([window.mean(), window.std(ddof=0), window.max() / 2, window.min() / 2])
        logs.append(np.log(distances(rows) + 1e-6))
    return np.exp(np.mean(logs, axis=0))


def _nearest_distance(known, asked):
    # |q − k|² ranks as |k|²/2 − q·k: one product. Singles only find the neighbour; they would blur its distance.
    keys = np.vstack([-known.T, (known**2).sum(axis=1) / 2]).astype(np.float32, order="C")
    queries = np.column_stack([asked, np.ones(len(asked))]).astype(np.float32)
    nearest = [(queries[row : row + _CHUNK_ROWS] @ keys).argmin(axis=1) for row in range(0, len(asked), _CHUNK_ROWS)]
    return np.linalg.norm(asked - known[np.concatenate(nearest)], axis=1)


def isolation_forest(values, hour, fitted, rng):
    return -IsolationForest(random_state=rng.integers(2**32)).fit(values[:fitted]).score_samples(values[fitted:])


def _largest_z(residual, fitted):
    return np.max(np.abs(residual[fitted:]) / (residual[:fitted].std(axis=0) + _LEAST_SPREAD), axis=1)


PEERS = {
    "random": random,
    "seasonal z": seasonal_z,
    "PCA": pca,
    "1-NN": nearest_neighbour,
    "isolation forest": isolation_forest,
    "windows": windows,
    "windows, daily": daily_windows,
}


def judge_peers(counters, events, period_s, until_s):
    """By peer: `auc_pr`, and the `f1` and `false_alarms_per_day` of its best `rule`. `counters` is a Parquet file."""
    series = {ne: _series(rows, period_s) for ne, rows in pd.read_parquet(counters).groupby("ne")}
    stop_s = max(time_s[-1] for time_s, _ in series.values()) + period_s
    events = [event for event in events if until_s < event.end_s and event.start_s < stop_s]
    results = {}
    for name, peer in PEERS.items():
        auc_prs, alarms, rng = [], {rule: [] for rule in RULES}, np.random.default_rng(0)
        for ne, (time_s, values) in series.items():
            seen = np.searchsorted(time_s, until_s)
            fitted = int(_FITTED_SHARE * seen)
            low, width = values[:fitted].min(axis=0), np.ptp(values[:fitted], axis=0)
            score = peer((values - low) / np.where(width > 0, width, 1), time_s % DAY_S // 3600, fitted, rng)
            validation, score = np.split(score, [seen - fitted])
            labelled = labelled_bins(time_s[seen:], period_s, [event for event in events if event.ne == ne])
            auc_prs.append(average_precision(score, labelled))
            for rule, level in RULES.items():
                edges_s = time_s[seen] + period_s * np.transpose(runs(score > level(validation)))
                alarms[rule] += [Alarmed(ne, start_s, start_s + period_s, end_s) for start_s, end_s in edges_s.tolist()]
        judged = {rule: judge_alarms(alarms[rule], events, period_s, (stop_s - until_s) / DAY_S) for rule in RULES}
        rule, best = max(judged.items(), key=lambda item: item[1].f1)
        results[name] = {
            "auc_pr": np.nanmean(auc_prs),
            "f1": best.f1,
            "false_alarms_per_day": best.false_alarms_per_day,
            "rule": rule,
        }
    return results


def _series(rows, period_s):
    """One NE's times and values, from its first row to its last. Missing rows are zeros."""
    rows = rows.drop(columns="ne").set_index("time").sort_index().asfreq(f"{period_s}s").fillna(0)
    return rows.index.as_unit("s").asi8, rows.to_numpy(np.float64)


def cached_peers(lakes, counters, *arguments):
    """`judge_peers`, kept until the data, the arguments or this file change."""
    key = hashlib.sha256(Path(__file__).read_bytes() + Path(counters).read_bytes() + repr(arguments).encode())
    file = lakes / "peers" / f"{key.hexdigest()[:16]}.json"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(judge_peers(counters, *arguments)))
    return json.loads(file.read_text())
