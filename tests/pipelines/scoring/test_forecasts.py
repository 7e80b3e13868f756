import numpy as np

from tests.support import DAYS, UNSEEN, Folder, at, healthy, hours


def test_each_bin_has_one_forecast_and_the_newest_reach_past_the_data(finished):
    forecasts = finished.table("forecasts")
    assert not forecasts.duplicated(["ne", "time"]).any()
    assert (forecasts.issued_at.max(), forecasts.time.max()) == (at(DAYS.stop, 0), at(DAYS.stop, 5))
    assert any("/" in kpi for kpi in finished.table("model_versions").kpis[0])
    assert set(forecasts.kpi) <= set(finished.table("counters")), "a found ratio speaks through its successes"
    rows = forecasts.merge(finished.table("counters")).query("time >= @at(@UNSEEN[3], 0)")
    assert ((rows.low_users <= rows.forecast_users) & (rows.forecast_users <= rows.high_users)).all()
    assert np.median(np.abs(rows.forecast_users / rows.users - 1)) < 0.2


def test_a_slow_degradation_is_warned_of_before_it_alarms(tmp_path):
    network = healthy(8)
    struck = network.nes[::4]
    network = network.with_fault("slow_degradation", struck, hours(UNSEEN[1], 0, 96), strength=0.2)
    kpis = {"drop_rate": {"formula": "erab_drop / erab_succ", "bad": "high"}}
    folder = Folder.of_network(tmp_path, network, model={"steps": 400}, detectors=["usad"], kpis=kpis)
    folder.run()
    warnings = folder.table("warnings").query("time > @at(@UNSEEN[0], 0)")
    true = warnings[warnings["ne"].isin(struck)].groupby("ne").first()
    raised = (
        folder.standing().query("started_at > @at(@UNSEEN[1], 0) and peak_score > 10").groupby("ne").raised_at.min()
    )
    assert (true.time < raised.reindex(true.index).fillna(at(DAYS.stop, 0))).sum() >= 2
    assert "drop_rate" in set(true.kpi)
    assert (true.expected_at >= true.time).all()
    assert len(warnings) - len(true) <= 2 * len(UNSEEN)


def test_without_usad_there_is_no_forecast(tmp_path):
    folder = Folder.of_network(tmp_path, healthy(1), detectors=["c_mtad_gat"])
    assert folder.cli("run") == 0
    assert not (tmp_path / "lake/main/forecasts").exists()
    assert {name for name in folder.table("scores") if name.startswith("score_")} == {
        "score_c_mtad_gat",
        "score_seasonal",
        "score_relations",
        "score_quality",
    }
