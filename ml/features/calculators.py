"""Any tsfresh calculator as a feature, called window by window. Importing this module loads tsfresh."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tsfresh.feature_extraction import ComprehensiveFCParameters, feature_calculators

from ml.series.grid import Floats

CALCULATORS: dict[str, Any] = {name: f for name, f in vars(feature_calculators).items() if hasattr(f, "fctype")}

# A combiner's signature hides its parameters. tsfresh's default settings show them, all but these.
_OPTIONAL = {
    "augmented_dickey_fuller": ("autolag",),
    "matrix_profile": ("threshold", "windows"),
    "query_similarity_count": ("normalize", "threshold"),
}
_REQUIRED = {"matrix_profile": ("feature",), "query_similarity_count": ("query",)}
_LISTS = ("widths", "query")
# Some parameters, such as a high Fourier coefficient, give a value only in a long window.
_TRIAL_WINDOWS = (120, 2048)


def parameter_names(statistic: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The required and the optional parameters of a calculator."""
    function = CALCULATORS[statistic]
    if function.fctype == "simple":
        return tuple(inspect.signature(function).parameters)[1:], ()
    required = _REQUIRED.get(statistic) or tuple(ComprehensiveFCParameters()[statistic][0])
    return required, _OPTIONAL.get(statistic, ())


def try_out(statistic: str, parameters: Mapping[str, Any]) -> None:
    """Raises ValueError unless the calculator gives a number for an ordinary window."""
    if not getattr(CALCULATORS[statistic], "dependency_available", True):
        raise ValueError(f"tsfresh's {statistic} needs an optional package; install tsfresh[matrixprofile]")
    given = ", ".join(f"{name}: {value}" for name, value in parameters.items()) or "no parameters"
    mend = f"see tsfresh.feature_extraction.feature_calculators.{statistic} for the values it takes"
    for window in _TRIAL_WINDOWS:
        noise = np.random.default_rng(0).normal(10, 3, window)
        try:
            with _quiet():
                if np.isfinite(_bind(statistic, parameters, 3600)(noise, np.arange(window))):
                    return
        except Exception as error:  # tsfresh leaves bad parameters to whatever NumPy, SciPy or an assert raises
            raise ValueError(f"{statistic} fails with {given} ({error}); {mend}") from error
    raise ValueError(f"{statistic} gives no value with {given}; {mend}")


def roll(
    statistic: str,
    parameters: Mapping[str, Any],
    series: Floats,
    window: int,
    lead: int,
    fewest_present: int,
    period_s: int,
) -> Floats:
    """The calculator over the present values of each window of `series` (ne, bin), as `(ne, bin - lead)`."""
    calculate = _bind(statistic, parameters, period_s)
    out = np.full((series.shape[0], series.shape[1] - lead), np.nan)
    with _quiet():
        for ne, column in np.ndindex(out.shape):
            stop = lead + column + 1
            x = series[ne, max(0, stop - window) : stop]
            present = np.flatnonzero(np.isfinite(x))
            if len(present) < fewest_present:
                continue
            try:
                out[ne, column] = calculate(x[present], present - present[0])
            except (ValueError, IndexError, ArithmeticError):
                # The parameters passed their trial, so it is this window, too short or flat, that has no value.
                continue
    out[np.isinf(out)] = np.nan
    return out


def _bind(
    statistic: str, parameters: Mapping[str, Any], period_s: int
) -> Callable[[Floats, NDArray[np.integer]], float]:
    """A function of a window's present values and of the bins they are in."""
    function = CALCULATORS[statistic]
    arguments = {name: _argument(name, value) for name, value in parameters.items()}
    wants_series = getattr(function, "input", None) == "pd.Series"
    wants_times = getattr(function, "index_type", None) is pd.DatetimeIndex

    def calculate(x: Floats, bins: NDArray[np.integer]) -> float:
        data = x
        if wants_series:
            data = pd.Series(x, index=pd.to_datetime(bins * period_s, unit="s") if wants_times else None)
        if function.fctype == "simple":
            return float(function(data, **arguments))
        [(_, value)] = function(data, [arguments])
        return float(value)

    return calculate


def _argument(name: str, value: Any) -> Any:
    """Restores what a `Feature` holds as text because it is no JSON scalar."""
    if name in _LISTS:
        return tuple(float(item) for item in str(value).split(","))
    return {"none": None, "inf": np.inf, "-inf": -np.inf}.get(value, value)


@contextmanager
def _quiet() -> Iterator[None]:
    """Flat windows are ordinary in counters, and calculators warn of each before they return NaN."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
