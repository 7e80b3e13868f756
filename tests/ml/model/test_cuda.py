"""A GPU trains and scores the model that a CPU does, beyond rounding. `make gpu` runs these."""

import numpy as np
import pytest
import torch

from ml.model.model import Model
from ml.training import loop as training
from tests.ml.fleets import fleet, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


@pytest.fixture(scope="module")
def trained():
    """Few steps, since training amplifies rounding. They span two epochs, and most are replayed."""
    return {device: train(*fleet(0), steps=40, device=device) for device in ("cpu", "cuda")}


def losses(model):
    curves = (run.curve for run in model.summary.networks.values())
    return [[point.train_loss, point.validation_loss] for curve in curves for point in curve]


def test_the_same_settings_give_the_same_model_on_either_device(trained, series):
    cpu, gpu = trained.values()
    assert gpu.summary.device == "cuda"
    assert gpu.settings.model_dump(exclude={"device"}) == cpu.settings.model_dump(exclude={"device"})
    assert (gpu.summary.parameters, gpu.summary.steps) == (cpu.summary.parameters, cpu.summary.steps)
    np.testing.assert_allclose(losses(gpu), losses(cpu), rtol=1e-2)
    np.testing.assert_allclose(gpu.score(series).score, cpu.score(series).score, rtol=1e-2)


def test_replayed_steps_are_the_plain_ones(trained, monkeypatch):
    monkeypatch.setattr(training, "ReplayedStep", lambda step: step)
    plain = train(*fleet(0), steps=40, device="cuda")
    np.testing.assert_allclose(losses(trained["cuda"]), losses(plain), rtol=1e-2)


def test_a_model_trained_on_a_gpu_scores_on_the_cpu_unless_asked(trained, series):
    loaded = Model.from_files(trained["cuda"].to_files())
    assert loaded.device.type == "cpu"
    np.testing.assert_array_equal(loaded.score(series).score, trained["cuda"].score(series).score)


def test_scores_on_a_gpu_are_those_of_a_cpu(model, series):
    ours, theirs = Model.from_files(model.to_files(), "cuda").score(series), model.score(series)
    np.testing.assert_allclose(ours.score, theirs.score, rtol=1e-4)
    np.testing.assert_allclose(ours.expected, theirs.expected, rtol=1e-4)
    for name, score in theirs.by_detector.items():
        np.testing.assert_allclose(ours.by_detector[name], score, rtol=1e-4, atol=1e-5, err_msg=name)


def test_the_largest_batch_trains():
    model = train(*fleet(0), steps=60, device="cuda", batch=1024)
    first, *_, last = model.summary.networks["c_mtad_gat"].curve
    assert last.validation_loss < first.validation_loss
