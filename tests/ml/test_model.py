import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from ml import model as model_module
from ml.detectors.c_mtad_gat import CMtadGat
from ml.detectors.protocol import Layout
from ml.grid import DAY_S, Grid
from ml.model import Model
from ml.normal import seasonal_normal
from ml.series import Series
from ml.settings import CMtadGatSettings, ModelSettings, TrainingError

HOURLY = Grid(3600)
FIRST_DAY = 20_000
# By kind of cell: the busy hour, and the level of each KPI.
KINDS = {"office": (11, [100, 40, 60, 20]), "home": (20, [60, 90, 30, 50]), "road": (7, [30, 50, 100, 80])}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    # Networks this small gain nothing from threads, and crawl when those contend with other tests.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def fleet(seed, nes=12, days=12, grid=HOURLY):
    """Values (ne, bin, kpi) and context of cells whose rhythm and mix go by kind, and whose size by latitude."""
    rng = np.random.default_rng(seed)
    hours = np.arange(days * grid.per_day) * grid.period_s / 3600
    values, context = [], []
    for ne in range(nes):
        kind, north = list(KINDS)[ne % 3], rng.uniform(-1, 1)
        busy_hour, levels = KINDS[kind]
        load = (1 + 0.5 * np.cos(2 * np.pi * (hours - busy_hour) / 24)) * (1 + 0.2 * north)
        load *= rng.normal(1, 0.05, len(hours))
        values.append(load[:, None] * levels * rng.normal(1, 0.03, (len(hours), 4)))
        context.append({"name": f"{seed}-{ne}", "kind": kind, "latitude": f"{60 + north:.4f}"})
    return np.array(values), context


