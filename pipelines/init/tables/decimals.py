"""Works out the decimal mark from numbers that only one mark can spell."""

from collections import defaultdict
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from pipelines.config.errors import ConfigError
from pipelines.readers.table import Rows, Table, mask, shown
from pipelines.readers.tabular.numbers import filled_cells, normalised, spelled_with


class Marks:
    def __init__(self) -> None:
        self.examples: dict[str, dict[str, str]] = defaultdict(dict)
        """By the mark that it needs (`either` for 1.200) and by column, the first such cell."""
        self.in_workbook = self.between_commas = False

    def add(self, table: Table, rows: Rows, most_rows: int) -> None:
        self.in_workbook, self.between_commas = bool(table.sheet), table.separator == ","
        for name, column in zip(table.names, rows.cells.slice(0, most_rows).columns, strict=True):
            if not pa.types.is_string(column.type) and not pa.types.is_large_string(column.type):
                continue
            text = filled_cells(column).drop_null()
            marked = normalised(text.filter(pc.match_substring_regex(text, "[.,]")), name)
            if not len(marked):
                continue
            point, comma = spelled_with(marked, "."), spelled_with(marked, ",")
            if 2 * (~point & ~comma).sum() > len(text):
                continue
            with_point = mask(pc.match_substring(marked, "."))
            # A workbook's true numbers have a point, and nobody puts thousands points between commas.
            settled = with_point & (self.in_workbook or self.between_commas)
            kinds = {".": point & (~comma | settled), ",": comma & ~point, "either": point & comma & ~settled}
            for kind, flags in kinds.items():
                if flags.any():
                    self.examples[kind].setdefault(name, marked[int(flags.argmax())].as_py())

    def decide(self, others: Collection[str], otherwise: str | None) -> str:
        """`others` are no counters. `otherwise` is the mark to take if the numbers leave it open."""
        point, comma, either = (
            next((f"{shown(cell)} in {name!r}" for name, cell in self.examples[kind].items() if name not in others), "")
            for kind in (".", ",", "either")
        )
        if point and comma and not self.in_workbook:
            raise ConfigError(f"it has a decimal point ({point}) and a decimal comma ({comma}). Export it with one.")
        if either and not (point or comma or otherwise):
            raise ConfigError(
                f"{either} may have a decimal mark (1.2) or a thousands separator (1200), and no other number tells. "
                "Give --decimal . or --decimal , to say which is the decimal mark."
            )
        return "," if comma else "." if point else otherwise or "."
