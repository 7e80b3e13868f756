"""Converts a column to floats by a declared decimal mark."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Floats, Mask
from pipelines.readers.table import CellError, as_text, mask

_NO_VALUE = (
    *("", "-", "--", "---", "\u2013", "\u2014", "/", "/0", "?", "\\N", "NIL", "NULL", "None", "NaN", "NA", "N/A"),
    *("N.A.", "<NA>", "#N/A", "#DIV/0", "#DIV/0!", "DIV/0", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
    *("inf", "-inf", "Infinity", "-Infinity", "\u221e"),
)
NO_VALUE = sorted({spelling for word in _NO_VALUE for spelling in (word, word.lower(), word.upper())})
OTHER_MARK = {".": ",", ",": "."}

_NO_VALUE_SET = pa.array([word.lower() for word in _NO_VALUE])


class Numbers(NamedTuple):
    values: Floats
    """NaN where there is none."""
    bad: Mask | None = None
    """Cells that hold something else; None if the column needed no cleaning."""
    is_text: bool = False


def read_numbers(column: pa.Array | pa.ChunkedArray, decimal: str, name: str = "") -> Numbers:
    """Raises CellError at a number that is written with the other mark."""
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return Numbers(_floats(column))
    text = filled_cells(column)
    if decimal == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        try:
            # A failing cast is slow, so a few cells go first.
            plain = text if decimal == "." else pc.replace_substring(text, ",", ".")
            _floats(plain[:16])
            return Numbers(_floats(plain))
        except pa.ArrowInvalid:
            pass
    text = normalised(text, name)
    filled, fits = mask(text.is_valid()), spelled_with(text, decimal)
    other = ~fits & spelled_with(text, OTHER_MARK[decimal])
    if other.any() and 2 * (fits | other).sum() >= filled.sum():
        raise CellError(
            int(other.argmax()),
            f'does not have the decimal mark "{decimal}". '
            f'Set the source\'s `decimal` to "{OTHER_MARK[decimal]}", or correct the file.',
        )
    bare = pc.replace_substring_regex(pc.if_else(fits, text, None), f"[{OTHER_MARK[decimal]} '%+]", "")
    bad = filled & ~fits
    is_text = mostly_words(
        int(bad.sum()), len(text.filter(bad).unique()), int(fits.sum()), len(bare.drop_null().unique())
    )
    return Numbers(_floats(pc.replace_substring(bare, ",", ".")), bad, is_text)


def mostly_words(words: int, distinct_words: int, numbers: int, distinct_numbers: int) -> bool:
    """One word among varied numbers is some vendor's "no value", however often it comes."""
    return bool(words > numbers and distinct_words >= distinct_numbers)


def filled_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, null wherever it says that there is no value."""
    text = as_text(column)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _NO_VALUE_SET), None, text)


def normalised(text: pa.Array, name: str) -> pa.Array:
    """With plain spaces, digits and signs, and without a unit or the guards that keep Excel off a cell."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "^[−\u2013]", "-")
        text = pc.replace_substring(text, "’", "'")
    # Only the unit that the column's name ends in: any other could be another scale.
    if unit := re.search(r"[(\[]([A-Za-z/]+)[)\]]$", name):
        text = pc.replace_substring_regex(text, rf"(\d) ?{unit[1]}$", r"\1")
    return pc.replace_substring_regex(text, r"""^(?:'|="(.*)"$)""", r"\1")


def spelled_with(text: pa.Array, decimal: str) -> Mask:
    other = OTHER_MARK[decimal]
    whole = rf"\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+"
    if decimal == ".":
        # Groups of two are Indian.
        whole += r"|[1-9]\d?(,\d\d)+,\d{3}"
    pattern = rf"^[-+]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d{{1,3}})? ?%?$"
    return mask(pc.match_substring_regex(text, pattern))


def _floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
