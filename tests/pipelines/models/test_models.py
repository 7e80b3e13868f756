from dataclasses import replace

import numpy as np
import pytest
import torch

from ml.detectors.c_mtad_gat.network import CMtadGat
from pipelines.config.days import to_date
from pipelines.config.errors import KpiwatchError, NotYetError
from pipelines.simulated import write_exports, write_inventory
from pipelines.training.train import train_model
from pipelines.training.windows import build_windows
from tests.support import DAYS, UNSEEN, Folder, healthy


def test_a_version_is_safetensors_and_json(finished):
    assert {path.suffix for path in (finished.path / "lake/main/models/1").iterdir()} == {
        ".json",
        ".safetensors",
        ".png",
    }


def test_the_sample_covers_every_ne_with_its_context(finished):
    windows = finished.table("windows")
    assert windows["ne"].nunique() == 12
    assert all(dict(context)["site"] == ne[:5] for ne, context in zip(windows["ne"], windows.context, strict=True))
    days = windows.groupby("split").day
    assert days.max()["train"] < days.min()["validation"] <= days.max()["validation"] < to_date(UNSEEN[0])


def test_constant_null_and_huge_counters_train(tmp_path):
    network = healthy(2)
    values = network.values.copy()
    values[..., 0], values[..., 1] = 7, np.nan
    values[..., 2] *= 1e10
    values[0, 30::50, 3] = 1e12
    folder = Folder.of_network(tmp_path, replace(network, values=values))
    folder.run(through="notes")
    scores = folder.table("scores")
    assert np.isfinite(scores.score).all()
    assert not any(network.counters[1] in kpis for kpis in scores.kpis)


def test_a_loss_that_is_not_finite_stores_no_model(tmp_path, monkeypatch):
    build = CMtadGat.__init__

    def poisoned(detector, *arguments):
        build(detector, *arguments)
        for weight in detector.parameters():
            torch.nn.init.constant_(weight, float("inf"))

    monkeypatch.setattr(CMtadGat, "__init__", poisoned)
    with pytest.raises(KpiwatchError, match="No model was stored"):
        Folder.of_network(tmp_path, healthy(1)).run(through="notes")
    assert not list(tmp_path.glob("lake/main/model*"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_insists(tmp_path):
    with pytest.raises(KpiwatchError, match="finds no GPU"):
        Folder.of_network(tmp_path, healthy(1), model={"device": "cuda"}).run(through="notes")


def test_too_few_days_keep_the_counters(tmp_path):
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:2])
    with pytest.raises(NotYetError, match="needs 3 days"):
        folder.run(through="notes")
    assert len(folder.table("counters")) == 3 * 48


def test_nes_and_categories_that_the_model_never_saw_are_scored(finished, tmp_path, caplog):
    folder, grown = finished.copy(tmp_path / "copy"), healthy(6)
    write_exports(grown, folder.path / "exports/grown", DAYS[-1:])
    listed = [row | {"cell_type": "stadium"} for row in grown.inventory[:15]]
    write_inventory(replace(grown, nes=grown.nes[:15], inventory=listed), folder.path / "cells.csv")
    assert folder.run(through="notes")["context"].facts["nes_not_in_inventory"] == 3
    assert "S0006-1" in caplog.text
    new = folder.table("scores").query("ne >= 'S0005'")
    assert len(new) == 6 * 24
    assert np.isfinite(new.score).all()


def test_an_inventory_edit_rescores_no_history(finished, faulty, tmp_path):
    folder = finished.lend_model(Folder.of_network(tmp_path, faulty, DAYS[:-1]))
    folder.run(through="notes")
    edited = [row | {"cell_type": "rural" if row["cell_type"] != "rural" else "business"} for row in faulty.inventory]
    write_inventory(replace(faulty, inventory=edited), folder.path / "cells.csv")
    write_exports(faulty, folder.path / "exports", DAYS[-1:])
    assert folder.run(through="notes")["scores"].rows == 12 * 24
    ours, theirs = folder.table("scores"), finished.table("scores")
    same = np.isclose(ours.score, theirs.score, rtol=1e-5)
    assert same[ours.day < to_date(DAYS[-1])].all()
    assert not same.all()


def test_a_new_version_serves_later_days_only(finished, faulty, tmp_path):
    folder = finished.lend_model(Folder.of_network(tmp_path, faulty, DAYS[:-1], train={}))
    folder.run(through="notes")
    build_windows(folder.work(), retrain=True)
    train_model(folder.work(), retrain=True)
    write_exports(faulty, folder.path / "exports", DAYS[-1:])
    assert folder.run(through="notes")["scores"].rows == 12 * 24
    scores = folder.table("scores")
    assert (scores.model_version == 1 + (scores.day == to_date(DAYS[-1]))).all()


def test_a_damaged_model_file_is_named(finished, faulty, tmp_path):
    folder = finished.lend_model(Folder.of_network(tmp_path, faulty))
    (folder.path / "lake/main/models/1/scaler.safetensors").write_bytes(b"")
    with pytest.raises(KpiwatchError, match=r"scaler\.safetensors is not the file that was stored"):
        folder.run(through="notes")
