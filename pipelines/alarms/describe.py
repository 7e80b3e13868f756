"""Turns one shard's scores into alarm records: when, how bad, and which KPIs are to blame."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms.blame import rank_blame
from ml.alarms.episodes import find_episodes
from ml.grid import Grid
from pipelines.alarms.records import Record
from pipelines.days import TIMESTAMP, seconds
from pipelines.dense import positions
from pipelines.lake.snapshot import Snapshot

_COLUMNS = (
    "ne",
    "time",
    "score",
    "silent",
    "kpis",
    "observed",
    "expected",
    "errors",
    "model_version",
    "worst_error",
    "outage_kind",
)


def alarms_of_shard(
    scores: Snapshot,
    grid: Grid,
    since_s: Mapping[str, int],
    thresholds: Mapping[int, Record],
    display: Mapping[str, str],
    kinds: Mapping[tuple[int, int], str],
) -> list[Record]:
    """`since_s` holds the shard's NEs, sorted, each with where its scores are read from. The records lack their ids."""
    nes = list(since_s)
    rows = _read(scores, nes, since_s)
    ne, time_s = positions(rows["ne"], pa.array(nes, pa.string())), seconds(rows["time"])
    score, silent, version = (rows[name].to_numpy() for name in ("score", "silent", "model_version"))
    offsets = np.concatenate([[0], pc.list_value_length(rows["errors"]).to_numpy().cumsum()]).astype(np.int64)
    observed, expected, errors = (pc.list_flatten(rows[name]).to_numpy() for name in ("observed", "expected", "errors"))
    listed = pc.list_flatten(rows["kpis"])
    names = listed.unique().sort()
    kpi = positions(listed, names)

    excess, worst = np.full(len(rows), np.inf), rows["worst_error"].to_numpy()
    for number, rule in thresholds.items():
        excess = np.where(
            version == number, worst / rule["multiple"] if rule["multiple"] else score / rule["raise_at"], excess
        )
    kind = rows["outage_kind"].fill_null(-1).to_numpy()
    alarms = []
    for episode in find_episodes(ne, grid.bin_at(time_s), ~(excess <= 1), grid):
        during, first_entry = slice(episode.first, episode.last + 1), offsets[episode.first]
        entries = slice(first_entry, offsets[episode.last + 1])
        blamed = [first_entry + entry for entry in rank_blame(kpi[entries], errors[entries])]
        end_s = int(time_s[episode.last]) + grid.period_s
        alarm = {
            "ne": nes[ne[episode.first]],
            "state": "active" if episode.settled is None else "cleared",
            "severity": _severity(float(excess[during].max()), end_s - int(time_s[episode.first])),
            "started_at": int(time_s[episode.first]),
            "raised_at": int(time_s[episode.raised]) + grid.period_s,
            "cleared_at": None if episode.settled is None else end_s,
            "last_abnormal_at": end_s,
            "settled_at": None if episode.settled is None else int(time_s[episode.settled]) + grid.period_s,
            "kpis": [names[kpi[entry]].as_py() for entry in blamed],
            "observed": observed[blamed].tolist(),
            "expected": expected[blamed].tolist(),
            "resembles": kinds.get(
                (version[episode.raised], np.bincount(kind[during] + 1, kind[during] >= 0).argmax() - 1)
            ),
            "peak_score": float(score[during].max()),
            "model_version": int(version[episode.raised]),
        }
        alarms.append(alarm | {"summary": _summary(alarm, float(silent[during].mean()), display)})
    return alarms


def _read(scores: Snapshot, nes: Sequence[str], since_s: Mapping[str, int]) -> pa.Table:
    # The few NEs with long alarms must not make the others' history be read.
    latest_s = max(since_s.values())
    earlier = pa.array([ne for ne in nes if since_s[ne] < latest_s], pa.string())
    wanted = (pc.field("time") >= pa.scalar(latest_s * 1_000_000, TIMESTAMP)) | pc.field("ne").isin(earlier)
    rows = scores.between(min(since_s.values()), max(span.stop_s for span in scores.spans)).read(_COLUMNS, nes, wanted)
    ne, time_s = positions(rows["ne"], pa.array(nes, pa.string())), seconds(rows["time"])
    order = np.lexsort((time_s, ne))
    return rows.take(order[(time_s >= np.array(list(since_s.values()))[ne])[order]])


def _severity(excess: float, duration_s: int) -> str:
    large, long = excess >= 10, duration_s >= 3600
    return "critical" if large and long else "major" if large else "minor" if long else "warning"


def _summary(alarm: Record, silent_share: float, display: Mapping[str, str]) -> str:
    if silent_share > 0.5 or not alarm["kpis"]:
        return "stopped reporting"
    kpi, observed, expected = alarm["kpis"][0], alarm["observed"][0], alarm["expected"][0]
    return f"{display.get(kpi, kpi)} is {observed:.4g}, expected {expected:.4g}"
