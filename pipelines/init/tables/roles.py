"""Sorts the columns that are neither time nor NE: counters, context, parents, and what to ignore."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from ml.series.grid import Ints
from pipelines.init.tables.columns import Column, follows
from pipelines.init.tables.identity import FLAG_NAME, ID_NAME
from pipelines.readers.table import CellError
from pipelines.readers.tabular.numbers import read_numbers

_ATTRIBUTE_NAME = r"(\b(pci|tac|lac|mcc|mnc|plmn|band|lat|lon|latitude|longitude|azimuth|subnetwork)|arfcn( [du]l)?)$"
# These cut across sites, so a fault in one place does not follow them.
_NO_PARENT_NAME = (
    r"band|freq|carrier|arfcn|tech|vendor|product|type|sector|layer|mode|version|duplex|azimuth|plmn"
    r"|\b(pci|mcc|mnc|rat|lat|lon|latitude|longitude)\b|cel+( ?(id|name))?$"
)
SITE_COLUMN = (
    r"^(\w+ )?(site|[eg] ?node ?b|node ?b|[eg] ?nb|bts|[lmwn][nr]?r? ?bts|bcf|[ew]?rbs|station|managed ?element)"
    r"( function)?( ?(name|id|code))?$"
)
_COUNTER_NAME = r"counter|kpi|metric|measure|variable|indicator|param|^(item|key|stat)\b"
_VALUE_NAME = r"^((counter|kpi|metric|measured?|measurement) ?)?(value|val|result|reading)s?$"


def find_long(named_by: Sequence[Column], numeric: Sequence[Column]) -> tuple[Column, Column] | None:
    """The counter and value columns, if the table is long. `named_by` tells its rows apart; `numeric` is the rest."""
    values = [column for column in numeric if column.named(_VALUE_NAME)]
    if not named_by or not (len(numeric) == 1 or (values and any(c.named(_COUNTER_NAME) for c in named_by))):
        return None
    value = (values or numeric)[0]
    by_name = [column for column in named_by if column.named(_COUNTER_NAME)]
    if by_name:
        return by_name[0], value
    counter = max(named_by, key=lambda column: _explains(column, value))
    # Counters differ by orders of magnitude, and unlike NEs are rarely numbered.
    worded = counter.is_text and counter.share(counter.matches(r"\d$")) < 0.5 and not counter.named(ID_NAME)
    if len(named_by) > 1 and (values or (worded and _explains(counter, value) > 0.8)):
        return counter, value
    return None


def _explains(column: Column, value: Column) -> float:
    """The share of the variance of the values' magnitudes."""
    try:
        numbers = read_numbers(value.values, ".").values
    except CellError:
        numbers = read_numbers(pc.replace_substring(value.values, ".", ""), ",").values
    sizes = np.log1p(np.abs(np.nan_to_num(numbers, posinf=0, neginf=0)))[value.codes]
    means = np.bincount(column.codes, sizes) / column.counts
    return float(means[column.codes].var() / max(sizes.var(), 1e-9))


def find_context(columns: Sequence[Column], keys: Sequence[Column], nes: Ints) -> list[Column]:
    """Constant for each NE. So is many a counter, so a number must also stand among the ids, or be named like one."""
    # A state is more often a region than a flag.
    steady = [c for c in columns if (c.words == "state" or not c.named(FLAG_NAME)) and follows(c, nes)]
    counters = [
        column.position for column in columns if not column.is_text and column.filled.any() and column not in steady
    ]
    before_counters = [c.position for c in (*keys, *steady) if c.position < min(counters, default=np.inf)]
    texts = {column.position for column in (*keys, *steady) if column.is_text}
    last_text = max(texts.intersection(before_counters), default=-1)
    watched = len(nes) >= 12 * (nes.max() + 1)

    def describes(column: Column) -> bool:
        # What an idle or a flawless counter shows.
        at_rest = column.matches("^(0|100)?$")
        is_named = column.named(ID_NAME) or (column.named(_ATTRIBUTE_NAME) and column.words.count(" ") < 3)
        if column.is_text or column.named(r"\bid$") or (is_named and not at_rest.all()):
            return True
        if not column.is_whole or not counters or column.position not in before_counters:
            return False
        varies = len(column.values) > 1 and not at_rest.any()
        return column.position < last_text or (watched and varies)

    return list(filter(describes, steady))


def find_parents(columns: Sequence[Column], nes: Ints) -> list[Column]:
    """A chain of groups, each inside the next. It starts with the site, if a column is named so."""
    a_row = np.unique(nes, return_index=True)[1]
    grouping = {c: c.take(a_row) for c in columns if not c.named(_NO_PARENT_NAME) and (c.is_text or c.is_whole)}
    # A site is one even if the export holds no other, but not if the NEs are the sites.
    sites = [c for c in grouping if c.named(SITE_COLUMN) and len(grouping[c].values) < len(a_row)]
    chain = sorted(sites, key=lambda c: (-len(grouping[c].values), not c.is_text, -c.position))[:1]
    for column in sorted(grouping, key=lambda c: (-len(grouping[c].values), not c.is_text, -c.position)):
        own = grouping[column]
        if not 1 < len(own.values) < len(a_row):
            continue
        if not chain or (len(own.values) < len(grouping[chain[-1]].values) and follows(own, grouping[chain[-1]].codes)):
            chain.append(column)
    return chain
