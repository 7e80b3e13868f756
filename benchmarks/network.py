"""C-MTAD-GAT's training and scoring per CPU-second on one thread, beside the same network written the usual way.

The peer shares our weights, concatenates every pair of nodes before the linear layer, and runs whole twice for each
scored bin, as ML4ITS/mtad-gat-pytorch does. Its losses and scores are checked against ours first.

Run from the checkout: python -m benchmarks.network
"""

from types import SimpleNamespace

import torch
from torch.nn import functional

from benchmarks.measure import in_new_process, timed
from ml.detectors.c_mtad_gat.network import CMtadGat
from ml.detectors.c_mtad_gat.settings import CMtadGatSettings
from ml.detectors.evidence import gather
from ml.detectors.protocol import Assessment, Inputs, Layout, squashed
from ml.model.model import Model
from ml.series.grid import Grid

BATCH = 64
# KPIs, the network's shape, and the (rows, bins) to score. The attention width moves the ratios most: the peer's cost
# grows with it and ours hardly does. ML4ITS's own widths at this size are 76 and 200.
SIZES = {
    "large": (38, CMtadGatSettings(window=100, hidden=150, attention=64), [(1, 96)]),
    "default": (40, CMtadGatSettings(window=8, hidden=48, attention=4), [(60, 96), (600, 1)]),
}


def concatenated_attention(layer, nodes):
    count = nodes.shape[1]
    pairs = torch.cat([nodes[:, :, None].expand(-1, -1, count, -1), nodes[:, None].expand(-1, count, -1, -1)], 3)
    projected = functional.linear(pairs, torch.cat([layer.query.weight, layer.key.weight], 1), layer.query.bias)
    logits = functional.leaky_relu(projected, 0.2) @ layer.weight + layer.bias
    return (logits.softmax(2) @ nodes).tanh()


class Peer(CMtadGat):
    def _encode(self, inputs):
        """Each row is one window."""
        without_normal = 1 - inputs.known.float().mean(2, keepdim=True)
        beside = torch.cat([inputs.residual.isnan().float(), inputs.level, without_normal], 2)
        x = self.convolution(squashed(inputs.residual), beside, self.context(inputs))
        by_kpi = concatenated_attention(self.feature_attention, x.mT).mT
        by_bin = concatenated_attention(self.temporal_attention, x)
        return self.encoder(torch.cat([x, by_kpi, by_bin], 2))[1].transpose(0, 1)

    def _reconstruct(self, state, bins):
        return self.decoder_output(self.decoder(state[:, None].repeat(1, bins, 1), state[None].contiguous())[0])

    def run(self, windows):
        state = self._encode(windows)[:, 0]
        return self.forecaster(state), self._reconstruct(state, self.window)

    def assess(self, inputs):
        observed = inputs.residual[:, self.sample_lead :]
        rows, bins, kpis = observed.shape
        forecasts, reconstructions = [], []
        # Batches that fit the cache are faster: these sizes were the peer's best.
        for batch in torch.arange(rows * bins).split(8 if self.window > 16 else 128):
            before, ending = (inputs.stretches(batch // bins, batch % bins + by, self.sample_lead) for by in (0, 1))
            forecasts.append(self.run(before)[0][:, :kpis])
            reconstructions.append(self.run(ending)[1][:, 0])
        forecast, reconstruction = (torch.cat(parts).view_as(observed) for parts in (forecasts, reconstructions))
        error = ((observed - forecast).square() + (observed - reconstruction).square()) / 2
        expected, first = (forecast + reconstruction) / 2, self.smoothing - 1
        return Assessment(gather(observed - expected, self.smoothing, error), error[:, first:], expected[:, first:])


def build(kind, size):
    kpis, shape, _ = SIZES[size]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return kind(Layout(tuple(map(str, range(kpis))), (), (5,), 2, Grid(900), smoothing=2), shape)


def random_inputs(rows, bins, kpis):
    residual, level = torch.randn(2, rows, bins, kpis)
    residual[torch.rand(residual.shape) < 0.01] = torch.nan
    known, features = torch.ones_like(level, dtype=torch.bool), torch.zeros(rows, bins, 0)
    context = torch.randint(7, (rows, bins, 2)), torch.randint(6, (rows, 1)), torch.randn(rows, 2)
    return Inputs(residual, residual, residual, level, known, features, *context)


def training(kind, size):
    network = build(kind, size)
    samples = random_inputs(BATCH, network.sample_bins, SIZES[size][0])
    optimiser, generator = torch.optim.AdamW(network.parameters(), fused=True), torch.Generator().manual_seed(0)

    def step():
        optimiser.zero_grad()
        loss = network.loss(network.batch(samples, generator), 1)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        return [loss.item(), norm.item()]

    return timed(step, BATCH)


def scoring(kind, size, rows, bins):
    network = build(kind, size).eval()
    inputs = random_inputs(rows, network.lead_bins + bins, SIZES[size][0])
    # Ours goes in the blocks that a model would cut.
    model = SimpleNamespace(lead_bins=network.lead_bins, device=torch.device("cpu"))

    @torch.inference_mode()
    def score():
        assessment = network.assess(inputs) if kind is Peer else Model.assess(model, network, inputs)
        return [part.numpy() for part in assessment[:3]]

    return timed(score, rows * bins)


def compare(title, job, *arguments):
    ((own, own_rate), own_mb), ((peer, peer_rate), peer_mb) = (
        in_new_process(job, kind, *arguments) for kind in (CMtadGat, Peer)
    )
    torch.testing.assert_close(own, peer, rtol=1e-3, atol=1e-4, equal_nan=True)
    print(
        f"  {title:34}kpiwatch {own_rate:8,.0f}, {own_mb:5,} MB; peer {peer_rate:7,.0f}, {peer_mb:5,} MB; "
        f"{own_rate / peer_rate:.1f}× as fast"
    )


def main():
    for size, (kpis, shape, scored) in SIZES.items():
        print(f"{size}: {kpis} KPIs, window {shape.window}, hidden {shape.hidden}, attention {shape.attention}")
        compare("training, windows per CPU-s", training, size)
        for rows, bins in scored:
            compare(f"scoring {rows} × {bins}, bins per CPU-s", scoring, size, rows, bins)


if __name__ == "__main__":
    main()
