"""A broken feed gives one incident and no alarms. A broken network gives alarms and no feed incident."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ml.grid import Grid
from ml.simulation import simulate
from pipelines.days import to_date
from pipelines.simulated import counter_rows, write_exports
from tests.support import DAYS, FIRST, GRID, UNSEEN, Folder, at, healthy, hours

DAY = UNSEEN[1]


@pytest.fixture(scope="module")
def network():
    return healthy(sites=20)


@pytest.fixture(scope="module")
def sound(network, tmp_path_factory):
    folder = Folder.of_network(tmp_path_factory.mktemp("sound"), network)
    folder.run()
    return folder


def altered(network, counter, bins, factor):
    values = network.values.copy()
    values[:, bins.start - network.bins.start : bins.stop - network.bins.start, network.counters.index(counter)] *= (
        factor
    )
    return replace(network, values=values)


def rerun(sound, tmp_path, network):
    folder = sound.lend_model(Folder.of_network(tmp_path, network))
    folder.run()
    return folder


def feed_incidents(folder):
    rows = folder.standing("incidents")
    return rows[rows.kind.str.startswith("feed")][["kind", "started_at", "cleared_at"]].to_numpy().tolist()


def assert_no_flood(folder, sound):
    assert len(folder.standing()) <= len(sound.standing()) + 5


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
        folder.run()
    assert feed_incidents(folder) == [["feed_unit", at(DAY, 10), pd.NaT]]
    change = {"from": at(DAY, 10).isoformat(), "scale": {"dl_volume": 0.001}}
    folder.configure(source=folder.domain["source"] | {"changes": [change]}).run()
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
    folder.run()
    assert feed_incidents(folder) == [["feed_truncated", at(DAY, 11 * (order[0] == "time")), at(DAY, 24)]]
    assert_no_flood(folder, sound)

    folder.write(f"{to_date(DAY)}.csv", rows.to_csv(index=False))
    folder.run()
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
