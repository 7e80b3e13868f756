"""Finds files that lost their end. The NEs that such a file lacks are the last ones in its usual order."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from ml.series.grid import DAY_S
from pipelines.ingest.context import Context
from pipelines.ingest.elements import Elements, still_counts
from pipelines.ingest.ledger import Ledger
from pipelines.lake.arrays import within
from pipelines.lake.records import FeedFault
from pipelines.lake.tables import READINGS
from pipelines.runtime.work import Work

# A file that ends on a whole row shows no wound, so it must lack this many NEs, and this share of them.
_FEWEST_LOST = 10
_LOST_SHARE = 0.25
# NEs that fill this few parents went down together, wherever they stand in the file.
_FEW_PARENTS = 3


def truncations(work: Work, elements: Elements, since_bin: int) -> Iterator[FeedFault]:
    grid, ledger = work.grid, Ledger(work)
    since_s = int(grid.start_s(since_bin))
    cut = ledger.reach(since_s, pc.field("cut_short"))
    for source, bins in elements.delivered.items():
        counts = elements.ne_counts[source]
        lost = np.diff(-counts, prepend=-counts[0])
        edges = [grid.bin_at(file[end]) for file in cut if file["source"] == source for end in ("oldest_s", "newest_s")]
        large = lost >= np.maximum(_FEWEST_LOST, _LOST_SHARE * (counts + lost))
        explained_until = since_bin
        for index in np.flatnonzero((bins >= since_bin) & (large | (np.isin(bins, edges) & (lost > 0)))):
            if bins[index] < explained_until:
                continue
            fault = _truncation(work, ledger, source, int(bins[index - 1]), int(bins[index]))
            if fault and fault.cleared_at:
                explained_until = int(grid.bin_at(fault.cleared_at))
                yield fault


def _truncation(work: Work, ledger: Ledger, source: str, before: int, first: int) -> FeedFault | None:
    grid, readings = work.grid, work.table(READINGS).snapshot

    def files_in(bin_number: int) -> dict[str, list[str]]:
        """By read, its NEs in the file's order."""
        where, superseded = pc.field("_source") == source, still_counts(ledger.out_of_use())
        rows = within(readings, grid, range(bin_number, bin_number + 1))
        rows = rows.read(["_read_id", "_row", "ne"], where=where if superseded is None else where & superseded)
        by_read = rows.sort_by("_row").group_by("_read_id", use_threads=False).aggregate([("ne", "list")])
        return dict(zip(by_read["_read_id"].to_pylist(), by_read["ne_list"].to_pylist(), strict=True))

    nes_by_content = {read.partition("-")[0]: nes for read, nes in files_in(first).items()}
    contents = list(nes_by_content)
    files = ledger.reach(int(grid.start_s(first)), pc.field("content_id").isin(contents))
    # A file is sorted by NE or by time, so what it lost begins with its first bin or its last.
    files = [file for file in files if first in (grid.bin_at(file["oldest_s"]), grid.bin_at(file["newest_s"]))]
    if not files:
        return None
    wounded = [file for file in files if file["cut_short"]]
    last = int(grid.bin_at(max(file["newest_s"] for file in wounded or files)))
    present = {ne for nes in files_in(last).values() for ne in nes}
    cut_nes = set[str]()
    if wounded:
        for content, nes in nes_by_content.items():
            if ledger.reach(int(grid.start_s(first)), (pc.field("content_id") == content) & pc.field("cut_short")):
                cut_nes.update(nes)
    lost, suspect = set[str](), set[str]()
    for listed in files_in(before).values():
        order = list(dict.fromkeys(listed))
        tail = list(takewhile(lambda ne: ne not in present, reversed(order)))
        if len(tail) == len(order):
            continue
        # One file's wound says nothing of the NEs that another lacks.
        if cut_nes.intersection(order):
            lost.update(tail)
        elif len(tail) >= max(_FEWEST_LOST, _LOST_SHARE * len(order)):
            suspect.update(tail)
    if suspect and not _fill_few_parents(work, suspect, present, int(grid.start_s(first)) // DAY_S):
        lost |= suspect
    if not lost:
        return None
    return FeedFault(
        kind="feed_truncated",
        source=source,
        started_at=int(grid.start_s(first)),
        cleared_at=int(grid.start_s(last + 1)),
        ne_count=len(lost),
        nes=sorted(lost),
    )


def _fill_few_parents(work: Work, lost: set[str], present: set[str], day: int) -> bool:
    context = Context.load(work).on(day)
    for parent in work.domain.parents:
        struck, spared = (Counter(context.get(ne, {}).get(parent) for ne in nes) for nes in (lost, present))
        if len(struck) <= _FEW_PARENTS and None not in struck and not struck.keys() & spared.keys():
            return True
    return False
