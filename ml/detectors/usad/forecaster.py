"""The forecast of the paper on 5G vertical applications: LSTMs of 64 and 32 units, here with intervals."""

import torch
from torch import Tensor, nn

from ml.detectors.account import Account
from ml.detectors.protocol import Draw, Examples, Forecaster, Inputs, Layout, Loop, TrainingData, masked_mean
from ml.detectors.usad.settings import UsadSettings
from ml.series.frame import asinh

QUANTILES = (0.05, 0.5, 0.95)
# From healthy days alone it would learn that every deviation fades.
_INJECTED_SHARE = 0.2


class LstmForecaster(Forecaster):
    name = "forecast"
    levels: Tensor

    def __init__(self, layout: Layout, settings: UsadSettings) -> None:
        super().__init__(layout, settings)
        kpis = len(layout.kpis)
        self.sample_lead = settings.history_bins(layout.grid)
        self.horizon = settings.horizon_bins(layout.grid)
        self.sample_bins = self.sample_lead + self.horizon
        self.wide, self.narrow = nn.LSTM(kpis, 64, batch_first=True), nn.LSTM(64, 32, batch_first=True)
        self.dense = nn.Linear(32, self.horizon * kpis * len(QUANTILES))
        # 32 units cannot carry every KPI's own level and trend, so a small network shared by the KPIs adds those.
        self.own = nn.Sequential(
            nn.Linear(self.sample_lead, 24), nn.ReLU(), nn.Linear(24, self.horizon * len(QUANTILES))
        )
        nn.init.zeros_(self.dense.weight)
        self.register_buffer("levels", torch.tensor(QUANTILES), persistent=False)

    def learn(self, data: TrainingData, loop: Loop) -> Account:
        def mixed(real: Examples, injected: Examples) -> Draw:
            healthy, faulty = self.sampler(real), self.sampler(injected, outages=True)

            def draw(count: int, generator: torch.Generator) -> Tensor:
                share = int(_INJECTED_SHARE * count)
                return torch.cat([healthy(count - share, generator).drift, faulty(share, generator).drift])

            return draw

        train, validation = map(mixed, data.real, data.injected)
        return loop(train, validation, 0.5)

    def loss(self, samples: Tensor, epoch: float | Tensor) -> Tensor:
        """The pinball loss."""
        past, future = samples.split([self.sample_lead, self.horizon], 1)
        miss, present = asinh(future.nan_to_num())[..., None] - self._quantiles(past), ~future.isnan()
        return masked_mean(torch.maximum(self.levels * miss, (self.levels - 1) * miss).mean(3), present)

    def forecast(self, inputs: Inputs) -> Tensor:
        past = inputs.drift[:, :-1].unfold(1, self.sample_lead, self.horizon)
        quantiles = self._quantiles(past.flatten(0, 1).mT).sort(3).values.clamp(-8, 8).sinh()
        return quantiles.unflatten(0, past.shape[:2]).flatten(1, 2)

    def _quantiles(self, past: Tensor) -> Tensor:
        x = asinh(past.nan_to_num())
        shared = self.dense(self.narrow(self.wide(x)[0])[0][:, -1]).view(len(x), self.horizon, x.shape[2], -1)
        return shared + self.own(x.mT).unflatten(2, (self.horizon, -1)).transpose(1, 2)
