"""Windows per CPU-second for Faro's 40 features, ours beside tsfresh's and Polars's, each on one thread.

Ours goes a shard at a time, as in the pipeline. tsfresh is timed on a sample of the windows and Polars on one shard,
after their results are checked against ours. They are asked only for the statistics that each counter needs, and no
side's start-up or compilation is counted.

Run from the checkout: python -m benchmarks.features
"""

import os
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special, stats
from tsfresh import extract_features
from tsfresh.feature_extraction import feature_calculators as calculators

from benchmarks.measure import in_new_process, rate, timed
from ml.features.catalogue import CURRENT, FARO, WEEKDAY, Feature
from ml.features.compute import compute_features

WINDOW = 120
LEAD = max(feature.history_bins(WINDOW) for feature in FARO)
COUNTERS = sorted({feature.counter for feature in FARO if feature.counter})
SIZES = {"small": (4, 1440), "large": (100, 7 * 1440)}
SAMPLE = 300
# About what a task holds of the large input.
SHARD_NES = 10
ROLLED = [feature for feature in FARO if feature.counter]


def spectral_entropy(x):
    power = np.abs(np.fft.rfft(x - x[0]))[1:] ** 2
    return stats.entropy(power) / np.log(len(power)) if power.any() else 0.0


# tsfresh's own calculators where it has them, NumPy and SciPy for the rest.
PEERS = {
    CURRENT: lambda x: x[-1],
    "mean": calculators.mean,
    "lag_mean": calculators.mean,
    "std": calculators.standard_deviation,
    "max": calculators.maximum,
    "median": calculators.median,
    "quan95": lambda x: calculators.quantile(x, 0.95),
    "quan99": lambda x: calculators.quantile(x, 0.99),
    "tot_connline": calculators.mean_change,
    "tot_energy": calculators.abs_energy,
    "medcross": lambda x: calculators.number_crossing_m(x, calculators.median(x)),
    "meddiffmin": lambda x: calculators.median(x) - calculators.minimum(x),
    "meddiffmax": lambda x: calculators.maximum(x) - calculators.median(x),
    "medquan90": lambda x: calculators.quantile(x, 0.9) - calculators.median(x),
    "entropy": lambda x: stats.entropy(np.unique(x, return_counts=True)[1], base=2),
    "spec_entr": spectral_entropy,
}


def simulate(nes, bins):
    """Poisson counts with a daily rhythm, `(ne, bin, counter)` over counter-major storage."""
    rng = np.random.default_rng(0)
    rhythm = 1 + 0.5 * np.sin(2 * np.pi * np.arange(LEAD + bins) / 1440)
    level = np.array([2.0 if "alert" in counter else 300.0 for counter in COUNTERS])
    rate = level[:, None, None] * rng.lognormal(0, 1, (nes, 1)) * rhythm
    return rng.poisson(rate).astype(float).transpose(1, 2, 0)


