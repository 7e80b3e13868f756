import numpy as np
import pytest
import torch

from ml.detectors.protocol import squashed
from ml.model.forecast import forecast
from tests.ml.fleets import changed, fleet, series_of


def autoencoders(usad):
    return [lambda w, decoder=decoder: 1.5 * decoder(usad.encoder(w)).tanh() for decoder in (usad.first, usad.second)]


@pytest.mark.parametrize("epoch", [1, 5])
def test_each_decoder_follows_the_gradient_of_its_own_loss_in_the_paper(model, series, epoch):
    usad, (*_, inputs) = model.detectors["usad"], next(model.prepared(series))
    samples = inputs.between(-usad.window)
    window, (ae1, ae2) = squashed(samples.residual).flatten(1), autoencoders(usad)
    adversarial = (window - ae2(ae1(window))).square().mean()
    ours = usad.train().loss(samples, epoch)
    usad.eval()
    for decoder, autoencoder, sign in ((usad.first, ae1, 1), (usad.second, ae2, -1)):
        paper = (window - autoencoder(window)).square().mean() / epoch + sign * (1 - 1 / epoch) * adversarial
        gradients = [torch.autograd.grad(loss, decoder[0].weight, retain_graph=True)[0] for loss in (ours, paper)]
        np.testing.assert_allclose(*gradients, atol=1e-6)


def test_the_error_weighs_the_two_reconstructions_by_alpha(model, series, monkeypatch):
    usad, (*_, inputs) = model.detectors["usad"], next(model.prepared(series))
    monkeypatch.setattr(usad, "alpha", 0.8)
    window, (ae1, ae2) = squashed(inputs.residual[:, -usad.window :]).flatten(1), autoencoders(usad)
    with torch.no_grad():
        first, second = ((inputs.residual[:, -1] - made[:, -4:]).square() for made in (ae1(window), ae2(ae1(window))))
        error = model.assess(usad, inputs).error[:, -1]
    np.testing.assert_allclose(error * usad.mean_error, 0.8 * first + 0.2 * second, rtol=1e-3, atol=1e-6)


def test_the_forecast_beats_yesterday_and_its_intervals_hold(model):
    values, context = fleet(1, nes=30)
    made, truth = forecast(model, series_of(values, context, days=[11])), values[:, -24:]
    assert np.abs(made.median - truth).mean() < 0.85 * np.abs(values[:, -48:-24] - truth).mean()
    assert 0.8 < ((made.low <= truth) & (truth <= made.high)).mean() < 0.99


def test_a_forecast_sees_nothing_after_it_was_issued(model, series):
    before, after = (forecast(model, s) for s in (series, changed(series, np.s_[:, series.lead + 6 :], 1.0)))
    for ours, theirs in zip(before, after, strict=True):
        np.testing.assert_array_equal(ours[:, :12], theirs[:, :12])
    assert (after.score[:, 12:] > before.score[:, 12:]).all()


def test_a_kpi_without_recent_values_gets_no_forecast(model, series):
    made = forecast(model, changed(series, np.s_[0, series.lead : series.lead + 6, 1], np.nan))
    assert np.argwhere(np.isnan(made.median)).tolist() == [[0, ahead, 1] for ahead in range(6, 12)]
