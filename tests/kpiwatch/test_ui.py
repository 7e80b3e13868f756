"""Dagster's UI and daemon, driven from a real browser."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from pipelines.days import to_date
from tests.daemon import ui, wait_for
from tests.support import DAYS, Folder, assert_same_results

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


@contextmanager
def browser(url):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1500, "height": 950}
        )
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.set_default_timeout(25_000)
        try:
            yield page
        finally:
            if shot := os.environ.get("KPIWATCH_TEST_SCREENSHOT"):
                page.screenshot(path=shot)


def test_a_backfill_from_the_ui_gives_the_same_alarms(finished, faulty, tmp_path):
    folder = Folder.of_network(tmp_path, faulty, start=str(to_date(DAYS[0])))
    # A user's own modules beside the configuration must not shadow ours.
    (tmp_path / "assets.py").write_text("raise SystemExit")
    with ui(folder) as url, browser(url) as page:
        page.goto(f"{url}/locations/kpiwatch/jobs/main")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text("Show all partitions").click()
        page.get_by_role("dialog").get_by_role("textbox").first.fill(f"[{to_date(DAYS[0])}...{to_date(DAYS[-1])}]")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Launch backfill").click()
        wait_for(lambda: list(tmp_path.glob("lake/main/alarms/_delta_log/*1.json")), 90)
        page.goto(f"{url}/assets/main/alarms?view=events")
        expect(page.get_by_text("rows_written").first).to_be_visible(timeout=60_000)
    assert_same_results(folder, finished)
