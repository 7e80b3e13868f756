"""The compiled statistics against tsfresh, SciPy and NumPy, one window at a time."""

import tracemalloc

import numpy as np
import pytest
from scipy import signal, stats
from tsfresh.feature_extraction import feature_calculators as tsfresh

from ml.features.catalogue import BUILT_IN, CURRENT, FARO, WEEKDAY, Feature
from ml.features.compute import compute_features

ALL = [Feature(statistic, "x") for statistic in BUILT_IN]


def rolled(series, window, lead=0, features=ALL):
    series = np.atleast_2d(series)
    out = compute_features(series[:, :, None], ["x"], features, window, lead, np.zeros(series.shape[1], int))
    return {feature.statistic: rows for feature, rows in zip(features, out, strict=True)}


def spectral_entropy(x):
    power = np.abs(np.fft.rfft(x))[1:] ** 2
    return stats.entropy(power) / np.log(len(power)) if power.any() and len(power) > 1 else 0.0


def expected(slots):
    """Every statistic but `lag_mean` of one window, gaps included."""
    at = np.flatnonzero(np.isfinite(slots))
    x, window = slots[at], len(slots)
    if len(x) < max(2, window / 2):
        return dict.fromkeys(set(BUILT_IN) - {"lag_mean"}, np.nan)
    median, steps = tsfresh.median(x), (window - 1) / (len(x) - 1)
    # Taking off a value first keeps the oracle itself accurate on a level of 1e12.
    centred = np.zeros(window)
    centred[at] = x - x[0] - np.mean(x - x[0])
    taper = signal.get_window("hann", window)[at] ** 2
    return {
        "mean": tsfresh.mean(x),
        "std": tsfresh.standard_deviation(x - x[0]),
        "min": tsfresh.minimum(x),
        "max": tsfresh.maximum(x),
        "median": median,
        "quan95": tsfresh.quantile(x, 0.95),
        "quan99": tsfresh.quantile(x, 0.99),
        "meddiffmin": median - x.min(),
        "meddiffmax": x.max() - median,
        "medquan90": tsfresh.quantile(x, 0.9) - median,
        "medcross": tsfresh.number_crossing_m(x, median) * steps,
        "abs_change": tsfresh.absolute_sum_of_changes(x) * steps,
        "tot_connline": tsfresh.mean_change(x) * (len(x) - 1) / (at[-1] - at[0]),
        "tot_energy": tsfresh.abs_energy(x) * window / len(x),
        "entropy": stats.entropy(np.unique(x, return_counts=True)[1], base=2),
        "spec_entr": spectral_entropy(centred),
        "welch_power": window * np.average(centred[at] ** 2, weights=taper),
    }


def simulate(kind, seed, bins):
    rng = np.random.default_rng(seed)
    x = {
        "ties": rng.poisson(1.5, bins).astype(float),
        "sparse": (rng.random(bins) < 0.02) * 3.0,
        "signed": rng.normal(0, 1e-3, bins),
        "high": 1e12 + rng.poisson(30, bins),
        "steps": np.repeat(rng.choice([0.1, 0.0, 7.3, 1e12], bins), 45)[:bins],
        "fading": 1e12 * 0.8 ** (np.arange(bins) % 150) + rng.random(bins),
    }.get(kind, rng.gamma(2, 0.3, bins))
    if kind == "spikes":
        x[rng.integers(0, bins, 3)] = 1e12
    if seed % 2:
        x[rng.random(bins) < 0.15] = np.nan
        start = rng.integers(bins)
        x[start : start + bins // 6] = np.nan
    return x


KINDS = ["ties", "sparse", "signed", "high", "steps", "fading", "spikes"]


def assert_same(actual, wanted, statistic, scale=0.0):
    # Entropies are of order 1, and a quantile's distance from the median is rounded at the level of the counter.
    atol = {"spec_entr": 1e-10, "entropy": 1e-11, "medquan90": 1e-15 * scale}.get(statistic, 1e-17)
    np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=atol, err_msg=statistic)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("window", "seed"), [(2, 0), (3, 1), (7, 3), (24, 2), (24, 5), (120, 4), (120, 7)])
def test_statistics_match_their_oracles(kind, window, seed):
    x = simulate(kind, seed, 2 * window + 50)
    padded = np.concatenate([np.full(window - 1, np.nan), x])
    wanted = [expected(padded[t : t + window]) for t in range(len(x))]
    actual = rolled(x, window)
    for statistic in wanted[0]:
        assert_same(actual[statistic][0], [row[statistic] for row in wanted], statistic, np.nanmax(x))
    lagged = [np.nan] * window + [row["mean"] for row in wanted[:-window]]
    assert_same(actual["lag_mean"][0], lagged, "lag_mean")


