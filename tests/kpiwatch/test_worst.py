import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.support import Folder

KPIS = {
    "avail": {"role": "availability"},
    "drop_rate": {"role": "retainability", "bad": "high"},
    "setup_sr": {"role": "accessibility", "attempts": "att"},
    "ho_sr": {"role": "mobility"},
    "noise": {"bad": "high"},
}
SPECIAL = ["dead", "stuck", "drops", "naps", "tiny", "five", "=fails", "mended", "gone", "serviced", "alien"]
TIMES = pd.date_range("2025-03-03", periods=14 * 24, freq="h")
WEEK = TIMES >= "2025-03-10"


def cell(name, rng):
    att = rng.poisson(1000, len(TIMES))
    rows = pd.DataFrame({"time": TIMES, "ne": name, "avail": 100.0, "att": att, "volume": att / 100})
    rows["setup_sr"] = 100 * (1 - rng.binomial(att, 0.002) / att)
    rows["drop_rate"] = 100 * rng.binomial(att, 0.001) / att
    rows["ho_sr"], rows["noise"] = 100.0, rng.normal(-110, 1, len(TIMES))
    out = {
        "dead": TIMES.hour >= 0,
        "naps": (TIMES.hour >= 1) & (TIMES.hour < 5),
        "five": TIMES.hour == 17,
        "mended": TIMES.day == 5,
        "serviced": TIMES.day == 12,
    }
    if name in out:
        rows.loc[out[name], ["avail", "att", "volume", "setup_sr", "drop_rate", "ho_sr"]] = 0
    elif name == "stuck":
        rows[["att", "volume", "setup_sr", "drop_rate", "ho_sr"]] = 0
    elif name == "drops":
        rows["drop_rate"] = 15.0
    elif name == "tiny":
        rows["att"], rows["volume"], rows["setup_sr"], rows["ho_sr"], rows["noise"] = 2, 0.02, 50.0, 90.909, -90.0
    elif name == "=fails":
        rows.loc[WEEK, "setup_sr"] = 95.0
    elif name == "alien":
        rows[["avail", "att", "volume", "setup_sr", "drop_rate", "ho_sr"]] = np.nan
    return rows[TIMES.day < 14] if name == "gone" else rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), Folder(tmp_path_factory.mktemp("worst"), kpis=KPIS, traffic="volume")
    rows = pd.concat(cell(name, rng) for name in [*SPECIAL, *(f"fine{number}" for number in range(12))])
    folder.write("all.csv", rows[rows.time != "2025-03-11 12:00"].to_csv(index=False))
    folder.run(through="feed_faults")
    assert folder.cli("label", "maintenance", "serviced", "--from", "2025-03-12", "--to", "2025-03-13") == 0
    return folder


def listed(folder, capsys, *arguments):
    capsys.readouterr()
    assert folder.cli("worst", "--format", "json", *arguments) == 0
    return pd.DataFrame(json.loads(capsys.readouterr().out)).set_index("ne")


def test_what_has_always_been_bad_heads_the_list(folder, capsys):
    rows, hours = listed(folder, capsys), 7 * 24 - 1
    assert set(rows.index[:2]) == {"dead", "stuck"}
    assert list(rows.index[2:6]) == ["drops", "gone", "=fails", "five"]
    assert rows.kpi[["dead", "stuck", "drops", "=fails"]].tolist() == ["avail", "volume", "drop_rate", "setup_sr"]
    assert rows.downtime_min[["dead", "stuck", "gone", "five"]].tolist() == [60 * hours, 0, 3 * 1440, 7 * 60]
    assert rows.lost_traffic[["dead", "stuck", "five"]].tolist() == pytest.approx([10 * hours] * 2 + [70], rel=0.03)
    assert rows.failed_attempts["=fails"] == pytest.approx(0.048 * 1000 * hours, rel=0.02)
    assert rows.failed_attempts["drops"] == pytest.approx(0.149 * 1000 * hours, rel=0.1), "its attempts are estimated"
    assert rows.loc["drops", ["value", "fleet_value"]].tolist() == pytest.approx([15, 0.1], rel=0.1)
    assert rows.trend[["dead", "=fails", "mended"]].tolist() == ["steady", "worse", "better"]


