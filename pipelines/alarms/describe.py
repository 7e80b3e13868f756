"""Says what an episode is: when, how bad, how sure, and which KPIs are to blame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms.blame import WORST_FEW, rank_blame
from ml.alarms.budget import confidence
from ml.alarms.policy import SEVERITIES
from ml.alarms.severity import large_where_down, severity_by_bin
from ml.series.grid import Floats
from pipelines.config.days import seconds
from pipelines.config.text import apart
from pipelines.lake.arrays import positions
from pipelines.lake.records import Alarm

# X.733's.
ALARM_TYPE = "qualityOfServiceAlarm"
UNAVAILABLE, DEGRADED, CROSSED = "underlyingResourceUnavailable", "performanceDegraded", "thresholdCrossed"


class _Words(NamedTuple):
    probable_cause: str
    specific_problem: str
    summary: str


@dataclass(frozen=True)
class Describer:
    period_s: int
    display: Callable[[str], str]
    """The operator's own names."""
    kinds: Mapping[tuple[int, int], str]

    def describe(self, ne: str, rows: pa.Table, side: int) -> Alarm:
        """The alarm as it stands after `rows`, which are scores with their `threshold` and their `excess` over it."""
        excess, time_s = rows["excess"].to_numpy(), seconds(rows["time"])
        model_version = rows["model_version"][0].as_py()
        listed = pc.list_flatten(rows["kpis"])
        observed, expected, errors = (pc.list_flatten(rows[c]).to_numpy() for c in ("observed", "expected", "errors"))
        blamed = rank_blame(positions(listed, listed.unique().sort()), errors)
        kpis = [listed[entry].as_py() for entry in blamed]
        carries_nothing = bool(2 * (observed == 0).sum() > WORST_FEW * len(rows))
        size = large_where_down(excess, carries_nothing)
        severity = severity_by_bin(size, rows["traffic"].to_numpy(), self.period_s)
        kinds = pc.mode(rows["outage_kind"]).to_pylist()
        words = self._words(rows, kpis, observed[blamed], expected[blamed])
        return Alarm(
            ne=ne,
            state="active",
            severity=SEVERITIES[severity[-1]],
            started_at=int(time_s[0]),
            raised_at=int(time_s[0]) + self.period_s,
            changed_at=int(time_s[severity.argmin()]) + self.period_s,
            last_abnormal_at=int(time_s[-1]) + self.period_s,
            side=side,
            kpis=kpis,
            observed=observed[blamed].tolist(),
            expected=expected[blamed].tolist(),
            resembles=self.kinds.get((model_version, kinds[0]["mode"])) if kinds else None,
            peak_score=pc.max(rows["score"]).as_py(),
            threshold=rows["threshold"][0].as_py(),
            confidence=confidence(float(excess.max())),
            alarm_type=ALARM_TYPE,
            probable_cause=words.probable_cause,
            specific_problem=words.specific_problem,
            summary=words.summary,
            model_version=model_version,
        )

    def _words(self, rows: pa.Table, kpis: list[str], observed: Floats, expected: Floats) -> _Words:
        if _mostly(rows["silent"]) or not kpis:
            return _Words(UNAVAILABLE, "stopped reporting", "stopped reporting")
        name, value, normal = self.display(kpis[0]), float(observed[0]), float(expected[0])
        if _mostly(rows["stuck"]):
            return _Words(CROSSED, f"{name} stuck", f"{name} is stuck at {value:.4g}")
        summary = "{} is {}, expected {}".format(name, *apart(value, normal))
        if value > normal:
            return _Words(CROSSED, f"{name} high", summary)
        return _Words(DEGRADED if observed.any() else UNAVAILABLE, f"{name} low", summary)


def _mostly(flags: pa.ChunkedArray) -> bool:
    return 2 * pc.sum(flags).as_py() > len(flags)
