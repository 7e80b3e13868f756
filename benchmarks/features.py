"""Windows per CPU-second for Faro's 40 features, ours beside tsfresh's: `python benchmarks/features.py`.

tsfresh is timed on a sample of the windows, after its results on them are checked against ours. It is asked only for
the statistics that each counter needs, and neither side's start-up or compilation is counted.
"""

import time
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from tsfresh import extract_features
from tsfresh.feature_extraction import feature_calculators as calculators

from ml.features.catalogue import CURRENT, FARO, Feature
from ml.features.compute import compute_features

WINDOW = 120
LEAD = max(feature.history_bins(WINDOW) for feature in FARO)
COUNTERS = sorted({feature.counter for feature in FARO if feature.counter})
SIZES = {"small": (4, 1440), "large": (100, 7 * 1440)}
SAMPLE = 300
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


def rate(work, values, windows):
    """Repeats for a CPU-second at least, so that small inputs outlast the clock's tick."""
    start, runs = time.process_time(), 0
    while (spent := time.process_time() - start) < 1:
        work(values)
        runs += 1
    return runs * windows / spent


def main():
    peers = {"tsfresh, extract_features": tsfresh_extract, "tsfresh, calculators alone": tsfresh_calculators}
    for size, (nes, bins) in SIZES.items():
        values = simulate(nes, bins)
        sample = ours(values)[[FARO.index(feature) for feature in ROLLED], 0, :SAMPLE]
        our_rate = rate(ours, values, nes * bins)
        print(f"{size}: {nes} NEs × {bins:,} bins, window {WINDOW}; windows per CPU-second")
        print(f"  {'kpiwatch':28}{our_rate:12,.0f}")
        for name, peer in peers.items():
            np.testing.assert_allclose(peer(values), sample, rtol=1e-9, atol=1e-10)
            peer_rate = rate(peer, values, SAMPLE)
            print(f"  {name:28}{peer_rate:12,.0f}   kpiwatch is {our_rate / peer_rate:,.0f}× as fast")


if __name__ == "__main__":
    main()
