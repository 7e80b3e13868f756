"""Dagster's UI and daemon, driven from a real browser."""

from playwright.sync_api import expect

from pipelines.config.days import to_date
from tests.browser import browser, needs_chromium
from tests.daemon import ui, wait_for
from tests.support import DAYS, Folder, assert_same_results

pytestmark = needs_chromium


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
        page.goto(f"{url}/assets/main/incidents")
        expect(page.get_by_text("top", exact=True).first).to_be_visible(timeout=60_000)
        page.goto(f"{url}/assets/main/model")
        expect(page.get_by_text("training_curve").first).to_be_visible(timeout=60_000)
    assert_same_results(folder, finished)