@pytest.mark.parametrize("window", [7, 120, 256, 700])
def test_welch_power_is_the_sum_of_scipys_spectrum(window):
    x = simulate("plain", 0, window)
    wanted = signal.welch(x, nperseg=min(window, 256))[1].sum()
    assert rolled(x, window, window - 1)["welch_power"][0, 0] == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("window", [5, 24, 120])
def test_a_day_with_its_declared_history_agrees_with_a_backfill(kind, window):
    fleet = np.stack([simulate(kind, seed, 5000) for seed in range(4)])
    backfill = rolled(fleet, window)
    for start in np.random.default_rng(window).integers(2 * window, 4800, 5):
        for feature in ALL:
            lead = feature.history_bins(window)
            day = rolled(fleet[:, start - lead : start + 200], window, lead, [feature])[feature.statistic]
            assert_same(day, backfill[feature.statistic][:, start : start + 200], feature.statistic)


@pytest.mark.parametrize("kind", KINDS)
def test_neither_later_bins_nor_other_nes_change_a_result(kind):
    fleet = np.stack([simulate(kind, seed, 400) for seed in range(4)])
    whole = rolled(fleet, 24)
    for ne in range(4):
        for statistic, alone in rolled(fleet[ne, :250], 24).items():
            np.testing.assert_array_equal(alone[0], whole[statistic][ne, :250], err_msg=statistic)


@pytest.mark.parametrize("spike", [1e12, -1e12, 1e200, 1e308, np.inf, -np.inf])
def test_a_window_is_right_as_soon_as_a_spike_has_left(spike):
    calm = simulate("plain", 0, 500)
    spiked = calm.copy()
    spiked[150] = spike
    wanted = rolled(calm, 120)
    for statistic, actual in rolled(spiked, 120).items():
        clear = 151 + Feature(statistic, "x").history_bins(120)
        assert not np.isinf(actual).any()
        assert_same(actual[:, clear:], wanted[statistic][:, clear:], statistic)


@pytest.mark.parametrize("level", [0.0, 0.1, -7.3, 1e12 + 0.1])
def test_constant_windows_are_exact(level):
    x = np.concatenate([simulate("spikes", 0, 100), np.full(200, level)])
    x[::7] = np.nan
    actual = rolled(x, 24, lead=124)
    for statistic in ("std", "entropy", "spec_entr", "medcross", "tot_connline", "abs_change", "welch_power"):
        assert (actual[statistic] == 0).all(), statistic
    assert (actual["mean"] == level).all()


def test_a_silent_ne_has_no_values():
    assert all(np.isnan(rows).all() for rows in rolled(np.full(60, np.nan), 8).values())


def test_rows_follow_the_features_whatever_the_layout():
    counters = sorted({feature.counter for feature in FARO if feature.counter})
    values = np.random.default_rng(0).poisson(9, (3, 80, len(counters))).astype(float)
    values[0, 70] = np.inf
    weekday = np.arange(80) // 12
    features = [*FARO, FARO[0]]
    out = compute_features(values, counters, features, 24, 47, weekday)
    assert out.shape == (41, 3, 33)
    assert out.flags.c_contiguous
    for feature, rows in zip(features, out, strict=True):
        if feature.statistic == WEEKDAY:
            assert (rows == weekday[47:]).all()
            continue
        series = np.nan_to_num(values[:, :, counters.index(feature.counter)], posinf=np.nan)
        wanted = series[:, 47:] if feature.statistic == CURRENT else rolled(series, 24, 47)[feature.statistic]
        assert_same(rows, wanted, feature.statistic)


def test_counter_major_input_is_not_copied():
    stored = np.ones((2, 50, 2000))
    stored.flags.writeable = False
    arguments = (stored.transpose(1, 2, 0), ["x", "y"], ALL, 24, 1999, np.zeros(2000, int))
    compute_features(*arguments)
    tracemalloc.start()
    compute_features(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored[0].nbytes / 4


@pytest.mark.parametrize(("nes", "bins", "lead"), [(0, 10, 2), (2, 0, 0), (2, 10, 10), (2, 1, 0)])
def test_empty_and_short_input(nes, bins, lead):
    assert rolled(np.ones((nes, bins)), 24, lead)["mean"].shape == (nes, bins - lead)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 1}, "at least 2 bins"),
        ({"lead": 11}, "lead must be"),
        ({"lead": -1}, "lead must be"),
        ({"counters": ["y"]}, "not given: x"),
        ({"counters": ["x", "y"]}, "2 counters"),
        ({"weekday": np.zeros(8, int)}, "lead included"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(change, message):
    arguments = {"counters": ["x"], "features": ALL, "window": 4, "lead": 2, "weekday": np.zeros(10, int)}
    with pytest.raises(ValueError, match=message):
        compute_features(np.ones((1, 10, 1)), **arguments | change)
