"""Merges the small files that a live feed leaves in `readings`.

A merged file keeps its parts' joint stamp. So a day that was computed in one piece stays fresh, while one that grew by
appends turns stale and is computed again in one piece: that compacts every later table too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ml.series.grid import DAY_S
from pipelines.config.days import seconds, to_datetime
from pipelines.lake.snapshot import DataFile
from pipelines.lake.spans import Span
from pipelines.lake.tables import READINGS
from pipelines.runtime.work import Work

_SMALL_BYTES, _MERGED_BYTES = 8 * 2**20, 32 * 2**20
# Small files that a day may hold. Each merge of the open day costs a recomputation of it.
_MOST_WHEN_CLOSED, _MOST_WHILE_OPEN = 8, 64


def compact_readings(work: Work) -> None:
    """The caller holds the lock on `readings`."""
    table = work.table(READINGS)
    newest_s = table.snapshot.stop_s
    for day, files in table.snapshot.by_day.items():
        small = sorted((f for f in files if f.rows and f.size < _SMALL_BYTES), key=lambda file: file.span)
        closed = (day + 1) * DAY_S + work.domain.grace_s < newest_s
        if len(small) > (_MOST_WHEN_CLOSED if closed else _MOST_WHILE_OPEN):
            merged = []
            for group in _groups(small):
                parts = replace(table.snapshot, files=group)
                span = Span(group[0].span.start_s, parts.stop_s, parts.stamp())
                rows = parts.read().drop_columns("day").sort_by([("ne", "ascending"), ("time", "ascending")])
                merged += [parts.write(own, own_span) for own, own_span in _by_day(rows, span)]
            table.commit(merged, small)


def _by_day(rows: pa.Table, span: Span) -> Iterator[tuple[pa.Table, Span]]:
    """Another engine may have updated a row's `time` and not its `day`. Such a row moves to where it belongs."""
    days = seconds(rows["time"].fill_null(to_datetime(span.start_s))) // DAY_S
    for day in np.unique(days).tolist():
        own_span = span if day == span.day else Span(day * DAY_S, (day + 1) * DAY_S, span.stamp)
        yield rows.filter(days == day), own_span


def _groups(files: list[DataFile]) -> Iterator[tuple[DataFile, ...]]:
    group: list[DataFile] = []
    for file in files:
        if sum(member.size for member in group) + file.size > _MERGED_BYTES:
            yield tuple(group)
            group = []
        group.append(file)
    yield tuple(group)
