"""C-MTAD-GAT, from "Context-Aware Graph Attention for Unsupervised Telco Anomaly Detection".

docs/papers.md lists our choices where the paper is silent.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ml.detectors.account import Account
from ml.detectors.c_mtad_gat import cpu_kernels
from ml.detectors.c_mtad_gat.layers import ConditionedConvolution, ContextEmbedding, GraphAttention
from ml.detectors.c_mtad_gat.settings import CONVOLUTION_LEAD_BINS, CMtadGatSettings
from ml.detectors.evidence import gather
from ml.detectors.protocol import (
    Assessment,
    Detector,
    Inputs,
    Layout,
    Loop,
    TrainingData,
    masked_loss,
    squashed,
)

# Shares hidden in training: of KPIs, so that the decoder learns their relations instead of copying each,
# and of categories, so that an unknown one is ordinary.
_KPI_DROPOUT = 0.15
_CATEGORY_DROPOUT = 0.1


class Batch(NamedTuple):
    seen: Inputs
    targets: Tensor
    """(row, bin, kpi): the residuals of the window, and of the horizon after it."""


class CMtadGat(Detector):
    name = "c_mtad_gat"

    def __init__(self, layout: Layout, settings: CMtadGatSettings) -> None:
        super().__init__(layout, settings)
        kpis = len(layout.kpis)
        hidden, attention = settings.hidden_width(kpis), settings.attention
        self.window, self.horizon = settings.window_bins(layout.grid), settings.horizon
        self.sample_lead = CONVOLUTION_LEAD_BINS + self.window
        # The oldest smoothed bin was forecast from the window that ends just before it.
        self.lead_bins = self.smoothing - 1 + self.sample_lead
        self.sample_bins = self.sample_lead + self.horizon
        self.floats_per_bin = max(attention * max(kpis, self.window) ** 2, 3 * self.window * max(hidden, kpis))

        embedding = settings.embedding if settings.context else None
        self.context = ContextEmbedding(layout, embedding) if embedding else None
        self.convolution = ConditionedConvolution(kpis, 3 * kpis + 1, hidden, embedding)
        self.feature_attention = GraphAttention(kpis, self.window, attention)
        self.temporal_attention = GraphAttention(self.window, kpis, attention)
        self.encoder = nn.GRU(3 * kpis, hidden, batch_first=True)
        self.forecaster = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, self.horizon * kpis))
        self.decoder = nn.GRU(hidden, hidden, batch_first=True)
        self.decoder_output = nn.Linear(hidden, kpis)

    def learn(self, data: TrainingData, loop: Loop) -> Account:
        train, validation = map(self.sampler, data.real)
        return loop(
            lambda count, generator: self.batch(train(count, generator), generator),
            lambda count, generator: self.batch(validation(count, generator)),
            1.0,
        )

    def batch(self, samples: Inputs, dropout: torch.Generator | None = None) -> Batch:
        """With a generator, some KPIs and categories are hidden from the encoder."""
        seen = samples.between(0, self.sample_lead)
        if dropout:
            rows, _, kpis = seen.residual.shape
            hidden = torch.rand(rows, 1, kpis, generator=dropout) < _KPI_DROPOUT
            unknown = torch.rand(seen.categories.shape, generator=dropout) < _CATEGORY_DROPOUT
            hidden, unknown = (mask.to(seen.residual.device, non_blocking=True) for mask in (hidden, unknown))
            seen = seen._replace(
                residual=seen.residual.masked_fill(hidden, torch.nan),
                categories=seen.categories.masked_fill(unknown, 0),
            )
        return Batch(seen, samples.residual[:, CONVOLUTION_LEAD_BINS:])

    def loss(self, samples: Batch, epoch: float | Tensor) -> Tensor:
        """The sum of the forecasting and reconstruction losses, each over the values that there are."""
        state = self._encode(samples.seen)[:, 0]
        window, future = samples.targets.split([self.window, self.horizon], 1)
        forecast = self.forecaster(state).view_as(future)
        return masked_loss(forecast, future) + masked_loss(self._reconstruct(state, self.window), window.flip(1))

    def assess(self, inputs: Inputs) -> Assessment:
        # One run a bin: its window reconstructs that bin, and forecasts the next.
        state = self._encode(inputs)
        observed = inputs.residual[:, self.sample_lead :]
        forecast = self.forecaster(state[:, :-1])[..., : observed.shape[2]]
        reconstruction = self._reconstruct(state[:, 1:].flatten(0, 1), 1).view_as(observed)
        error = ((observed - forecast).square() + (observed - reconstruction).square()) / (2 * self.mean_error)
        expected = (forecast + reconstruction) / 2
        score = gather((observed - expected) / self.mean_error.sqrt(), self.smoothing, error)
        return Assessment(score, error[:, self.smoothing - 1 :], expected[:, self.smoothing - 1 :])

    def _encode(self, inputs: Inputs) -> Tensor:
        """The encoder's state (row, window, hidden) after each whole window in the inputs."""
        x = squashed(inputs.residual)
        without_normal = 1 - inputs.known.float().mean(2, keepdim=True)
        beside = torch.cat([inputs.residual.isnan().float(), inputs.level, without_normal], 2)
        features = self.convolution(x, beside, None if self.context is None else self.context(inputs))
        if cpu_kernels.suits(features):
            state = cpu_kernels.encode(
                features, self.feature_attention, self.temporal_attention, self.encoder, self.window
            )
            return state.unflatten(0, (len(x), -1))
        by_kpi = features.unfold(1, self.window, 1).flatten(0, 1).contiguous()
        by_bin = by_kpi.mT.contiguous()
        views = torch.cat([by_bin, self.feature_attention(by_kpi).mT, self.temporal_attention(by_bin)], 2)
        return self.encoder(views)[1][0].unflatten(0, (len(x), -1))

    def _reconstruct(self, state: Tensor, bins: int) -> Tensor:
        """The window's last `bins` bins, newest first, so that scoring needs only the decoder's first step."""
        if cpu_kernels.suits(state):
            return self.decoder_output(cpu_kernels.decode(self.decoder, state, bins))
        return self.decoder_output(self.decoder(state[:, None].expand(-1, bins, -1), state[None].contiguous())[0])
