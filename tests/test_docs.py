import re

import pytest

from docs.generate import PAGES
from tests.support import REPOSITORY


@pytest.mark.parametrize("page", PAGES)
def test_the_reference_is_current(page):
    assert (REPOSITORY / "docs" / page).read_text() == PAGES[page](), "run: python docs/generate.py"


def test_links_lead_somewhere():
    pages = [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [link for link in links if not link.exists()] == []
