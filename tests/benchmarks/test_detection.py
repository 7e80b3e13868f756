from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.detection import blamed_rightly, cleared_in_time, geometric_means, main, ratio_column, report
from benchmarks.telco import load_telco
from ml.settings import DETECTOR_NAMES
from pipelines.feedback.labels import Label
from pipelines.lake.records import Alarm


def alarm(start_s, end_s, *kpis, ne="a", active=False):
    times = {"started_at": start_s, "last_abnormal_at": end_s, "cleared_at": None if active else end_s}
    return Alarm(**dict.fromkeys(Alarm.TABLE.schema.names) | {"ne": ne, "kpis": list(kpis), **times})


def test_only_the_first_kpi_of_the_earliest_overlapping_alarm_counts():
    alarms = [alarm(0, 10, "x"), alarm(10, 20, "x", ne="b"), alarm(11, 13, "y", "x"), alarm(15, 40, "x"), alarm(50, 60)]
    events = [Label("a", start_s, start_s + 10, ("x",)) for start_s in (10, 30, 50, 70)]
    assert blamed_rightly(alarms, [*events, Label("a", 0, 5)]) == [False, True, False]


def test_an_outage_is_cleared_in_time_only_by_an_alarm_that_ends_near_its_end():
    alarms = [alarm(0, 10), alarm(20, 55), alarm(100, 110), alarm(200, 290), alarm(400, 450, active=True)]
    events = [Label("a", start_s, start_s + 50) for start_s in range(0, 500, 100)]
    assert cleared_in_time(alarms, events, "cleared_at", 5) == [True, False, False, False, False]


def test_the_best_peer_is_the_higher_of_the_measured_and_the_published():
    def ratios(name, auc_pr, f1):
        judged = SimpleNamespace(auc_pr={"score": auc_pr}, alarms=SimpleNamespace(f1=f1))
        return ratio_column(name, judged, {"poor": {"auc_pr": 0.1, "f1": 0.8}, "poorer": {"auc_pr": 0.0, "f1": 0.1}})

    ours = {"services": (4 * 0.39, 0.8), "roaming": (0.706, 0.21), "roaming-labelled": (0.706, 0.84), "telco": (1, 1)}
    assert list(geometric_means({name: ratios(name, *figures) for name, figures in ours.items()})) == [
        "Geometric mean over services, roaming: AUC-PR 2.000, F1 0.500.",
        "Geometric mean over services, roaming-labelled: AUC-PR 2.000, F1 1.000.",
    ]


@pytest.fixture
def download(tmp_path):
    """Ten days shaped like TELCO. On the ninth, TS2 fails from 10:00 to 12:00 and TS11 from 11:00 to 13:00."""
    time = pd.date_range("2021-01-01", periods=10 * 288, freq="5min", name="time")
    noise = np.random.default_rng(0).normal(0, 0.05, (len(time), 12))
    data = pd.DataFrame(
        noise + np.sin(np.arange(len(time))[:, None] * np.pi / 144), time, [f"TS{n + 1}" for n in range(12)]
    )
    labels = pd.DataFrame(0, time, data.columns)
    labels.loc["2021-01-09 10:00":"2021-01-09 11:55", "TS2"] = 1
    labels.loc["2021-01-09 11:00":"2021-01-09 12:55", "TS11"] = 1
    for kind, rows in {"data": data - 5 * labels, "labels": labels.tz_localize("UTC")}.items():
        (folder := tmp_path / "download" / f"TELCO_{kind}").mkdir(parents=True)
        for part, (first, stop) in {"train": (0, 6), "val": (6, 8), "test": (8, 10)}.items():
            rows[first * 288 : stop * 288].to_csv(folder / f"TELCO_{kind}_{part}.csv")
    return tmp_path / "download"


def test_telco_labels_become_events_of_the_ne_and_of_each_series(download, tmp_path):
    def event(start_h, end_h, *kpis):
        midnight_s = pd.Timestamp("2021-01-09").timestamp()
        return Label("telco", midnight_s + 3600 * start_h, midnight_s + 3600 * end_h, kpis)

    data = load_telco(download, tmp_path / "telco")
    assert str(data.domain["train"]["until"]) == "2021-01-09"
    assert data.events == [event(10, 13, "TS2", "TS11")]
    assert data.kpi_events == [event(10, 12, "TS2"), event(11, 13, "TS11")]


def test_a_missing_telco_file_is_named(download, capsys):
    (download / "TELCO_data/TELCO_data_val.csv").unlink()
    with pytest.raises(SystemExit):
        main(["--telco", str(download)])
    assert "no TELCO_data_val.csv" in capsys.readouterr().err


def test_the_report_on_telco_has_every_table(download, tmp_path):
    data = load_telco(download, tmp_path / "telco")
    page = "\n".join(report(tmp_path, [replace(data, domain=data.domain | {"model": {"steps": 3}})], ablations=True))
    cells = dict(line[2:-2].split(" | ") for line in page.splitlines() if line.startswith("|"))
    assert float(cells["`score`"]) > 0.5
    assert cells["events detected"] == "1 of 1"
    assert cells["an affected KPI named first"] == "100% of 1"
    assert float(cells["pointwise Micro: kpiwatch"].split(" / ")[1]) > 0.5
    rows = [f"without {name}" for name in (*DETECTOR_NAMES, "context")]
    assert {*rows, "1-NN", "affiliation Macro: random", "F1: ours over the higher"} <= cells.keys()
