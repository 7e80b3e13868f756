from dataclasses import replace

import dagster as dg
import numpy as np

from assets.definitions import build_definitions
from ml.training import validation as judging
from pipelines.config.days import to_date
from pipelines.simulated import write_exports
from pipelines.training.retraining import retraining_due, unstable_nes
from pipelines.training.train import train_model
from pipelines.training.windows import build_windows
from tests.support import DAYS, UNSEEN, Folder, at, healthy


def with_new_regime(network, day):
    """From that day nine cells' counters no longer move together, some more so than others."""
    values, first = network.values.copy(), (day - DAYS[0]) * 24
    noise = np.linspace(0.15, 0.4, 9)[:, None, None]
    # Successes stay with their attempts: a failing ratio would be a fault, and never a regime.
    factors = np.random.default_rng(0).lognormal(0, noise, (9, values.shape[1] - first, 7))
    values[:9, first:, :-1] *= factors[..., [0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 6]]
    return replace(network, values=values)


def test_a_new_regime_lowers_confidence_triggers_retraining_and_confidence_recovers(tmp_path):
    network, settings = with_new_regime(healthy(6), UNSEEN[0]), {"model": {"steps": 300}, "detectors": ["faro"]}
    folder = Folder.of_network(tmp_path, network, DAYS[:11], train={}, **settings)
    folder.run()
    assert retraining_due(folder.work()) is None

    write_exports(network, folder.path / "exports", UNSEEN[:2])
    folder.run()
    unstable = sorted(unstable_nes(folder.work()))
    triggering = folder.table("normals").query("unstable and time == time.max()")
    assert set(unstable) <= set(network.nes[:9])
    definitions = build_definitions(folder.work().config)
    with dg.build_sensor_context(definitions=definitions, resources=definitions.resources) as tick:
        (request,) = definitions.resolve_sensor_def("main_retraining").evaluate_tick(tick).run_requests
    assert unstable[0] in request.tags["kpiwatch/reason"]

    assert folder.cli("run") == 0
    (challenge,) = folder.table("challenges").itertuples()
    assert challenge.challenger == 2
    assert challenge.challenger_auc_pr > challenge.champion_auc_pr - 0.02
    assert retraining_due(folder.work()) is None, "at most daily"

    write_exports(network, folder.path / "exports", UNSEEN[2:])
    folder.run()
    days = folder.table("normals").query("ne in @unstable").groupby("day")
    confidence, still_unstable = days.confidence.median(), days.unstable.any()
    assert triggering.confidence.median() < 0.5 < 0.7 < confidence[to_date(UNSEEN[0])]
    assert confidence[to_date(UNSEEN[2])] > triggering.confidence.median() + 0.2, "the new model alone helps"
    assert confidence[to_date(DAYS.stop)] > 0.7
    assert not still_unstable[to_date(DAYS.stop)]


def test_a_worse_model_is_recorded_and_not_stored(finished, tmp_path, monkeypatch):
    folder = finished.copy(tmp_path / "copy")
    monkeypatch.setattr(judging, "_TOLERANCE", -1)
    build_windows(folder.work(), retrain=True)
    train_model(folder.work(), retrain=True)
    assert list(folder.table("model_versions").model_version) == [1]
    assert folder.table("challenges").verdict[0].startswith("turned down")


def test_a_model_keeps_its_columns_when_the_features_are_chosen_again(finished, tmp_path):
    folder = finished.copy(tmp_path / "copy").configure(features=["skewness_users"])
    folder.run()
    assert set(folder.table("features")) == {*finished.table("features"), "skewness_users"}
    np.testing.assert_allclose(folder.table("scores").score, finished.table("scores").score, rtol=1e-4)


def test_an_alarm_says_which_kind_of_outage_it_resembles(finished):
    dead = finished.standing().set_index(["ne", "started_at"]).loc["S0001-1", at(UNSEEN[1], 21)]
    assert dead.resembles in set(finished.table("outage_kinds").description)


def test_drift_triggers_retraining_and_a_flagged_day_is_left_out(tmp_path):
    network = healthy()
    values = network.values.copy()
    values[:, -48:, :-1] *= np.random.default_rng(0).lognormal(0, 0.25, (12, 48, 11))
    values[:6, 5 * 24 : 6 * 24] = np.nan
    folder = Folder.of_network(tmp_path, replace(network, values=values), DAYS[:11], train={}, detectors=["usad"])
    folder.run()
    assert set(folder.table("windows").day) == set(map(to_date, DAYS[:11])) - {to_date(DAYS[5])}
    write_exports(replace(network, values=values), tmp_path / "exports", DAYS[11:15])
    folder.run()
    assert retraining_due(folder.work()) is None
    write_exports(replace(network, values=values), tmp_path / "exports", DAYS[15:])
    folder.run()
    assert "drifted" in retraining_due(folder.work()).reason
