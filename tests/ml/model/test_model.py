from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from ml.detectors.c_mtad_gat.network import CMtadGat
from ml.detectors.c_mtad_gat.settings import CMtadGatSettings
from ml.detectors.protocol import Layout
from ml.model import model as model_module
from ml.model.model import Model
from ml.model.settings import ModelSettings
from ml.series.grid import DAY_S, Grid
from ml.settings import DETECTOR_NAMES, VIEW_NAMES, TrainingError
from tests.ml.fleets import changed, fleet, series_of, train

each_detector = pytest.mark.parametrize("name", [*DETECTOR_NAMES, "seasonal", "relations"])


def test_normal_bins_are_expected_and_score_about_one(model, series):
    scores = model.score(series)
    assert np.abs(scores.expected / series.values[:, series.lead :] - 1).mean() < 0.07
    assert 0.3 < scores.score.mean() < 2


@each_detector
def test_a_lasting_fault_stays_high_and_names_its_kpi(model, series, name):
    fault = np.s_[0, series.lead + 10 :, 2]
    scores = model.score(changed(series, fault, 0.1 * series.values[fault]))
    assert scores.by_detector[name][0, 11:].min() > np.quantile(scores.by_detector[name][1:], 0.99)
    assert scores.score[0, 11:].min() > scores.score[1:].max()
    assert (scores.error[0, 10:].argmax(1) == 2).all()


@each_detector
def test_a_score_reads_nothing_later_nor_further_back_than_its_lead(model, series, name):
    before, after = (
        model.score(s).by_detector[name] for s in (series, changed(series, np.s_[:, series.lead + 5], 1e12))
    )
    assert (before != after)[:, 5].all()
    assert not (before != after)[:, :5].any()
    longer = series.between(series.lead, series.lead + 24, series.lead + 1)
    np.testing.assert_array_equal(model.score(changed(longer, np.s_[:, 0], 1e12)).by_detector[name], before)


def test_scores_do_not_depend_on_other_rows_the_start_chunks_or_threads(model, series, monkeypatch):
    whole = model.score(series)
    part = model.score(series.take([4, 1]).between(series.lead + 7, series.lead + 20, model.lead_bins + 3))
    np.testing.assert_allclose(part.score, whole.score[[4, 1], 7:20], rtol=1e-3)
    monkeypatch.setitem(model_module._CHUNK_FLOATS, "cpu", 1)
    monkeypatch.setitem(model_module._CHUNK_VALUES, "cpu", 1)
    with ThreadPoolExecutor(4) as pool:
        for chunked in pool.map(model.score, [series] * 4):
            np.testing.assert_allclose(chunked.score, whole.score, rtol=1e-3)
            np.testing.assert_allclose(chunked.expected, whole.expected, rtol=1e-4)


@pytest.mark.parametrize("detectors", [[], ["usad"], ["faro"]])
def test_only_the_chosen_detectors_score(detectors, series):
    scores = train(*fleet(0, nes=3, days=5), detectors=detectors).score(series)
    assert set(scores.by_detector) == {*detectors, *VIEW_NAMES}
    assert np.isfinite(scores.score).all()


def test_missing_is_not_zero(model, series):
    gaps = changed(changed(series, np.s_[0, series.lead + 5 : series.lead + 15], np.nan), np.s_[1, :, 0], np.nan)
    scores, absent = model.score(gaps), np.isnan(gaps.values[:, series.lead :])
    np.testing.assert_array_equal(np.isnan(scores.error), absent)
    np.testing.assert_array_equal(np.isfinite(scores.score), ~absent.all(2))
    assert np.nanmax(scores.score) < 2 * model.score(series).score.max()


def test_an_ne_without_history_lead_or_known_context_is_scored(model):
    values, _ = fleet(2, nes=2, days=1)
    scores = model.score(series_of(values, [{}, {"kind": "stadium", "latitude": "?", "owner": "x"}]))
    assert np.isfinite(scores.score).all()
    assert np.isfinite(scores.expected).all()


def test_no_rows_are_refused_by_name(model, series):
    with pytest.raises(ValueError, match="without rows"):
        model.score(series.take([]))


def test_it_is_stored_as_json_and_safetensors(model, series):
    files = model.to_files()
    assert {name.rpartition(".")[2] for name in files} == {"json", "safetensors"}
    assert b"ml." not in files["model.json"]
    loaded = Model.from_files(files, device="cpu")
    assert (loaded.layout, loaded.summary) == (model.layout, model.summary)
    for name in ("score", "error", "expected"):
        np.testing.assert_array_equal(getattr(loaded.score(series), name), getattr(model.score(series), name))


