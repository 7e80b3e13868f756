"""Finds the site inside NEs' names, where no column holds it."""

import re
from collections import Counter
from collections.abc import Mapping
from statistics import median

from pipelines.init.sources import Export
from pipelines.readers.export import site_in

# A site with six bands has about this many cells, and a controller or a region far more.
_MOST_CELLS = 24
_KEYS = (
    r"(?:[eg]?NodeB|[eg]NB|BTS|Site)(?: Function)? ?Name=([^,;]+)",
    r"MeContext=([^,;/]+)",
    r"ManagedElement=([^,;/]+)",
    r"^(.*?\b(?:MRBTS|LNBTS|NRBTS|WBTS|BCF)-\d+)",
)
# The shortest stem first, since `S01_L18_1` holds the band too.
_NUMBERED_STEMS = (
    r"^((?:.*[=/])?[A-Za-z]*[-_]?\d{2,})[^\d=/][^=/]*$",
    r"^((?:.*[=/])?[^-_ =/]+)[-_ ][^=/]+$",
    r"^((?:.*[=/])?[^-_ =/]+[-_ ][^-_ =/]+)[-_ ][^=/]+$",
)
_LAST_PART = r"^(.+)[-_ /.][A-Za-z]{0,4}\d{0,3}[A-Za-z]?$"
_LAST_LETTER = r"^(.*\d)[A-Za-z]$"
_LAST_DIGIT = r"^(.*\w)[1-9]$"


def propose_site(export: Export, by_stem: bool) -> str | None:
    """A source's `site`, unless it has a site column, or XML from elements as small as sites."""
    parent = next(iter(export.findings.parents), "")
    parent_of = {ne: context.get(parent) for ne, context in export.excerpt.context.items()}
    if export.findings.has_site or (
        parent == "element" and median(Counter(parent_of.values()).values()) <= _MOST_CELLS
    ):
        return None
    return site_pattern(parent_of, by_stem)


def site_pattern(parent_of: Mapping[str, str | None], by_stem: bool) -> str | None:
    """`parent_of` has each NE's narrowest known parent, which the sites must divide."""
    stems = (*_NUMBERED_STEMS, _LAST_PART, _LAST_LETTER, _LAST_DIGIT) if by_stem else ()
    for pattern in (*_KEYS, *stems):
        site_of = {ne: site for ne in parent_of if (site := site_in(ne, pattern))}
        cells = Counter(site_of.values())
        if len(site_of) < 0.8 * len(parent_of) or not cells or not 2 <= median(cells.values()) <= _MOST_CELLS:
            continue
        parents = {parent_of[ne] for ne in site_of}
        pairs = {(site, parent_of[ne]) for ne, site in site_of.items()}
        divides = parents == {None} or len(parents) < len(pairs) <= 1.1 * len(cells)
        if divides and (pattern in _KEYS or _are_stems(pattern, cells, list(parent_of))):
            return pattern
    return None


def _are_stems(pattern: str, cells: Counter[str], nes: list[str]) -> bool:
    """`cell-1` to `cell-9` share a word, and `C101` to `C130` their tens, but neither a site."""
    numbered = sum(bool(re.search(r"\d[^=/]*$", site)) for site in cells) >= 0.8 * len(cells)
    if pattern in _NUMBERED_STEMS:
        return numbered
    if pattern == _LAST_DIGIT:
        endings = Counter(ne[-1] for ne in nes)
        return len(cells) > 1 and endings["1"] >= 0.8 * len(cells) and endings["0"] < 0.2 * len(cells)
    return numbered or len(cells) > 1
