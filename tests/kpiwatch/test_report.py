import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import yaml

from pipelines.config.days import to_date
from pipelines.ingest.elements import Elements
from pipelines.report import heat
from pipelines.report.domain import DomainView
from pipelines.report.traces import Tracer
from pipelines.report.window import Window
from tests.browser import browser, needs_chromium
from tests.support import DAYS, UNSEEN, Folder, at, healthy, hours

HOSTILE = '<img src=x onerror="document.title=1">{{7*7}}$\\frac$'


@pytest.fixture(scope="module")
def two_domains(finished, tmp_path_factory):
    """Both hold the same cells. A site is dead to the end, and a cell with a hostile name was silent before."""
    network = healthy()
    network = replace(network, nes=[*network.nes[:-1], HOSTILE])
    network = network.with_fault("dead", network.nes[:3], hours(DAYS[-1], 20, 24))
    network = network.with_fault("silent", [HOSTILE], hours(DAYS[-1], 5, 15))
    network = network.with_fault("dead", ["S0002-1"], hours(DAYS[-1], 17, 22))
    network = replace(network, counters=tuple("DL Volume" if c == "dl_volume" else c for c in network.counters))
    folder = finished.lend_model(Folder.of_network(tmp_path_factory.mktemp("report"), network))
    folder.run()
    shutil.copytree(folder.path / "lake/main", folder.path / "lake/core")
    (folder.path / "kpiwatch.yaml").write_text(
        yaml.safe_dump({"domains": dict.fromkeys(["main", "core"], folder.domain)})
    )
    return folder


@contextmanager
def shown(folder, *arguments, width=1200):
    out, asked = folder.path / "page.html", []
    assert folder.cli("report", "--out", out, *arguments) == 0
    assert out.stat().st_size < 2e6
    with browser(out.as_uri(), width) as page:
        page.on("request", lambda request: asked.append(request.url))
        page.goto(out.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, "it scrolls sideways"
        yield page
    assert [url for url in asked if not url.startswith("data:")] == [out.as_uri()]


@needs_chromium
@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_leads_with_the_answer(two_domains, width):
    with shown(two_domains, width=width) as page:
        assert "2 still active" in page.locator("h1").inner_text()
        first = page.locator("article").first
        text = first.inner_text()
        assert all(part in text for part in ("active", "3 NEs under S0001", "3 of its 3 NEs", "S0001-2"))
        assert "Tue 01 Apr 22:00" in text, "20:00 UTC in Oslo's summer time"
        assert first.locator("figure img").first.get_attribute("alt") == "availability against its expected band"
        assert first.get_by_text("At the same time in").count() == 1, "its twin, and not the other site's fault"
        assert page.locator("h2").all_inner_texts()[1:] == ["Fleet", "Repeat offenders", "Early warnings", "Health"]
        assert HOSTILE in page.locator("table.incidents").first.inner_text()
        assert page.locator("script, img[src=x]").count() == 0


@needs_chromium
def test_any_elements_history_is_shown_in_the_operators_names(two_domains):
    with shown(two_domains, "--ne", HOSTILE, "--domain", "main", width=360) as page:
        assert page.locator("h1").inner_text() == HOSTILE
        assert page.get_by_text("stopped reporting").count() == 1
        assert {"Score", "DL Volume"} <= set(page.locator("figcaption b").all_inner_texts())


@needs_chromium
def test_earlier_days_can_be_asked_for_and_a_dismissed_incident_comes_last(finished, tmp_path):
    folder, days = finished.copy(tmp_path / "copy"), ("--from", to_date(UNSEEN[1]), "--to", to_date(UNSEEN[3]))
    site = folder.standing("incidents").query("parent == 'S0001' and severity == 'critical'").incident_id.item()
    assert folder.cli("label", "dismiss", site) == 0
    with shown(folder, *days) as page:
        rows = page.locator("table.incidents tbody tr").all_text_contents()
        assert "S0003-1: stopped reporting" in rows[0]
        assert all(part in rows[-1] for part in ("dismissed", "3 NEs under S0001"))


def test_the_band_holds_normal_values_and_not_the_fault(finished):
    start_s, work = int(at(UNSEEN[1], 0).timestamp()), finished.work()
    traces = Tracer(work, Elements.load(work)).kpis("S0001-1", Window(start_s, start_s + 48 * 3600, "UTC"))
    trace = traces["rrc_att"]
    stored = finished.table("counters").query("ne == 'S0001-1'").set_index("time").rrc_att[at(UNSEEN[1], 0) :][:48]
    np.testing.assert_array_equal(trace.values, stored)
    inside, dead = (trace.low <= trace.values) & (trace.values <= trace.high), trace.values == 0
    assert dead.sum() == 6
    assert inside[~dead].mean() > 0.8
    assert list(traces["availability"].values < traces["availability"].low) == list(dead)


def test_the_heatmap_keeps_each_ne_and_time(finished):
    window = Window(*(int(at(day, 0).timestamp()) for day in (UNSEEN[3], UNSEEN[4])), "UTC")
    view = DomainView(finished.work(), window.stop_s)
    excess, silent = heat._pool(view, view.nes, window)
    scores = finished.table("scores").pivot(index="ne", columns="time", values="score").loc[:, at(UNSEEN[3], 0) :]
    np.testing.assert_allclose(excess * view.threshold(UNSEEN[3]), scores.iloc[:, :24], rtol=1e-5)
    assert np.argwhere(silent).tolist() == [[view.nes.index("S0003-1"), hour] for hour in range(9, 13)]


def test_a_feed_that_has_stopped_since_the_newest_score_comes_first(finished, tmp_path):
    folder = finished.lend_model(Folder.of_network(tmp_path, healthy()))
    folder.run(DAYS[-1:], "readings", now_s=int(at(DAYS.stop, 0).timestamp()))
    folder.run(DAYS[-1:], "report", now_s=int(at(DAYS.stop, 6).timestamp()))
    page = next(tmp_path.glob("lake/reports/*.html")).read_text()
    assert "no readings from exports" in page.partition("<article")[2].partition("</h3>")[0]


def test_a_run_writes_the_page_once(finished, tmp_path):
    folder = finished.copy(tmp_path / "copy")
    folder.run(through="report")
    (page,) = (folder.path / "lake/reports").iterdir()
    written = page.stat().st_mtime_ns
    folder.run(through="report")
    assert (page.name, page.stat().st_mtime_ns) == (f"{to_date(DAYS.stop)}.html", written)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ne", "S0001-9"], "Did you mean"),
        (["--from", "2026-01-01"], "Choose among 2025-03-17 to 2025-04-02"),
        (["--out", "no/such/folder.html", "--to", "2025-03-17"], "Cannot write"),
    ],
)
def test_what_cannot_be_shown_is_said(finished, capsys, arguments, message):
    assert finished.cli("report", *arguments) == 2
    assert message in capsys.readouterr().err
