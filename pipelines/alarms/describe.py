"""Says what an episode is: when, how bad, how sure, and which KPIs are to blame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms.blame import WORST_FEW, rank_blame
from ml.alarms.budget import confidence
from ml.alarms.severity import LARGE, SEVERITIES, severity_by_bin
from pipelines.config.days import seconds
from pipelines.config.text import apart
from pipelines.lake.arrays import positions
from pipelines.lake.records import Record

# X.733's.
_ALARM_TYPE = "qualityOfServiceAlarm"
_UNAVAILABLE, _DEGRADED, _CROSSED = "underlyingResourceUnavailable", "performanceDegraded", "thresholdCrossed"


@dataclass(frozen=True)
class Describer:
    period_s: int
    display: Callable[[str], str]
    """The operator's own names."""
    kinds: Mapping[tuple[int, int], str]

    def describe(self, rows: pa.Table) -> Record:
        """`rows` are scores, with their `threshold` and their `excess` over it."""
        excess, first = rows["excess"].to_numpy(), rows.slice(0, 1).to_pylist()[0]
        listed = pc.list_flatten(rows["kpis"])
        observed, expected, errors = (pc.list_flatten(rows[c]).to_numpy() for c in ("observed", "expected", "errors"))
        blamed = rank_blame(positions(listed, listed.unique().sort()), errors)
        # An NE that carries nothing is as down at night, when it is only a few spreads from its normal, as by day.
        size = np.maximum(excess, LARGE) if 2 * (observed == 0).sum() > WORST_FEW * len(rows) else excess
        severity = severity_by_bin(size, rows["traffic"].to_numpy(), self.period_s)
        kinds = pc.mode(rows["outage_kind"]).to_pylist()
        alarm = {
            "severity": SEVERITIES[severity[-1]],
            "changed_at": int(seconds(rows["time"])[severity.argmin()]) + self.period_s,
            "kpis": [listed[entry].as_py() for entry in blamed],
            "observed": observed[blamed].tolist(),
            "expected": expected[blamed].tolist(),
            "resembles": self.kinds.get((first["model_version"], kinds[0]["mode"])) if kinds else None,
            "peak_score": pc.max(rows["score"]).as_py(),
            "threshold": first["threshold"],
            "confidence": confidence(float(excess.max())),
            "alarm_type": _ALARM_TYPE,
            "model_version": first["model_version"],
        }
        silent, stuck = (2 * pc.sum(rows[name]).as_py() > len(rows) for name in ("silent", "stuck"))
        words = self._words(alarm, silent, stuck)
        return alarm | dict(zip(("probable_cause", "specific_problem", "summary"), words, strict=True))

    def _words(self, alarm: Record, silent: bool, stuck: bool) -> tuple[str, str, str]:
        if silent or not alarm["kpis"]:
            return _UNAVAILABLE, "stopped reporting", "stopped reporting"
        observed, expected = alarm["observed"][0], alarm["expected"][0]
        name = self.display(alarm["kpis"][0])
        if stuck:
            return _CROSSED, f"{name} stuck", f"{name} is stuck at {observed:.4g}"
        cause = _CROSSED if observed > expected else _DEGRADED if any(alarm["observed"]) else _UNAVAILABLE
        problem = f"{name} {'high' if observed > expected else 'low'}"
        return cause, problem, "{} is {}, expected {}".format(name, *apart(observed, expected))
