from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn import functional

from ml.detectors.faro.outage_kinds import describe_kinds, find_kinds, local_fit, shapley
from ml.detectors.stability import judge_stability
from ml.metrics import average_precision
from ml.model.settings import ModelSettings
from ml.training.fit import fit_model
from tests.ml.fleets import HOURLY, changed, fleet, sample_of, series_of


def test_the_loss_is_the_mean_of_every_triplets(model):
    faro = model.detectors["faro"]
    x = torch.randn(8, faro.encoder[0].in_features, generator=torch.Generator().manual_seed(0))
    e = faro.embed(x)
    triplets = [(a, p, n) for a in range(8) for p in range(8) for n in range(8) if a // 4 == p // 4 != n // 4]
    each = [max(0, (e[a] - e[p]).square().sum() - (e[a] - e[n]).square().sum() + 0.5) for a, p, n in triplets]
    compactness = 0.5 * torch.cdist(e[:4], e[:4]).square().mean()
    assert faro.loss(x, 1).item() == pytest.approx((sum(each) / len(each) + compactness).item(), rel=1e-4)


def test_probability_and_confidence_follow_from_the_two_centroids(model, series):
    faro, (*_, inputs) = model.detectors["faro"], next(model.prepared(series))
    with torch.no_grad():
        embedding = faro.embed(faro._encoder_input(inputs.between(model.lead_bins - faro.lead_bins))).double()
    a, b = (torch.dist(*faro.centroids).double(), (embedding - faro.centroids[0]).norm(dim=2))
    c = (embedding - faro.centroids[1]).norm(dim=2)
    s = (a + b + c) / 2
    herons_height = 2 * (s * (s - a) * (s - b) * (s - c)).sqrt() / a
    scores = model.score(series)
    np.testing.assert_allclose(scores.by_detector["faro"], 1 - c / (faro.prior * b + c), atol=1e-4)
    normal = scores.by_detector["faro"] <= 0.5
    confidence = 1 / (1 + (herons_height / faro.half_heights[0]) ** 2)
    np.testing.assert_allclose(scores.confidence[normal], confidence[normal], atol=0.02)


def test_cl_clustering_labels_difficult_samples_and_stops_at_a_plateau(model):
    cycles = model.summary.networks["faro"].cycles
    assert cycles[0].self_labelled == 0 < cycles[1].self_labelled
    gains = np.diff([cycle.accuracy for cycle in cycles])
    assert (gains[:-1] > 0).all()
    assert gains[-1] < 0.002 or len(cycles) == 4


def test_it_learns_from_labels_an_outage_too_faint_to_be_injected():
    def with_outages(values, days):
        lasted = np.zeros(values.shape[:2], dtype=np.int64)
        for ne in range(len(values)):
            for day in days[ne % 4 :: 4]:
                during = slice(day * 24 + 8, day * 24 + 14)
                values[ne, during] *= [0.9, 1.1, 0.9, 1.1]
                lasted[ne, during] = np.arange(1, 7)
        return values, lasted

    (values, context), (unseen, its_context) = fleet(0), fleet(1)
    (values, lasted), (unseen, truth) = with_outages(values, range(12)), with_outages(unseen, [11] * 4)
    found = []
    for labelled in (False, True):
        parts = []
        for days in (range(10), range(10, 12)):
            sample = sample_of(values, context, HOURLY, days)
            sample.outage[:, -24:] = labelled * np.concatenate([lasted[:, day * 24 : day * 24 + 24] for day in days])
            parts.append(sample)
        model = fit_model(*parts, ["faro"], ModelSettings(steps=300, device="cpu"), lambda _: None)
        probability = model.score(series_of(unseen, its_context, days=[11])).by_detector["faro"]
        found.append(average_precision(probability, truth[:, -24:] > 0))
    assert found[1] > max(found[0], 0.9)


def test_an_unstable_ne_is_scored_without_faro(model, series):
    faulty = changed(series, np.s_[:, series.lead + 10 :, 2], 1)
    stable, unstable = (model.score(replace(faulty, unstable=np.full(6, flag))) for flag in (False, True))
    np.testing.assert_array_equal(stable.by_detector["faro"], unstable.by_detector["faro"])
    assert (stable.score[:, 12:] > unstable.score[:, 12:]).all()


def test_an_ne_turns_unstable_at_035_and_recovers_at_07():
    halves = [[0.9, 0.3, 0.6, 0.6], [0.9, 0.3, 0.6, 0.7], [0.4, 0.4, 0.4, 0.4], [0.3, np.nan, np.nan, np.nan]]
    confidence = np.repeat(np.array(halves, dtype=np.float32), 12, axis=1)
    confidence[2, 40:44] = 0
    assert judge_stability(confidence)[0].tolist() == [True, False, False, True]


@pytest.mark.parametrize("seed", range(3))
def test_kinds_are_the_clusters_of_the_embeddings(seed):
    generator = torch.Generator().manual_seed(seed)
    truth = torch.arange(3).repeat_interleave(torch.tensor([100, 300, 200]))
    points = torch.randn(3, 16, generator=generator)[truth] + 0.1 * torch.randn(600, 16, generator=generator)
    _, members = find_kinds(functional.normalize(points))
    assert [truth[rows].unique().tolist() for rows in members] == [[1], [2], [0]]


def predict(x):
    return 3 * x[..., 0] + x[..., 1] * x[..., 2] * x[..., 3] - x[..., 4]


def test_shap_agrees_with_all_orders_enumerated_and_lime_with_a_linear_model():
    x, generator, exact = torch.tensor([1.0, 2, 1, 1, 0.5]), torch.Generator().manual_seed(0), torch.zeros(5)
    for order in permutations(range(5)):
        on = torch.zeros(5)
        for index in order:
            before, on[index] = predict(x * on), 1
            exact[index] += (predict(x * on) - before) / 120
    np.testing.assert_allclose(shapley(predict, x, generator, orders=500), exact, atol=0.06)
    weights = torch.tensor([2.0, -1, 0, 0.5, 4])
    np.testing.assert_allclose(local_fit(lambda x: x @ weights, x, generator), x * weights, atol=0.03)


def test_a_kind_is_described_by_the_inputs_that_make_it():
    by_kind = [torch.tensor([[1.0, 0, 0, 0, 0]] * 3), torch.tensor([[0.0, 0, 0, 0, -1]])]
    kinds = describe_kinds(predict, by_kind, "abcde")
    assert [(k.inputs[0], k.sides[0], k.share) for k in kinds] == [("a", "high", 0.75), ("e", "low", 0.25)]