def test_training_repeats_exactly_and_leaves_the_global_seed_alone():
    state = torch.get_rng_state()
    first = train(*fleet(0)).to_files()
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert train(*fleet(0)).to_files() == first
    assert train(*fleet(0), seed=1).to_files()["c_mtad_gat.safetensors"] != first["c_mtad_gat.safetensors"]


def test_training_stops_when_validation_no_longer_improves():
    noise = np.random.default_rng(0).normal(size=(1, 72, 4))
    assert train(noise, [{}], validation_days=1, detectors=["c_mtad_gat"], steps=480).summary.steps < 480


def test_awkward_counters_give_finite_scores():
    values, context = fleet(0, nes=3, days=4)
    one = values[..., :1]
    spiked = np.where(np.arange(96)[:, None] % 40 == 0, 1e12, one)
    kinds = [0 * one, 0 * one + 5, np.nan * one, -one, 1e-6 * one, 1e12 * one, spiked]
    values = np.concatenate(kinds, axis=2)
    model = train(values, context, validation_days=1)
    values[0, 90] = 1e300
    series = series_of(values, context)
    scores = model.score(series)
    assert np.isfinite(scores.score).all()
    assert np.isfinite(scores.expected).all()
    assert np.isfinite(scores.error[np.isfinite(series.values[:, series.lead :])]).all()


@pytest.mark.parametrize("period_s", [60, 900, 6 * 3600, DAY_S])
def test_one_kpi_of_one_ne_over_three_days_is_enough(period_s):
    grid = Grid(period_s, "Asia/Kolkata")
    values, context = fleet(0, nes=1, days=3, grid=grid)
    model = train(values[..., :1], context, grid, validation_days=1)
    assert np.isfinite(model.score(series_of(values[..., :1], context, grid)).score).all()


def test_a_fault_in_validation_does_not_blind_its_kpi():
    def mean_error():
        return train(values, context, detectors=["c_mtad_gat"]).detectors["c_mtad_gat"].mean_error

    values, context = fleet(0)
    clean = mean_error()
    values[0, -30, 0], values[1, -12:, 1] = 1e12, 0
    assert (mean_error() < 2 * clean).all()


def test_days_without_values_are_refused():
    values, context = fleet(0, nes=2)
    values[:, -48:] = np.nan
    with pytest.raises(TrainingError, match="validation days hold no value"):
        train(values, context)


def test_a_loss_that_is_not_finite_gives_no_model(monkeypatch):
    loss = CMtadGat.loss
    monkeypatch.setattr(CMtadGat, "loss", lambda *arguments: loss(*arguments) * torch.nan)
    with pytest.raises(TrainingError, match="not finite"):
        train(*fleet(0, nes=2))


def test_cuda_insists_on_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(TrainingError, match="finds no GPU"):
        train(*fleet(0, nes=2), device="cuda")


@pytest.mark.parametrize("wrong", [{"step": 5}, {"steps": 0}, {"c_mtad_gat": {"window": 1}}, {"device": "tpu"}])
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        ModelSettings(**wrong)


def test_the_papers_size_can_be_configured():
    settings = CMtadGatSettings(window=100, hidden=528, attention=64)
    network = CMtadGat(Layout(tuple("abcdefghijkl"), (), (), 0, Grid(300), smoothing=6), settings)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(4.9e6, abs=5e4)


@pytest.mark.parametrize("seed", range(3))
def test_context_improves_the_model_on_nes_that_it_never_saw(seed):
    """On their first day, half of the new cells carry another kind's traffic: odd only if their kind is known."""
    values, context = fleet(100 + seed, nes=30, days=1)
    faulty = np.arange(30) >= 15
    swapped = np.where(faulty[:, None, None], np.roll(values, 1, axis=0), values)
    misses, ranked_right = {}, {}
    for on in (True, False):
        model = train(*fleet(seed, nes=30), detectors=["c_mtad_gat"], seed=seed, steps=400, c_mtad_gat={"context": on})
        scores = model.score(series_of(swapped, context))
        misses[on] = np.abs(scores.expected / values - 1)[~faulty].mean()
        by_ne = scores.by_detector["c_mtad_gat"].mean(1)
        ranked_right[on] = (by_ne[faulty, None] > by_ne[~faulty]).mean()
    assert misses[True] < 0.9 * misses[False]
    assert ranked_right[True] > max(0.85, ranked_right[False] + 0.15)
