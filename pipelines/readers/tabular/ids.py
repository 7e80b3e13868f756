"""Spells an NE's name the same way, whichever program saved the file."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.readers.table import CellError, as_text, mask, tidy
from pipelines.readers.tabular.numbers import filled_cells

# Not `12E3`, which is as likely to be hexadecimal.
_FLOAT = re.compile(r"\d+[.,]0|\d([.,]\d+)?[eE]\+\d\d|\d[.,]\d{6,}[eE]\d\d", re.ASCII)
_ROUNDED_BY_EXCEL = re.compile(r"\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
_GUARDED = re.compile(r"""'(\d+)|="(.*)\"""")
_NEEDS_A_LOOK = rf"^({_FLOAT.pattern})$|^['=]|  |[^ -~]"


def clean_ids(column: pa.Array | pa.ChunkedArray, *, strict: bool = True) -> pa.Array:
    """Text, empty for no value. If `strict`, raises CellError at an id that has lost digits."""
    text = as_text(column)
    odd = mask(pc.match_substring_regex(text, _NEEDS_A_LOOK))
    if not odd.any():
        return text
    cleaned = []
    for index, cell in zip(np.flatnonzero(odd).tolist(), text.filter(odd).to_pylist(), strict=True):
        if strict and _ROUNDED_BY_EXCEL.fullmatch(cell):
            raise CellError(index, "is an id that a spreadsheet has rounded. Export it again, with ids as text.")
        cleaned.append(_clean(tidy(cell)))
    return pc.replace_with_mask(text, odd, pa.array(cleaned, pa.string()))


def attributes(text: pa.Array) -> pa.Array:
    """Null for `N/A` and the like, which would otherwise be a parent of all that have none. `NA` may be a region."""
    return pc.if_else(pc.equal(text, "NA"), text, filled_cells(text))


def _clean(cell: str) -> str:
    if guarded := _GUARDED.fullmatch(cell):
        return guarded[1] or guarded[2]
    if not _FLOAT.fullmatch(cell):
        return cell
    if "e" not in cell.lower():
        return cell[:-2]
    number = float(cell.replace(",", "."))
    return str(int(number)) if number.is_integer() else cell
