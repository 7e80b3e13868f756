"""Which features exist and what they are called. Loads tsfresh only for a name that is not built in."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from ml.series.grid import DAY_S

Scalar = int | float | str | bool

CURRENT = "value"
WEEKDAY = "weekday"
# Between equally good candidates the earlier wins: level, spread, dips and peaks, trend, then shape.
BUILT_IN = (
    "mean",
    "std",
    "meddiffmin",
    "meddiffmax",
    "lag_mean",
    "tot_connline",
    "medcross",
    "spec_entr",
    "quan95",
    "entropy",
    "median",
    "min",
    "max",
    "medquan90",
    "quan99",
    "abs_change",
    "tot_energy",
    "welch_power",
)
AUTO_COUNT = 40


@dataclass(frozen=True)
class Feature:
    """A statistic of one counter. `statistic` is in `BUILT_IN`, is `CURRENT` or `WEEKDAY`, or names a calculator."""

    statistic: str
    counter: str | None
    parameters: tuple[tuple[str, Scalar], ...] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Feature":
        """Undoes `dataclasses.asdict`, also after a trip through JSON."""
        parameters = tuple((name, value) for name, value in stored.get("parameters", ()))
        return cls(stored["statistic"], stored["counter"], parameters)

    @property
    def column(self) -> str:
        if self.counter is None:
            return self.statistic
        if self.statistic == CURRENT:
            return self.counter
        parameters = (f"{name}_{_identifier(value)}" for name, value in self.parameters)
        return "_".join((self.statistic, self.counter, *parameters))

    @property
    def needs_tsfresh(self) -> bool:
        return self.statistic not in (*BUILT_IN, CURRENT, WEEKDAY)

    def history_bins(self, window: int) -> int:
        """How many bins before the current one it reads."""
        if self.statistic in (CURRENT, WEEKDAY):
            return 0
        return 2 * window - 1 if self.statistic == "lag_mean" else window - 1


FARO = (
    Feature("medcross", "n_cr_pdp"),
    Feature("medcross", "n_cr_pdp_success"),
    Feature("medcross", "n_ul_success"),
    Feature("entropy", "n_ul_alert_operator_not_supported"),
    Feature("spec_entr", "n_ul_gprs"),
    Feature("medcross", "n_ul_gprs_success"),
    Feature("entropy", "n_ul_gprs_alert_operator_not_supported"),
    Feature("quan95", "n_ul"),
    Feature("spec_entr", "n_ul_gprs_success"),
    Feature("quan95", "n_ul_gprs"),
    Feature("tot_connline", "n_ul_gprs"),
    Feature("medcross", "n_ul"),
    Feature("quan99", "n_ul_gprs"),
    Feature("quan99", "n_ul_gprs_success"),
    Feature("tot_connline", "n_ul"),
    Feature("tot_energy", "n_ul"),
    Feature("max", "n_ul_gprs"),
    Feature("quan99", "n_ul"),
    Feature("std", "n_ul_gprs"),
    Feature("quan95", "n_ul_success"),
    Feature("tot_connline", "n_ul_gprs_success"),
    Feature("max", "n_ul_gprs_success"),
    Feature("spec_entr", "n_ul"),
    Feature("meddiffmin", "n_ul"),
    Feature("mean", "n_ul"),
    Feature("meddiffmax", "n_ul_gprs"),
    Feature("lag_mean", "n_ul"),
    Feature(CURRENT, "n_ul"),
    Feature("medquan90", "n_ul"),
    Feature("max", "n_ul"),
    Feature("std", "n_ul"),
    Feature("median", "n_ul"),
    Feature("quan99", "n_ul_success"),
    Feature("spec_entr", "n_ul_success"),
    Feature("std", "n_ul_success"),
    Feature("meddiffmax", "n_ul"),
    Feature("max", "n_ul_success"),
    Feature("meddiffmax", "n_ul_success"),
    Feature("medcross", "n_ul_gprs"),
    Feature(WEEKDAY, None),
)


def default_window(period_s: int) -> int:
    """Faro's two hours, kept between 24 bins (fewer make poor quantiles and spectra) and 120, and within a week."""
    return max(2, min(max(7200 // period_s, 24), 120, 7 * DAY_S // period_s))


def candidates(counters: Sequence[str]) -> tuple[Feature, ...]:
    """What `auto` chooses from: each counter's current value and built-in statistics, under columns that differ."""
    reserved = {WEEKDAY, *counters}
    by_column: dict[str, Feature] = {}
    for feature in (Feature(statistic, counter) for statistic in (CURRENT, *BUILT_IN) for counter in counters):
        # A counter may be called `max_users` beside `users`; the column of that name is then the counter's own.
        if feature.column not in reserved or (feature.statistic == CURRENT and feature.column != WEEKDAY):
            by_column.setdefault(feature.column, feature)
    return tuple(by_column.values())


def parse_feature(spec: str | Mapping[str, Any], counters: Collection[str]) -> Feature:
    """Reads one entry of `features:`. The ValueError for a bad one gives the cause and the mend."""
    if isinstance(spec, str):
        feature = _from_name(spec.strip(), counters)
    elif isinstance(spec, Mapping):
        feature = _from_mapping(spec, counters)
    else:
        raise ValueError(f"{spec!r} is not a feature; write <statistic>_<counter> or {{statistic: …, counter: …}}")
    if feature.needs_tsfresh:
        _check_calculator(feature)
    elif feature.parameters:
        raise ValueError(f"{feature.statistic} takes no parameters; remove {', '.join(dict(feature.parameters))}")
    return feature


def _from_name(name: str, counters: Collection[str]) -> Feature:
    if name == WEEKDAY:
        return Feature(WEEKDAY, None)
    if name in counters:
        return Feature(CURRENT, name)
    # Both halves hold underscores, so each counter that ends the name is a reading of it; the longest comes first.
    readings = [
        Feature(name.removesuffix(f"_{counter}"), counter)
        for counter in sorted(counters, key=len, reverse=True)
        if name.endswith(f"_{counter}")
    ]
    for feature in readings:
        if feature.statistic in BUILT_IN:
            return feature
    statistics = _all_statistics()
    for feature in readings:
        if feature.statistic in statistics:
            return feature
    prefix = max((s for s in statistics if name.startswith(f"{s}_")), key=len, default=None)
    if readings and (prefix is None or get_close_matches(readings[0].statistic, statistics, cutoff=0.8)):
        raise _unknown("statistic", readings[0].statistic, statistics, f" in {name!r}")
    if prefix:
        raise _unknown("counter", name.removeprefix(f"{prefix}_"), counters, f" in {name!r}")
    names = [WEEKDAY, *counters, *(f"{statistic}_{counter}" for statistic in BUILT_IN for counter in counters)]
    close = get_close_matches(name, names, n=1)
    mend = f"did you mean {close[0]!r}?" if close else "write a counter, <statistic>_<counter> or weekday"
    raise ValueError(f"unknown feature {name!r}; {mend}")


def _from_mapping(spec: Mapping[str, Any], counters: Collection[str]) -> Feature:
    parameters = tuple(sorted((str(k), _scalar(v)) for k, v in spec.items() if k not in ("statistic", "counter")))
    if spec.get("statistic") == WEEKDAY:
        if spec.get("counter") is not None:
            raise ValueError("weekday takes no counter; remove it")
        return Feature(WEEKDAY, None, parameters)
    for key in ("statistic", "counter"):
        if not isinstance(spec.get(key), str):
            raise ValueError(f"the feature {dict(spec)} names no {key}; add `{key}: <name>`")
    if spec["counter"] not in counters:
        raise _unknown("counter", spec["counter"], counters)
    return Feature(spec["statistic"], spec["counter"], parameters)


def _check_calculator(feature: Feature) -> None:
    from ml.features.calculators import CALCULATORS, parameter_names, try_out

    if feature.statistic not in CALCULATORS:
        raise _unknown("statistic", feature.statistic, _all_statistics())
    required, optional = parameter_names(feature.statistic)
    given = dict(feature.parameters)
    if given and not required + optional:
        raise ValueError(f"{feature.statistic} takes no parameters; remove {', '.join(given)}")
    for name in given:
        if name not in required + optional:
            raise _unknown("parameter", name, required + optional, f" of {feature.statistic}")
    if missing := [name for name in required if name not in given]:
        blanks = ", ".join(f"{name}: {given.get(name, '…')}" for name in required)
        raise ValueError(
            f"{feature.statistic} needs {', '.join(missing)}; "
            f"write {{statistic: {feature.statistic}, counter: {feature.counter}, {blanks}}}"
        )
    try_out(feature.statistic, given)


def _all_statistics() -> tuple[str, ...]:
    from ml.features.calculators import CALCULATORS

    return tuple(dict.fromkeys((*BUILT_IN, *CALCULATORS)))


def _unknown(kind: str, name: str, known: Iterable[str], place: str = "") -> ValueError:
    choices = list(known)
    close = get_close_matches(name, choices, n=1)
    listed = ", ".join(choices[:20]) + (f" and {len(choices) - 20} more" if len(choices) > 20 else "")
    mend = f"did you mean {close[0]!r}?" if close else f"choose from {listed}"
    return ValueError(f"unknown {kind} {name!r}{place}; {mend}")


def _scalar(value: object) -> Scalar:
    """A parameter as a JSON scalar, the same whether it came as text or typed. Lists become `2,5,10`."""
    if isinstance(value, list | tuple):
        return ",".join(str(_scalar(item)) for item in value)
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.lower() in ("none", "null"):
        return "none"
    with suppress(ValueError):
        number = float(text.lower().replace(".inf", "inf"))
        if not math.isfinite(number):
            return str(number)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text


def _identifier(value: Scalar) -> str:
    text = str(value).lower().replace("-", "m").replace(".", "p")
    return re.sub(r"[^a-z0-9]+", "_", text).strip("_")
