"""Turns local time into UTC, through the hour that repeats and the hour that is missing."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Floats, Ints
from pipelines.readers.stamps import Stamps


class LocalTime:
    """For one table: it remembers which series have been through the repeated hour once."""

    def __init__(self, timezone: str, *, ends: bool = False) -> None:
        self.timezone, self.ends = timezone, ends
        self._seen: Counter[tuple[Hashable, float]] = Counter()

    def to_utc(self, stamps: Stamps, codes: Ints, series: Callable[[Ints], Sequence[Hashable]]) -> Floats:
        """For each row, given its index among `stamps`. NaN for a time that the zone skips."""
        if self.timezone == "UTC" or stamps.zoned.all():
            return stamps.clock_s[codes]
        first, second = self._instants(stamps, 0)
        if self.ends:
            # A period that ends as the clocks change may be stamped by the old clock.
            by_old_clock = self._instants(stamps, 1)[0]
            first, second = (np.where(np.isnan(instants), by_old_clock, instants) for instants in (first, second))
        time_s = first[codes]
        repeated = np.flatnonzero((first < second)[codes])
        if len(repeated):
            steps = np.diff(stamps.clock_s[codes])
            newest_first = (steps < 0).sum() > 3 * (steps > 0).sum() + 1
            for row, name in zip(repeated.tolist(), series(repeated), strict=True):
                key = (name, first[codes[row]])
                if (self._seen[key] + newest_first) % 2:
                    time_s[row] = second[codes[row]]
                self._seen[key] += 1
        if self.ends:
            # There, the old clock's stamp is one that comes again an hour later.
            rows = np.flatnonzero((by_old_clock < first)[codes])
            keys = list(zip(series(rows), codes[rows].tolist(), strict=True))
            last = dict(zip(keys, rows.tolist(), strict=True))
            early = [row for key, row in zip(keys, rows.tolist(), strict=True) if row != last[key]]
            time_s[early] = by_old_clock[codes[early]]
        return time_s

    def _instants(self, stamps: Stamps, back_s: int) -> tuple[Floats, Floats]:
        """The earliest and the latest instant of each stamp, by the offset that held `back_s` before it."""
        local = pa.array(np.nan_to_num(stamps.clock_s).astype(np.int64) - back_s, pa.timestamp("s"))
        early, late = (
            pc.assume_timezone(local, self.timezone, ambiguous=side, nonexistent=side)
            for side in ("earliest", "latest")
        )
        exists = pc.equal(pc.local_timestamp(late), local).to_numpy(zero_copy_only=False) & ~np.isnan(stamps.clock_s)
        first, second = (
            np.where(stamps.zoned, stamps.clock_s, np.where(exists, side.cast(pa.int64()).to_numpy() + back_s, np.nan))
            for side in (early, late)
        )
        return first, second
