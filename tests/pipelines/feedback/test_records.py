"""Another engine edits the tables of record: the edit stands, and nothing else is lost."""

from dataclasses import replace

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

from ml.training import validation as judging
from pipelines.config.days import to_date
from pipelines.feedback.verdicts import read_verdicts
from pipelines.models.choices import choose_version, pinned_version
from pipelines.simulated import write_exports, write_inventory
from pipelines.training.train import train_model
from pipelines.training.windows import build_windows
from tests.support import DAYS, UNSEEN, Folder, at
from tests.test_stored_lake import ARCHIVES, unpacked

OF_RECORD = ("verdicts", "model_choices", "model_versions", "challenges", "feature_library", "thresholds")


def retrain(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(judging, "_TOLERANCE", 1)
        build_windows(folder.work(), retrain=True)
        train_model(folder.work(), retrain=True)


def rows(folder, name):
    table = folder.table(name)
    return table.loc[table.astype(str).sort_values(list(table)).index].reset_index(drop=True)


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A lake of format 1 that has gained a second model, which serves its last days, and two choices."""
    folder = unpacked(ARCHIVES[0], tmp_path_factory.mktemp("used"))
    retrain(folder.configure(model={"steps": 4}))
    choose_version(folder.work(), "pin", 2, DAYS[8])
    choose_version(folder.work(), "unpin")
    assert folder.cli("label", "missed", "S0001-2", "--from", at(DAYS[3], 1), "--to", at(DAYS[3], 3)) == 0
    folder.run(through="alarms")
    return folder


@pytest.fixture
def folder(used, tmp_path):
    return used.copy(tmp_path / "copy")


def test_rewritten_files_change_nothing(folder):
    before = {name: rows(folder, name) for name in OF_RECORD}
    for name in OF_RECORD:
        uri = folder.delta(name).table_uri
        write_deltalake(
            uri, DeltaTable(uri).to_pyarrow_table(engine="datafusion").replace_schema_metadata(), mode="overwrite"
        )
        folder.delta(name).optimize.compact()
        folder.delta(name).vacuum(0, dry_run=False, enforce_retention_duration=False)
        folder.delta(name).create_checkpoint()
    outcomes = folder.configure(train={}).run(through="alarms")
    assert [name for name in ("feature_library", "model", "thresholds", "scores") if outcomes[name].rows] == []
    for name in OF_RECORD:
        pd.testing.assert_frame_equal(rows(folder, name), before[name], obj=name)


def test_updates_and_deletions_stand(folder):
    folder.delta("feature_library").delete("rank = 3")
    folder.delta("thresholds").update({"raise_at": "77.0"}, predicate="model_version = 2")
    folder.delta("challenges").delete()
    folder.delta("verdicts").update({"note": "'checked'"})
    before = {name: rows(folder, name) for name in OF_RECORD}
    folder.run(through="alarms")
    for name in OF_RECORD:
        pd.testing.assert_frame_equal(rows(folder, name), before[name], obj=name)
    assert folder.table("drift").raise_at.max() >= 77


def test_what_a_run_needs_is_made_anew_under_a_new_number(folder):
    folder.delta("thresholds").delete("model_version = 2")
    folder.delta("feature_library").delete("context_group = 'all'")
    folder.run(through="alarms")
    assert sorted(folder.table("thresholds").thresholds_version) == [1, 3]
    assert "all" in set(folder.table("feature_library").context_group)


@pytest.mark.parametrize("deleted", [1, 3])
def test_a_verdict_never_gets_the_number_of_a_deleted_one(folder, deleted):
    assert folder.cli("label", "undo", 2) == 0
    folder.delta("verdicts").delete(f"verdict_id = {deleted} or verdict_id = 2")
    assert folder.cli("label", "retire", "S0001-3") == 0
    assert folder.table("verdicts").query("kind == 'retire'").verdict_id.item() == 4
    assert [verdict.ne for verdict in read_verdicts(folder.work(), "retire")] == ["S0001-3"]


def test_a_choice_follows_those_before_it_after_a_deletion(folder):
    folder.delta("model_choices").delete("choice_id = 1")
    choose_version(folder.work(), "pin", 1)
    assert sorted(folder.table("model_choices").choice_id) == [2, 3]
    assert pinned_version(folder.work()) == 1


@pytest.mark.parametrize(("deleted", "serving"), [("= 2", 1), ("= 1", 2), ("> 0", 3)])
def test_a_deleted_model_leaves_its_days_to_another_and_its_number_to_none(folder, deleted, serving):
    choose_version(folder.work(), "pin", 1)
    folder.delta("model_versions").delete(f"model_version {deleted}")
    folder.run(through="alarms")
    assert set(folder.table("scores").model_version) == {serving}
    assert pinned_version(folder.work()) == (1 if serving == 1 else None)
    assert folder.cli("models", "unpin") == 0
    retrain(folder)
    assert sorted(folder.table("model_versions").model_version) == [serving, max(serving + 1, 3)]


def test_a_verdict_on_a_site_covers_the_cells_that_it_had_then(finished, faulty, tmp_path):
    def covered(kind):
        return {(verdict.ne, verdict.start_s) for verdict in read_verdicts(folder.work(), kind)}

    folder = finished.lend_model(Folder.of_network(tmp_path, faulty, DAYS[:-1]))
    folder.run(through="context")
    past, last = at(UNSEEN[1], 20), at(DAYS[-1], 0)
    assert folder.cli("label", "maintenance", "S0001", "--from", past, "--to", at(UNSEEN[2], 4)) == 0
    assert folder.cli("label", "missed", "S0002", "--from", past, "--to", at(DAYS[-1], 4)) == 0
    assert folder.cli("label", "retire", "S0004", "--from", last) == 0
    folder.run(through="scores")
    before = {kind: covered(kind) for kind in ("maintenance", "missed", "retire")}

    # The first cell moves, and the retired site's cells leave the inventory.
    moved = [faulty.inventory[0] | {"site": "S0002"}, *faulty.inventory[1:9]]
    write_inventory(replace(faulty, nes=faulty.nes[:9], inventory=moved), folder.path / "cells.csv")
    write_exports(faulty, folder.path / "exports", DAYS[-1:])
    assert set(map(to_date, folder.run(through="scores")["scores"].computed)) == {last.date()}
    assert covered("maintenance") == before["maintenance"] == {(ne, past.timestamp()) for ne in faulty.nes[:3]}
    assert covered("missed") == before["missed"] | {(faulty.nes[0], last.timestamp())}
    assert covered("retire") == before["retire"] == {(ne, last.timestamp()) for ne in faulty.nes[9:]}
