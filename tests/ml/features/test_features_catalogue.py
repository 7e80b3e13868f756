"""Naming features, and reaching tsfresh's calculators through those names."""

import json
import re
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from tsfresh.feature_extraction import ComprehensiveFCParameters, extract_features, feature_calculators

from ml.features.calculators import CALCULATORS
from ml.features.catalogue import BUILT_IN, CURRENT, FARO, Feature, candidates, default_window, parse_feature
from ml.features.compute import compute_features
from ml.features.kernels import FAMILIES

COUNTERS = ["n_ul", "n_ul_success", "ul"]
# One needs a package that tsfresh leaves optional; the other has no usable default. Each has its own test.
SPECIAL = {"matrix_profile", "query_similarity_count"}


def one_ne(x, feature, window, lead, **options):
    return compute_features(x[None, :, None], ["n_ul"], [feature], window, lead, np.zeros(len(x), int), **options)[0, 0]


def test_built_in_names_load_nothing_heavy():
    code = (
        "import sys; from ml.features.catalogue import parse_feature as parse;"
        "parse('quan95_x', ['x']); parse({'statistic': 'std', 'counter': 'x'}, ['x']);"
        "assert not {'numba', 'torch', 'tsfresh', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_built_in_statistic_has_one_kernel():
    assert sorted(statistic for family in FAMILIES for statistic in family) == sorted(BUILT_IN)


def test_faros_columns_name_its_features():
    columns = [feature.column for feature in FARO]
    assert len(set(columns)) == 40
    assert [columns[row - 1] for row in (1, 18, 27, 28, 39, 40)] == [
        "medcross_n_cr_pdp",
        "quan99_n_ul",
        "lag_mean_n_ul",
        "n_ul",
        "medcross_n_ul_gprs",
        "weekday",
    ]
    counters = {feature.counter for feature in FARO if feature.counter}
    assert tuple(parse_feature(column, counters) for column in columns) == FARO
    assert {feature.history_bins(120) for feature in FARO} == {0, 119, 239}


@pytest.mark.parametrize(
    ("spec", "column"),
    [
        ("skewness_n_ul", "skewness_n_ul"),
        ("mean_abs_change_n_ul_success", "mean_abs_change_n_ul_success"),
        ({"statistic": "value", "counter": "ul"}, "ul"),
        ({"statistic": "weekday"}, "weekday"),
        ({"statistic": "autocorrelation", "counter": "n_ul", "lag": "3"}, "autocorrelation_n_ul_lag_3"),
        ({"statistic": "cid_ce", "counter": "ul", "normalize": "false"}, "cid_ce_ul_normalize_false"),
        (
            {"statistic": "range_count", "counter": "ul", "min": "-0.5", "max": ".inf"},
            "range_count_ul_max_inf_min_m0p5",
        ),
    ],
)
def test_columns_and_storage(spec, column):
    feature = parse_feature(spec, COUNTERS)
    assert feature.column == column
    assert Feature.from_dict(json.loads(json.dumps(asdict(feature), allow_nan=False))) == feature


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("quan96_n_ul", "unknown statistic 'quan96' in 'quan96_n_ul'; did you mean 'quan9"),
        ("mean_abs_chnge_n_ul", "did you mean 'mean_abs_change'"),
        ("mean_n_ul_sucess", "unknown counter 'n_ul_sucess' in 'mean_n_ul_sucess'; did you mean 'n_ul_success'"),
        ("weekdy", "did you mean 'weekday'"),
        ("", "write a counter"),
        (3, "is not a feature"),
        ("autocorrelation_n_ul", "needs lag; write {statistic: autocorrelation, counter: n_ul, lag: …}"),
        ({"counter": "ul"}, "names no statistic"),
        ({"statistic": "mean"}, "names no counter"),
        ({"statistic": "mean", "counter": "dl"}, "unknown counter 'dl'"),
        ({"statistic": "skewnes", "counter": "ul"}, "did you mean 'skewness'"),
        ({"statistic": "mean", "counter": "ul", "lag": "1"}, "takes no parameters; remove lag"),
        ({"statistic": "skewness", "counter": "ul", "lag": "1"}, "takes no parameters; remove lag"),
        ({"statistic": "c3", "counter": "ul", "lags": "1"}, "unknown parameter 'lags' of c3; did you mean 'lag'"),
        ({"statistic": "quantile", "counter": "ul", "q": "95"}, "quantile fails with q: 95"),
        ({"statistic": "fft_coefficient", "counter": "ul", "coeff": "1"}, "needs attr"),
        ({"statistic": "augmented_dickey_fuller", "counter": "ul", "attr": "p"}, "gives no value"),
        ("query_similarity_count_ul", "needs query"),
    ],
)
def test_errors_give_cause_and_mend(spec, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse_feature(spec, COUNTERS)


def test_a_calculator_without_its_package_says_what_to_install(monkeypatch):
    monkeypatch.setattr(feature_calculators.matrix_profile, "dependency_available", False)
    with pytest.raises(ValueError, match=re.escape("install tsfresh[matrixprofile]")):
        parse_feature({"statistic": "matrix_profile", "counter": "ul", "feature": "min"}, COUNTERS)


@pytest.mark.parametrize("statistic", sorted(set(CALCULATORS) - SPECIAL))
def test_every_calculator_gives_what_tsfresh_extracts(statistic):
    settings = ComprehensiveFCParameters()[statistic]
    parameters = settings[len(settings) // 2] if settings else {}
    text = {k: [str(item) for item in v] if isinstance(v, tuple) else str(v) for k, v in parameters.items()}
    feature = parse_feature({"statistic": statistic, "counter": "n_ul", **text}, COUNTERS)
    assert re.fullmatch(r"[a-z][a-z0-9_]*", feature.column)
    assert Feature.from_dict(json.loads(json.dumps(asdict(feature)))) == feature

    x = np.random.default_rng(1).gamma(4, 2, 130)
    frame = pd.DataFrame({"id": 0, "x": x[10:]}, index=pd.date_range("2026-01-01", periods=120, freq="15min"))
    asked = {statistic: [parameters] if parameters else None}
    wanted = extract_features(frame, asked, column_id="id", n_jobs=0, disable_progressbar=True).iloc[0, 0]
    np.testing.assert_allclose(one_ne(x, feature, 120, 129, period_s=900), wanted, rtol=1e-9)

    awkward = np.array([0, 0, 0, np.nan, 1e12, 1, np.nan, np.nan, np.nan, 2])
    assert not np.isinf(one_ne(awkward, feature, 4, 0)).any()


def test_a_query_is_given_as_a_list():
    spec = {"statistic": "query_similarity_count", "counter": "n_ul", "query": ["0", "5", "0"], "threshold": "0.01"}
    x = np.array([1.0, 2, 1, 1, 3, 1, 2, 4])
    assert one_ne(x, parse_feature(spec, COUNTERS), 8, 7) == [2]


def test_calculators_see_present_values_at_their_own_times():
    x = np.array([0, 1, np.nan, 3, np.nan, np.nan, 6, 7])
    trend = parse_feature({"statistic": "linear_trend_timewise", "counter": "n_ul", "attr": "slope"}, COUNTERS)
    np.testing.assert_allclose(one_ne(x, trend, 4, 0, period_s=900), [np.nan, 4, 4, 4, 4, np.nan, 4, 4])
    np.testing.assert_array_equal(one_ne(x, Feature("length", "n_ul"), 4, 3), [3, 2, np.nan, 2, 2])


def test_default_windows():
    periods = [10, 60, 120, 300, 900, 3600, 43_200, 86_400]
    assert [default_window(period_s) for period_s in periods] == [120, 120, 60, 24, 24, 24, 14, 7]


def test_candidates_are_every_statistic_and_the_value_of_every_counter():
    assert set(candidates(["a", "b"])) == {Feature(s, counter) for s in (CURRENT, *BUILT_IN) for counter in "ab"}


def test_candidates_keep_columns_apart_when_counters_look_like_features():
    offered = candidates(["users", "mean_users", "weekday"])
    assert len({feature.column for feature in offered} - {"weekday"}) == len(offered) == 3 * 19 - 2
    assert Feature(CURRENT, "mean_users") in offered
