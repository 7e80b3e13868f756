import pytest
from pydantic import ValidationError

from pipelines.config.layout import Layout
from pipelines.init.sites import site_pattern
from pipelines.readers.export import site_in


@pytest.mark.parametrize(
    "name",
    [
        "eNodeB Function Name=Hill{site}, Local Cell ID={cell}, Cell Name=X{site}{cell}",
        "SubNetwork=A,MeContext=Hill{site},ManagedElement=1,EUtranCellFDD={cell}",
        "ManagedElement=Hill{site},ENodeBFunction=1,EUtranCellFDD={cell}",
        "PLMN-PLMN/MRBTS-{site}/LNBTS-{site}/LNCEL-{cell}",
        "RNC01/UtranCell=U0{site}{letter}",
        "S0{site}-{cell}",
        "OSL12{site}{letter}",
        "OSL12{site}_L{band}_{cell}",
        "North_S{site}_L{band}_{cell}",
        "{town}_{cell}",
        "OSL12{site}{cell}",
    ],
)
def test_names_that_hold_the_site(name):
    towns = ["Ash", "Elm", "Fir", "Oak"]
    truth = {
        name.format(site=site, town=towns[site], cell=cell, letter="ABCDEF"[cell - 1], band=(8, 18)[cell > 3]): site
        for site in range(4)
        for cell in range(1, 7)
    }
    pattern = site_pattern(dict.fromkeys(truth), by_stem=True)
    found = {ne: site_in(ne, pattern) for ne in truth}
    assert len(set(found.values())) == len({(found[ne], truth[ne]) for ne in truth}) == 4


@pytest.mark.parametrize(
    ("name", "count"), [("E{:02}", 5), ("cell-{}", 9), ("cell_{:03}", 30), ("{}", 40), ("C{}", 19)]
)
def test_numbered_cells_have_no_site(name, count):
    assert site_pattern(dict.fromkeys(name.format(n + 1) for n in range(count)), by_stem=True) is None


def test_sites_must_divide_the_known_parents():
    nes = [f"S0{site}-{cell}" for site in range(4) for cell in (1, 2, 3)]
    assert site_pattern({ne: "North" if ne < "S02" else "South" for ne in nes}, by_stem=True)
    assert not site_pattern({ne: ne[:3] for ne in nes}, by_stem=True)
    assert not site_pattern({ne: ne[-1] for ne in nes}, by_stem=True)
    assert not site_pattern(dict.fromkeys(nes), by_stem=False)


@pytest.mark.parametrize(("pattern", "problem"), [("(", "no regular expression"), ("S.+", "0 groups")])
def test_a_pattern_must_find_one_part(pattern, problem):
    with pytest.raises(ValidationError, match=problem):
        Layout(site=pattern)
