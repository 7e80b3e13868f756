"""A broken feed gives one incident and no alarms. A broken network gives alarms and no feed incident."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ml.series.grid import Grid
from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.feed.incidents import feed_incidents as find_feed_incidents
from pipelines.ingest.elements import Elements
from pipelines.simulated import counter_rows, write_exports
from tests.support import DATA, DAYS, FIRST, GRID, UNSEEN, Folder, at, healthy, hours, needs_data

DAY = UNSEEN[1]


@pytest.fixture(scope="module")
def network():
    return healthy(sites=20)


@pytest.fixture(scope="module")
def sound(network, tmp_path_factory):
    folder = Folder.of_network(tmp_path_factory.mktemp("sound"), network)
    folder.run(through="notes")
    return folder


def altered(network, counter, bins, factor):
    values = network.values.copy()
    values[:, bins.start - network.bins.start : bins.stop - network.bins.start, network.counters.index(counter)] *= (
        factor
    )
    return replace(network, values=values)


def rerun(sound, tmp_path, network, **domain):
    folder = sound.lend_model(Folder.of_network(tmp_path, network, **domain))
    folder.run(through="alarms")
    return folder


def faults_in(tmp_path, network, **domain):
    folder = Folder.of_network(tmp_path, network, UNSEEN, **domain)
    folder.run(through="feed_faults")
    return folder.table("feed_faults")[["kind", "counter", "started_at", "cleared_at"]].to_numpy().tolist()


def alarmed(folder, hour, day=DAY):
    rows = folder.standing()
    return set(rows[(rows.started_at <= at(day, hour)) & (rows.last_abnormal_at > at(day, hour))]["ne"])


def feed_incidents(folder):
    rows = folder.standing("incidents")
    return rows[rows.kind.str.startswith("feed")][["kind", "started_at", "cleared_at"]].to_numpy().tolist()


def assert_no_flood(folder, sound, real=0):
    assert len(folder.standing()) <= len(sound.standing()) + real + 5


def test_a_sound_feed_has_no_faults(sound):
    assert feed_incidents(sound) == []


@pytest.mark.parametrize(("factor", "kind"), [(1000, "feed_unit"), (1 / 1024, "feed_unit"), (np.nan, "feed_null")])
def test_a_counter_that_breaks_everywhere(network, sound, tmp_path, factor, kind):
    folder = rerun(sound, tmp_path, altered(network, "dl_volume", hours(DAY, 10, 40), factor))
    assert feed_incidents(folder) == [[kind, at(DAY, 10), at(DAY, 40)]]
    assert_no_flood(folder, sound)


def test_a_changed_unit_lasts_until_the_configuration_undoes_it(network, sound, tmp_path):
    changed = altered(network, "dl_volume", range(hours(DAY, 10, 11).start, network.bins.stop), 1000)
    folder = sound.lend_model(Folder.of_network(tmp_path, changed, DAYS[:11]))
    for day in UNSEEN:
        write_exports(changed, folder.path / "exports", range(day, day + 1))
        folder.run(through="notes")
    assert feed_incidents(folder) == [["feed_unit", at(DAY, 10), pd.NaT]]
    change = {"from": at(DAY, 10).isoformat(), "scale": {"dl_volume": 0.001}}
    folder.configure(source=folder.domain["source"] | {"changes": [change]}).run(through="notes")
    assert feed_incidents(folder) == []
    np.testing.assert_allclose(folder.table("scores").score, sound.table("scores").score, atol=1e-3)


def test_a_changed_unit_stays_out_of_training(network, tmp_path):
    folder = Folder.of_network(tmp_path, altered(network, "dl_volume", hours(FIRST + 3, 10, 60), 1000))
    folder.run(through="windows")
    assert np.nanmax(np.concatenate(folder.table("windows")["values"])) <= np.nanmax(network.values)


@pytest.mark.parametrize("order", [["ne", "time"], ["time", "ne"]])
@pytest.mark.parametrize("whole_rows", [True, False])
def test_a_truncated_file(network, sound, tmp_path, order, whole_rows):
    folder = sound.lend_model(Folder.of_network(tmp_path, network))
    rows = counter_rows(network, GRID.bins(range(DAY, DAY + 1))).to_pandas().sort_values(order)
    text = rows[: 60 * 11 + 20].to_csv(index=False)
    folder.write(f"{to_date(DAY)}.csv", text if whole_rows else text[:-30])
    folder.run(through="notes")
    assert feed_incidents(folder) == [["feed_truncated", at(DAY, 11 * (order[0] == "time")), at(DAY, 24)]]
    assert_no_flood(folder, sound)

    folder.write(f"{to_date(DAY)}.csv", rows.to_csv(index=False))
    folder.run(through="notes")
    assert feed_incidents(folder) == []


@pytest.mark.parametrize("kind", ["dead", "sleeping", "traffic_drop", "spike", "setup_failures"])
def test_a_fault_of_the_whole_network_is_not_taken_for_bad_data(network, tmp_path, kind):
    folder = Folder.of_network(tmp_path, network.with_fault(kind, network.nes, hours(DAY, 10, 14)))
    folder.run(through="feed_faults")
    assert folder.table("feed_faults").empty


def test_the_last_sites_of_a_file_going_down_are_an_outage(network, sound, tmp_path):
    region = [ne for ne, row in zip(network.nes, network.inventory, strict=True) if row["site"] >= "S0018"]
    folder = rerun(sound, tmp_path, network.with_fault("silent", region, hours(DAY, 0, 24)))
    assert feed_incidents(folder) == []
    assert set(folder.standing().query("summary == 'stopped reporting'")["ne"]) == set(region)


@pytest.mark.parametrize(("factor", "kind"), [(1000, "feed_unit"), (np.nan, "feed_null")])
def test_a_broken_counter_hides_no_outage(network, sound, tmp_path, factor, kind):
    silent, dead, no_data = network.nes[3:6], network.nes[12:15], network.nes[21]
    network = network.with_fault("silent", silent, hours(DAY + 2, 10, 15))
    network = network.with_fault("dead", dead, hours(DAY, 8, 15))
    network = altered(
        network, "dl_volume", hours(DAY + 1, 10, 15), np.where(np.array(network.nes) == no_data, 0, 1)[:, None]
    )
    folder = rerun(sound, tmp_path, altered(network, "dl_volume", hours(DAY, 10, 4 * 24), factor))
    assert feed_incidents(folder) == [[kind, at(DAY, 10), pd.NaT]]
    assert alarmed(folder, 13) >= set(dead)
    assert alarmed(folder, 13, DAY + 2) >= set(silent)
    assert (no_data in alarmed(folder, 13, DAY + 1)) == (kind == "feed_unit")
    assert_no_flood(folder, sound, real=7)


def test_a_counter_that_vanishes_on_part_of_the_fleet_hides_nothing(network, sound, tmp_path):
    gone = np.where(np.arange(len(network.nes)) < 30, np.nan, 1)[:, None]
    network = altered(network, "dl_volume", hours(DAY, 10, 4 * 24), gone)
    folder = rerun(sound, tmp_path, network.with_fault("silent", network.nes[:3], hours(DAY + 2, 10, 15)))
    assert alarmed(folder, 13, DAY + 2) >= set(network.nes[:3])
    assert_no_flood(folder, sound, real=3)


def test_a_null_in_all_that_is_watched_excuses_the_rows_that_came_and_no_others(tmp_path):
    network = altered(healthy(), "dl_volume", hours(DAY, 10, 20), np.nan)
    folder = Folder.of_network(
        tmp_path, network.with_fault("silent", ["S0002-1"], hours(DAY, 12, 18)), watch=["dl_volume"]
    )
    folder.run(through="alarms")
    assert feed_incidents(folder) == [["feed_null", at(DAY, 10), at(DAY, 20)]]
    assert alarmed(folder, 16) == {"S0002-1"}


def test_rows_without_values_are_a_stop(network, sound, tmp_path):
    folder = sound.lend_model(Folder.of_network(tmp_path, network))
    rows = counter_rows(network, GRID.bins(range(DAY, DAY + 1))).to_pandas()
    rows.loc[pd.to_datetime(rows.time, utc=True).dt.hour.between(10, 14), list(network.counters)] = np.nan
    folder.write(f"{to_date(DAY)}.csv", rows.to_csv(index=False))
    folder.run(through="alarms")
    assert feed_incidents(folder) == [["feed_stopped", at(DAY, 10), at(DAY, 15)]]
    assert_no_flood(folder, sound)


def test_traffic_that_falls_to_a_hundredth_everywhere_is_an_outage(network, sound, tmp_path):
    for counter in ("dl_volume", "ul_volume"):
        network = altered(network, counter, hours(DAY, 10, 14), 0.01)
    folder = rerun(sound, tmp_path, network)
    assert feed_incidents(folder) == []
    assert alarmed(folder, 12) == set(network.nes)
    worst = folder.standing("incidents").sort_values("ne_count").iloc[-1]
    assert (worst.kind, worst.started_at) == ("fleet", at(DAY, 10))


@pytest.mark.parametrize(
    ("factors", "settings"),
    [
        ({"dl_volume": 0.01}, {}),
        ({"dl_volume": 0.001, "ul_volume": 0.001, "prb_util": 0.05}, {}),
        ({"dl_volume": 0.001}, {"watch": ["dl_volume", "availability"]}),
        ({"users": 0.01}, {"traffic": "users"}),
        ({"erab_drop": 8}, {"kpis": {"drop_rate": {"formula": "erab_drop / erab_succ", "bad": "high"}}}),
    ],
    ids=["no unit of a volume", "a relative moved", "no witness", "no unit of traffic", "failures"],
)
def test_a_step_that_the_evidence_does_not_settle_is_no_unit_nor_is_its_end(network, tmp_path, factors, settings):
    for counter, factor in factors.items():
        network = altered(network, counter, hours(DAY, 10, 40), factor)
    assert faults_in(tmp_path, network, **settings) == []


def test_the_sudden_end_of_a_slow_collapse_is_no_unit(network, tmp_path):
    assert faults_in(tmp_path, altered(network, "dl_volume", hours(DAY, 10, 20), np.geomspace(0.5, 0.001, 10))) == []


@pytest.mark.parametrize(("counter", "factor"), [("dl_volume", 1 / 8), ("dl_volume", 8), ("availability", 0.01)])
def test_a_small_factor_that_is_clean_is_a_unit(network, tmp_path, counter, factor):
    found = faults_in(tmp_path, altered(network, counter, hours(DAY, 10, 40), factor), traffic="dl_volume")
    assert found == [["feed_unit", counter, at(DAY, 10), at(DAY, 40)]]


def test_an_outage_does_not_end_a_changed_unit(network, tmp_path):
    network = altered(network, "dl_volume", hours(DAY, 10, 60), 1000)
    network = network.with_fault("traffic_drop", network.nes, hours(DAY, 32, 36))
    network = altered(network, "dl_volume", hours(DAY, 32, 36), 0.04)
    assert faults_in(tmp_path, network) == [["feed_unit", "dl_volume", at(DAY, 10), at(DAY, 60)]]


@pytest.mark.parametrize("nightly", [True, False])
def test_a_ratio_without_attempts_is_no_null(network, tmp_path, nightly):
    """`ho_succ` stands for a ratio that the vendor computed. Its attempts are known only in the outage."""
    for bins in [hours(day, 2, 4) for day in UNSEEN] if nightly else [hours(DAY, 10, 14)]:
        network = altered(altered(network, "ho_att", bins, 0), "ho_succ", bins, np.nan)
    assert faults_in(tmp_path, network, watch=["ho_succ", "users", "rrc_att", *["ho_att"] * (not nightly)]) == []


@needs_data("operators")
@pytest.mark.parametrize("name", ["zte-quiet", "zte-hourly", "huawei-2g", "huawei-3g"])
def test_real_exports_have_no_feed_faults(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path)
    (tmp_path / "kpiwatch.yaml").unlink()
    assert folder.cli("init", DATA / "operators" / name / "export.csv.gz") == 0
    folder.run(through="feed_faults")
    assert find_feed_incidents(folder.work(), Elements.load(folder.work())) == []


def deliver(folder, network, source, days, nes=slice(None)):
    """A file a day, in the folder `exports/<source>`."""
    for day in days:
        rows = counter_rows(network, GRID.bins(range(day, day + 1))).to_pandas()
        folder.write(f"{source}/{day}.csv", rows[rows["ne"].isin(network.nes[nes])].to_csv(index=False))


def with_sources(folder, *names):
    return folder.configure(source=[{"path": f"exports/{name}", "time": "time", "ne": "ne"} for name in names])


def stops(folder, now_s=None):
    """As a run would list them, without the scores that it needs for alarms."""
    folder.run(through="elements", now_s=now_s)
    work = folder.work(now_s)
    found = find_feed_incidents(work, Elements.load(work))
    hour = {None: None} | {at(DAY, hour).timestamp(): hour for hour in range(-24, 200)}
    return [(hour[stop.started_at], hour[stop.cleared_at], stop.ne_count, stop.summary) for stop in found]


def test_a_moved_source_keeps_its_dead_cell_and_shows_its_next_stop(network, sound, tmp_path):
    dead = network.nes[4]
    network = network.with_fault("silent", [dead], hours(DAY, 10, 4 * 24))
    network = network.with_fault("silent", network.nes, hours(DAY + 2, 10, 15))
    folder = with_sources(sound.lend_model(Folder.of_network(tmp_path, network, range(0))), "old")
    deliver(folder, network, "old", range(FIRST, DAY + 1))
    folder.run(through="alarms")
    (folder.path / "exports/old").rename(folder.path / "exports/new")
    deliver(folder, network, "new", range(DAY + 1, DAYS.stop))
    with_sources(folder, "new").run(through="alarms")
    assert feed_incidents(folder) == [["feed_stopped", at(DAY + 2, 10), at(DAY + 2, 15)]]
    (alarm,) = folder.standing().query("ne == @dead and state == 'active'").itertuples()
    assert (alarm.started_at, alarm.last_abnormal_at) == (at(DAY, 10), at(DAYS.stop, 0))


@pytest.fixture
def two_sources(tmp_path):
    """Of six NEs each. `b` delivers up to the end of DAY, and `a` goes on, but for five hours."""
    network = healthy()
    network = network.with_fault("silent", network.nes, hours(DAY, 58, 63))
    folder = with_sources(Folder(tmp_path), "a", "b")
    deliver(folder, network, "a", UNSEEN, slice(6))
    deliver(folder, network, "b", UNSEEN[:2], slice(6, None))
    folder.network = network
    return folder


A_STOPS = (58, 63, 6, "no readings from exports/a")


def test_one_stopped_source_does_not_hide_the_stop_of_another(two_sources):
    assert stops(two_sources) == [(24, None, 6, "no readings from exports/b"), A_STOPS]


def test_nothing_is_due_from_a_removed_source(two_sources):
    stops(two_sources)
    assert stops(with_sources(two_sources, "a")) == [A_STOPS]


@pytest.mark.parametrize("since", [["--from", str(to_date(DAY + 1))], []])
def test_retiring_the_last_nes_of_a_source_ends_its_stop(two_sources, since):
    stops(two_sources)
    assert two_sources.cli("label", "retire", *two_sources.network.nes[6:], *since) == 0
    assert stops(two_sources) == [(24, 96, 6, "no readings from exports/b")] * (not since) + [A_STOPS]


def test_a_source_that_moved_to_where_nothing_arrives_has_stopped(two_sources):
    stops(two_sources)
    assert stops(with_sources(two_sources, "a", "c")) == [(24, None, 6, "no readings from exports/c"), A_STOPS]


def test_each_half_of_a_split_source_stops_by_itself(two_sources):
    stops(two_sources)
    network = healthy()
    deliver(two_sources, network, "c", UNSEEN[2:], slice(6, 9))
    deliver(two_sources, network, "d", UNSEEN[2:4], slice(9, None))
    assert stops(with_sources(two_sources, "a", "c", "d")) == [A_STOPS, (72, None, 3, "no readings from exports/d")]


def test_removing_a_source_clears_its_alarms_and_faults(network, sound, tmp_path):
    network = altered(network, "dl_volume", hours(DAY, 10, 24), np.nan)
    network = network.with_fault("silent", network.nes[-1:], hours(DAY, 12, 24))
    folder = with_sources(sound.lend_model(Folder.of_network(tmp_path, network, range(0))), "a", "b")
    deliver(folder, network, "a", DAYS[4:], slice(30))
    deliver(folder, network, "b", range(DAYS[4], DAY + 1), slice(30, None))
    folder.run(through="alarms")
    active = folder.standing("incidents").query("state == 'active' and started_at <= @at(@DAY, 24)")
    assert {"feed_null", "feed_stopped", "ne"} <= set(active.kind)
    with_sources(folder, "a").run(through="alarms")
    assert not set(folder.standing("incidents").query("state == 'active'").incident_id) & set(active.incident_id)


def test_a_truncated_file_hides_neither_the_stop_after_it_nor_what_another_file_lacks(network, tmp_path):
    network = network.with_fault("silent", network.nes[-3:], hours(DAY, 0, 24))
    folder = with_sources(Folder(tmp_path), "a")
    for region, nes in ("north", slice(30)), ("south", slice(30, None)):
        deliver(folder, network, f"a/{region}", [DAY - 1, DAY, DAY + 3], nes)
    path = folder.path / f"exports/a/north/{DAY}.csv"
    path.write_text(pd.read_csv(path).sort_values(["ne", "time"])[: 20 * 24].to_csv(index=False)[:-30])
    folder.run(through="feed_faults")
    (lost,) = folder.table("feed_faults").nes
    assert set(network.nes[20:30]) <= set(lost) <= set(network.nes[19:30])
    assert [stop[:2] for stop in stops(folder)] == [(0, 24), (24, 72)]


def test_300_of_5000_vanishing_get_alarms_unless_they_arrive_within_grace(tmp_path):
    grid, days = Grid(3600), range(FIRST, FIRST + 4)
    network = simulate(grid, days, 1667, 0)
    struck, last = network.nes[-300:], hours(days[-1], 22, 24)
    for row in network.inventory[-300:]:
        row["region"] = "coast"
    folder = Folder.of_network(
        tmp_path / "late",
        network.with_fault("silent", struck, last),
        train={},
        watch=["users"],
        alarms={"multiple": 1e9},
    )
    folder.configure(source=folder.domain["source"] | {"grace": "3h"})
    end_s = at(days[-1], 24).timestamp()
    folder.run(now_s=end_s + 600)
    assert folder.standing().empty

    never = folder.copy(tmp_path / "never")
    never.run(now_s=end_s + 3 * 3600)
    assert set(never.standing()["ne"]) == set(struck)
    assert never.standing("incidents")[["kind", "parent", "ne_count"]].to_numpy().tolist() == [["parent", "coast", 300]]

    folder.write("late.csv", counter_rows(network, last).to_pandas().to_csv(index=False))
    folder.run(now_s=end_s + 3 * 3600)
    assert folder.table("alarms").empty
