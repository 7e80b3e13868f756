"""USAD (Audibert et al., 2020), as the paper on 5G vertical applications uses it: one encoder and two decoders."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ml.detectors.evidence import gather
from ml.detectors.protocol import INPUT_BOUND, Assessment, Inputs, Layout, Reconstructor, masked_mean, squashed
from ml.detectors.usad.settings import UsadSettings

_HIDDEN = 64
_LATENT = 16


class Usad(Reconstructor):
    name = "usad"

    def __init__(self, layout: Layout, settings: UsadSettings) -> None:
        super().__init__(layout, settings)
        self.window, self.alpha = settings.window_bins(layout.grid), settings.alpha
        self.sample_bins, self.sample_lead = self.window, self.window - 1
        self.lead_bins = self.sample_lead + self.smoothing - 1
        self.floats_per_bin = size = self.window * len(layout.kpis)
        self.encoder = nn.Sequential(nn.Linear(size, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _LATENT))
        self.first, self.second = (
            nn.Sequential(nn.Linear(_LATENT, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, size)) for _ in range(2)
        )

    def loss(self, samples: Inputs, epoch: float | Tensor) -> Tensor:
        """Both decoders learn to reconstruct. With each epoch AE1 tries more to pass AE2, and AE2 to expose AE1."""
        window, present = squashed(samples.residual).flatten(1), ~samples.residual.isnan().flatten(1)

        def distance(output: Tensor) -> Tensor:
            return masked_mean((_bounded(output) - window).square(), present)

        latent = self.encoder(window)
        first = self.first(latent)
        exposed = distance(self.second(self.encoder(_bounded(first).detach())))
        if not self.training:
            return self.alpha * distance(first) + (1 - self.alpha) * exposed
        # The paper has an optimiser for each autoencoder. Each adversarial term here moves only its own.
        passed = distance(_frozen(self.second, _frozen(self.encoder, _bounded(first))))
        return (distance(first) + distance(self.second(latent))) / epoch + (1 - 1 / epoch) * (passed - exposed)

    def assess(self, inputs: Inputs) -> Assessment:
        error, expected = self.reconstruct(inputs.residual)
        miss = inputs.residual[:, self.sample_lead :] - expected
        score = gather(miss / self.mean_error.sqrt(), self.smoothing, error)
        return Assessment(score, error[:, self.smoothing - 1 :], expected[:, self.smoothing - 1 :])

    def reconstruct(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        """Of each window's newest bin: α‖W − AE1(W)‖² + (1 − α)‖W − AE2(AE1(W))‖², and what was expected."""
        kpis, observed = residual.shape[2], residual[:, self.sample_lead :]
        windows = squashed(residual).flatten(1).unfold(1, self.window * kpis, kpis)
        whole = _bounded(self.first(self.encoder(windows)))
        first = whole[..., -kpis:]
        # Of the second decoder's last layer, only the newest bin's outputs are needed.
        hidden, last = self.second[:-1](self.encoder(whole)), self.second[-1]
        second = _bounded(hidden @ last.weight[-kpis:].T + last.bias[-kpis:])  # type: ignore[index]
        error = torch.lerp((observed - second).square(), (observed - first).square(), self.alpha) / self.mean_error
        return error, torch.lerp(second, first, self.alpha)


def _bounded(output: Tensor) -> Tensor:
    """In place of the paper's sigmoid, which keeps AE2 from winning by running away."""
    return INPUT_BOUND * output.tanh()


def _frozen(module: nn.Module, x: Tensor) -> Tensor:
    return functional_call(module, {name: weight.detach() for name, weight in module.named_parameters()}, x)
