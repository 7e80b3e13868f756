"""Numbers the rows of a table of record. No number is given twice, although another engine may delete rows."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from pipelines.lake.delta import Table

# In Delta's log, where DELETE, UPDATE, OPTIMIZE and VACUUM leave it alone.
_LAST = "kpiwatch/last_number"


def next_number(table: Table, mentioned: Iterable[int | None] = ()) -> int:
    """`mentioned` are the numbers that other rows refer to, which count where the log has no mark yet."""
    key = table.spec.key[0]
    stored = pc.max(table.snapshot.read([key])[key]).as_py()
    return 1 + max(number or 0 for number in (table.mark(_LAST), stored, *mentioned))


def append_numbered(table: Table, rows: pa.Table) -> None:
    table.append(rows, (_LAST, pc.max(rows[table.spec.key[0]]).as_py()))
