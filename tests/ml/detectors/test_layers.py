import numpy as np
import pytest
import torch

from benchmarks.network import Peer, random_inputs
from ml.detectors.c_mtad_gat import cpu_kernels
from ml.detectors.c_mtad_gat.layers import ConditionedConvolution
from ml.detectors.c_mtad_gat.network import CMtadGat
from ml.detectors.c_mtad_gat.settings import CMtadGatSettings
from ml.detectors.protocol import Layout
from ml.series.grid import Grid

# KPIs, window, hidden, attention, rows: the least there can be, the default, and sizes that fill no vector evenly.
each_size = pytest.mark.parametrize("size", [(1, 2, 4, 1, 1), (40, 8, 48, 4, 64), (7, 21, 13, 9, 19)])


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def build(size, kind=CMtadGat):
    kpis, window, hidden, attention, _ = size
    settings = CMtadGatSettings(window=window, hidden=hidden, attention=attention)
    network = kind(Layout(tuple(map(str, range(kpis))), (), (5,), 2, Grid(900), smoothing=2), settings)
    for layer in (network.feature_attention, network.temporal_attention):
        torch.nn.init.normal_(layer.bias)
    return network


def gradients(network, samples):
    loss = network.loss(network.batch(samples, torch.Generator().manual_seed(0)), 1)
    names, weights = zip(*network.named_parameters(), strict=True)
    return {"loss": loss, **dict(zip(names, torch.autograd.grad(loss, weights), strict=True))}


@each_size
def test_the_fast_path_gives_the_plain_ones_loss_and_gradients(size, monkeypatch):
    network = build(size)
    samples = random_inputs(size[-1], network.sample_bins, size[0])
    fast = gradients(network, samples)
    monkeypatch.setattr(cpu_kernels, "suits", lambda x: False)
    for name, plain in gradients(network, samples).items():
        # Some gradients are tiny, so each is held to its own scale.
        assert (fast[name] - plain).abs().max() <= 1e-3 * plain.abs().max() + 1e-9, name


@each_size
@pytest.mark.parametrize("bins", [1, 11])
@pytest.mark.parametrize("sharpness", [1, 300])
@torch.inference_mode()
def test_the_fast_path_scores_as_the_plain_one_and_the_benchmarks_peer_do(size, bins, sharpness, monkeypatch):
    network, peer = build(size), build(size, Peer)
    network.feature_attention.weight *= sharpness
    network.encoder.bias_ih_l0 *= sharpness
    peer.load_state_dict(network.state_dict())
    inputs = random_inputs(3, network.lead_bins + bins, size[0])
    fast = network.assess(inputs)[:3]
    monkeypatch.setattr(cpu_kernels, "suits", lambda x: False)
    for other in (network, peer):
        torch.testing.assert_close(fast, other.assess(inputs)[:3], rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("name", ["feature_attention.weight", "temporal_attention.bias", "encoder.bias_hh_l0"])
def test_a_weight_that_is_not_a_number_shows_in_the_loss(name):
    network = build((3, 4, 4, 2, 1))
    network.get_parameter(name).data.view(-1)[0] = torch.nan
    assert network.loss(network.batch(random_inputs(2, network.sample_bins, 3)), 1).isnan()


def test_the_exponential_is_accurate():
    x = np.linspace(-30, 30, 1001, dtype=np.float32)
    np.testing.assert_allclose([cpu_kernels._exp(value) for value in x], np.exp(x.astype(float)), rtol=3e-6)


def test_the_convolution_is_that_of_its_layers():
    layer, (x, beside) = ConditionedConvolution(3, 6, 5, None), torch.randn(2, 2, 9, 3)
    plain = layer.out(layer.mix(layer.kpi(torch.cat([x, beside], 2).mT).relu()).relu()).mT
    torch.testing.assert_close(layer(x, beside, None), x[:, 4:] + plain)