def test_sleep_maintenance_a_stopped_feed_and_a_handful_of_failures_are_no_harm(folder, capsys):
    rows = listed(folder, capsys)
    harmless = rows.drop(["dead", "stuck", "gone", "drops", "=fails", "five"])
    assert {"naps", "serviced", "tiny", "fine0"} <= set(harmless.index)
    assert harmless.harm.max() < 0.5
    assert not harmless.downtime_min.any()


def test_shards_change_nothing_and_a_retired_ne_is_left_out(folder, capsys, tmp_path):
    rows, copy = listed(folder, capsys), folder.copy(tmp_path / "copy").configure({"shard_nes": 2})
    pd.testing.assert_frame_equal(listed(copy, capsys), rows)
    assert copy.cli("label", "retire", "dead") == 0
    assert set(rows.index) - set(listed(copy, capsys).index) == {"dead"}


@pytest.mark.parametrize(("kpi", "first"), [("setup_sr", "=fails"), ("avail", "dead"), ("noise", "tiny")])
def test_one_kpi_ranks_by_failures_or_else_by_its_mean(folder, capsys, kpi, first):
    rows = listed(folder, capsys, "--by", kpi)
    assert (rows.index[0], set(rows.kpi)) == (first, {kpi})


def test_the_days_end_with_the_newest_counters(folder, capsys):
    assert listed(folder, capsys, "--days", 2).downtime_min["five"] == 120
    rows = listed(folder, capsys, "--days", 1000)
    assert rows.downtime_min["mended"] == 1440
    assert rows.trend.isna().all()


def test_a_daily_export_tells_steady_sleep_from_an_outage(tmp_path, capsys):
    up = {"naps": [75] * 7, "flaps": [75, 100, 60, 90, 100, 40, 85], "up": [100] * 7}
    lines = [f"2025-03-0{day + 1},{ne},{value}" for ne, values in up.items() for day, value in enumerate(values)]
    folder = Folder(tmp_path, period="1d", kpis={"avail": {"role": "availability"}})
    folder.write("all.csv", "\n".join(["time,ne,avail", *lines]))
    folder.run(through="counters")
    assert listed(folder, capsys).harm.to_dict() == {"flaps": 36, "naps": 0, "up": 0}


def test_the_table_is_short_and_the_csv_is_whole_and_inert(folder, capsys):
    assert folder.cli("worst") == 0
    assert "(silent)" in next(line for line in capsys.readouterr().out.splitlines() if line.startswith("gone"))
    assert folder.cli("worst", "--format", "csv") == 0
    nes = [row["ne"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert "'=fails" in nes
    assert (len(nes), "alien" in nes) == (22, False), "it has none of the KPIs to be judged by"


def test_what_cannot_be_ranked_is_said(folder, capsys, tmp_path):
    assert folder.cli("worst", "--by", "nois") == 2
    assert "Did you mean 'noise'" in capsys.readouterr().err
    assert folder.cli("worst", "--days", 0) == 2
    assert Folder(tmp_path / "empty").cli("worst") == 1
    assert "no counters" in capsys.readouterr().err
    plain = folder.copy(tmp_path / "copy").configure(kpis={})
    assert plain.cli("worst") == 1
    assert "name a KPI with --by" in capsys.readouterr().err
    assert listed(plain, capsys, "--by", "noise").index[0] == "tiny"


def test_without_roles_the_time_in_alarm_ranks(finished, capsys):
    rows, alarms = listed(finished, capsys, "--days", 30), finished.standing()
    minutes = (alarms.last_abnormal_at - alarms.started_at).dt.total_seconds().groupby(alarms["ne"]).sum() / 60
    assert rows.alarmed_min[rows.alarmed_min > 0].to_dict() == minutes.to_dict()
    assert rows.alarmed_min.is_monotonic_decreasing