def series_of(values, context, grid=HOURLY, look_ahead_days=0):
    days = range(FIRST_DAY, FIRST_DAY + values.shape[1] // grid.per_day)
    normal, spread = seasonal_normal(values, grid, days, days, FIRST_DAY + look_ahead_days)
    return Series(values, normal, spread, np.full(len(values), FIRST_DAY * grid.per_day), 0, context, grid)


def ne_days(series):
    """One row for each NE and day."""
    per_day, lead = series.grid.per_day, series.lead
    days = [series.between(start, start + per_day, lead) for start in range(lead, series.values.shape[1], per_day)]
    arrays = ("values", "normal", "spread", "first_bin")
    joined = {name: np.concatenate([getattr(day, name) for day in days]) for name in arrays}
    return replace(series, context=series.context * len(days), **joined)


def train(values, context, grid=HOURLY, validation_days=2, **settings):
    bins = values.shape[1]
    split = bins - validation_days * grid.per_day
    whole = series_of(values, context, grid, bins // grid.per_day)
    settings = ModelSettings(**{"steps": 20, "device": "cpu", **settings})
    lead = settings.lead_bins(grid)
    kpis = [f"kpi_{kpi}" for kpi in range(values.shape[2])]
    parts = ne_days(whole.between(0, split, lead)), ne_days(whole.between(split, bins, lead))
    return Model.train(*parts, kpis, settings, lambda _: None)


@pytest.fixture(scope="module")
def model():
    return train(*fleet(0), steps=200)


@pytest.fixture
def series(model):
    """The last two days of NEs that the model never saw."""
    return series_of(*fleet(1, nes=6)).between(240, 288, model.lead_bins)


def changed(series, at, value):
    values = series.values.copy()
    values[at] = value
    return replace(series, values=values)


def test_normal_bins_are_expected_and_errors_average_one(model, series):
    scores = model.score(series)
    np.testing.assert_array_equal(scores.score, scores.by_detector["c_mtad_gat"])
    assert np.abs(scores.expected / series.values[:, series.lead :] - 1).mean() < 0.07
    assert 0.3 < scores.error.mean() < 2


def test_a_lasting_fault_stays_high_and_names_its_kpi(model, series):
    fault = np.s_[0, series.lead + 10 :, 2]
    scores = model.score(changed(series, fault, 0.1 * series.values[fault]))
    assert scores.score[0, 11:].min() > scores.score[1:].max()
    assert (scores.error[0, 10:].argmax(1) == 2).all()


def test_a_score_reads_nothing_later_nor_further_back_than_its_lead(model, series):
    assert model.lead_bins <= ModelSettings().lead_bins(HOURLY)
    moved = model.score(changed(series, np.s_[:, series.lead + 20], 1e12)).score != model.score(series).score
    assert moved[:, 20].all()
    assert not moved[:, :20].any()
    assert not moved[:, 21 + model.lead_bins :].any()


def test_scores_do_not_depend_on_other_rows_the_start_chunks_or_threads(model, series, monkeypatch):
    whole = model.score(series)
    part = model.score(series.take([4, 1]).between(series.lead + 17, series.lead + 40, model.lead_bins + 3))
    np.testing.assert_allclose(part.score, whole.score[[4, 1], 17:40], rtol=1e-3)
    monkeypatch.setitem(model_module._CHUNK_FLOATS, "cpu", 1)
    with ThreadPoolExecutor(4) as pool:
        for chunked in pool.map(model.score, [series] * 4):
            np.testing.assert_allclose(chunked.score, whole.score, rtol=1e-3)
            np.testing.assert_allclose(chunked.expected, whole.expected, rtol=1e-4)


def test_missing_is_not_zero(model, series):
    gaps = changed(changed(series, np.s_[0, series.lead + 5 : series.lead + 30], np.nan), np.s_[1, :, 0], np.nan)
    scores, absent = model.score(gaps), np.isnan(gaps.values[:, series.lead :])
    np.testing.assert_array_equal(np.isnan(scores.error), absent)
    np.testing.assert_array_equal(np.isfinite(scores.score), ~absent.all(2))
    assert np.nanmax(scores.score) < 2 * model.score(series).score.max()


def test_an_ne_without_history_lead_or_known_context_is_scored(model):
    values, _ = fleet(2, nes=2, days=1)
    scores = model.score(series_of(values, [{}, {"kind": "stadium", "latitude": "?", "owner": "x"}]))
    assert np.isfinite(scores.score).all()
    assert np.isfinite(scores.expected).all()


def test_no_rows_give_no_scores(model, series):
    assert model.score(series.take([])).error.shape == (0, 48, 4)


def test_it_is_stored_as_json_and_safetensors(model, series):
    files = model.to_files()
    assert {name.rpartition(".")[2] for name in files} == {"json", "safetensors"}
    assert b"ml." not in files["model.json"]
    loaded = Model.from_files(files, device="cpu")
    assert (loaded.kpis, loaded.summary) == (model.kpis, json.loads(json.dumps(model.summary)))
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
    assert train(noise, [{}], validation_days=1, steps=480).summary["steps"] < 480


def test_awkward_counters_give_finite_scores():
    values, context = fleet(0, nes=3, days=4)
    one = values[..., :1]
    spiked = np.where(np.arange(96)[:, None] % 40 == 0, 1e12, one)
    kinds = [0 * one, 0 * one + 5, np.nan * one, -one, 1e-6 * one, 1e12 * one, spiked]
    values = np.concatenate(kinds, axis=2)
    model = train(values, context, validation_days=1)
    values[0, 90] = 1e300
    scores = model.score(series_of(values, context))
    assert np.isfinite(scores.score).all()
    assert np.isfinite(scores.expected).all()
    assert np.isfinite(scores.error[np.isfinite(values)]).all()


@pytest.mark.parametrize("period_s", [60, 900, 6 * 3600, DAY_S])
def test_one_kpi_of_one_ne_over_three_days_is_enough(period_s):
    grid = Grid(period_s, "Asia/Kolkata")
    values, context = fleet(0, nes=1, days=3, grid=grid)
    model = train(values[..., :1], context, grid, validation_days=1)
    assert np.isfinite(model.score(series_of(values[..., :1], context, grid)).score).all()


def test_a_fault_in_validation_does_not_blind_its_kpi():
    values, context = fleet(0)
    clean = train(values, context).mean_error
    values[0, -30, 0], values[1, -12:, 1] = 1e12, 0
    assert (train(values, context).mean_error < 2 * clean).all()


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
    settings = ModelSettings(c_mtad_gat=CMtadGatSettings(window=100, hidden=528, attention=64))
    network = CMtadGat(Layout(kpis=12, category_counts=(), reals=0, grid=Grid(300)), settings)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(4.9e6, abs=5e4)


@pytest.mark.parametrize("seed", range(3))
def test_context_improves_the_model_on_nes_that_it_never_saw(seed):
    """On their first day, half of the new cells carry another kind's traffic: odd only if their kind is known."""
    values, context = fleet(100 + seed, nes=30, days=1)
    faulty = np.arange(30) >= 15
    swapped = np.where(faulty[:, None, None], np.roll(values, 1, axis=0), values)
    misses, ranked_right = {}, {}
    for on in (True, False):
        model = train(*fleet(seed, nes=30), seed=seed, steps=400, c_mtad_gat={"context": on})
        scores = model.score(series_of(swapped, context))
        misses[on] = np.abs(scores.expected / values - 1)[~faulty].mean()
        by_ne = scores.score.mean(1)
        ranked_right[on] = (by_ne[faulty, None] > by_ne[~faulty]).mean()
    assert misses[True] < 0.9 * misses[False]
    assert ranked_right[True] > max(0.85, ranked_right[False] + 0.15)