def ours(values):
    return compute_features(values, COUNTERS, FARO, WINDOW, LEAD, np.arange(values.shape[1]) // 1440 % 7)


def window_of(values, feature: Feature, column):
    stop = LEAD + column + 1 - (WINDOW if feature.statistic == "lag_mean" else 0)
    return values[0, stop - WINDOW : stop, COUNTERS.index(feature.counter)]


def tsfresh_calculators(values):
    """The calculators alone, with none of tsfresh's data frames."""
    return np.array([[PEERS[f.statistic](window_of(values, f, column)) for column in range(SAMPLE)] for f in ROLLED])


def tsfresh_extract(values):
    """As tsfresh is meant to be used: `extract_features` over a frame that holds every window."""
    settings, columns, names = defaultdict(dict), {}, []
    for feature in ROLLED:
        kind = f"lag_{feature.counter}" if feature.statistic == "lag_mean" else feature.counter
        if kind not in columns:
            columns[kind] = np.concatenate([window_of(values, feature, column) for column in range(SAMPLE)])
        calculator = partial(PEERS[feature.statistic])
        calculator.fctype, calculator.__name__ = "simple", feature.statistic
        settings[kind][calculator] = None
        names.append(f"{kind}__{feature.statistic}")
    frame = pd.DataFrame({"id": np.repeat(np.arange(SAMPLE), WINDOW), **columns})
    table = extract_features(frame, kind_to_fc_parameters=settings, column_id="id", n_jobs=0, disable_progressbar=True)
    return table[names].to_numpy().T


def numpy_entropy(windows):
    ranked = np.sort(windows, axis=1)
    starts = np.ones(ranked.shape, bool)
    starts[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    at = np.flatnonzero(starts)
    bits = special.entr(np.arange(WINDOW + 1) / WINDOW) / np.log(2)
    return np.bincount(at // WINDOW, bits[np.diff(at, append=starts.size)])


def numpy_spectral_entropy(windows):
    spectrum = np.fft.rfft(windows - windows[:, :1])[:, 1:]
    power = spectrum.real**2 + spectrum.imag**2 + 1e-300
    total = power.sum(1)
    entropy = np.log(total) - np.einsum("wk,wk->w", power, np.log(power)) / total
    return np.where(total > 1e-290, entropy / np.log(power.shape[1]), 0)


def numpy_crossings(windows, median):
    above = windows > median[:, None]
    return np.count_nonzero(above[:, 1:] != above[:, :-1], axis=1)


def polars_with_numpy(values):
    """An NE at a time, which keeps NumPy's windows near the cache. Each shared statistic is rolled once."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars as pl

    def expressions(x):
        median, most, mean = x.rolling_median(WINDOW), x.rolling_max(WINDOW), x.rolling_mean(WINDOW)
        quantile = partial(x.rolling_quantile, interpolation="linear", window_size=WINDOW)
        return {
            CURRENT: x,
            "mean": mean,
            "lag_mean": mean.shift(WINDOW),
            "std": x.rolling_std(WINDOW, ddof=0),
            "max": most,
            "median": median,
            "medcross": median,
            "quan95": quantile(0.95),
            "quan99": quantile(0.99),
            "tot_connline": x.diff(WINDOW - 1) / (WINDOW - 1),
            "tot_energy": (x * x).rolling_sum(WINDOW),
            "meddiffmin": median - x.rolling_min(WINDOW),
            "meddiffmax": most - median,
            "medquan90": quantile(0.9) - median,
        }

    built_in = {counter: expressions(pl.col(counter)) for counter in COUNTERS}
    wanted = {f.column: built_in[f.counter][f.statistic] for f in ROLLED if f.statistic in built_in[f.counter]}
    out = np.empty((len(FARO), len(values), values.shape[1] - LEAD))
    for ne, counters in enumerate(values):
        series = dict(zip(COUNTERS, counters.T, strict=True))
        rolled = pl.LazyFrame(series).select(**wanted).collect(engine="in-memory")[LEAD:]
        for row, feature in enumerate(FARO):
            if feature.statistic == WEEKDAY:
                out[row, ne] = np.arange(LEAD, len(counters)) // 1440 % 7
            elif feature.statistic in ("entropy", "spec_entr", "medcross"):
                windows = sliding_window_view(series[feature.counter][LEAD - WINDOW + 1 :], WINDOW)
                if feature.statistic == "medcross":
                    out[row, ne] = numpy_crossings(windows, rolled[feature.column].to_numpy())
                else:
                    out[row, ne] = (numpy_entropy if feature.statistic == "entropy" else numpy_spectral_entropy)(
                        windows
                    )
            else:
                out[row, ne] = rolled[feature.column].to_numpy()
    return out


def measure(work, nes, bins):
    values = simulate(nes, bins)
    if work is ours:
        ours(values[:1])
        shards = [values[first : first + SHARD_NES] for first in range(0, nes, SHARD_NES)]
        return rate(lambda: sum(ours(shard).size for shard in shards), nes * bins)
    if work is polars_with_numpy:
        values = values[:SHARD_NES]
        expected = ours(values)
    else:
        expected = ours(values[:1])[[FARO.index(feature) for feature in ROLLED], 0, :SAMPLE]
    result, speed = timed(lambda: work(values), expected[0].size)
    np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-10)
    return speed


def main():
    peers = {
        "tsfresh, extract_features": tsfresh_extract,
        "tsfresh, calculators alone": tsfresh_calculators,
        "Polars with NumPy": polars_with_numpy,
    }
    for size, (nes, bins) in SIZES.items():
        our_rate, our_mb = in_new_process(measure, ours, nes, bins)
        print(f"{size}: {nes} NEs × {bins:,} bins, window {WINDOW}; windows per CPU-second")
        print(f"  {'kpiwatch':28}{our_rate:12,.0f}{our_mb:6,} MB")
        for name, peer in peers.items():
            peer_rate, peer_mb = in_new_process(measure, peer, nes, bins)
            print(f"  {name:28}{peer_rate:12,.0f}{peer_mb:6,} MB   kpiwatch is {our_rate / peer_rate:,.1f}× as fast")


if __name__ == "__main__":
    main()
