from torch import nn

from ml.detectors.protocol import Assessment, Detector, masked_loss, squashed


class Toy(Detector):
    name = "toy"

    def __init__(self, layout, settings):
        super().__init__(layout, settings)
        self.lead_bins = self.sample_lead = settings.window
        self.sample_bins = settings.window + 1
        self.floats_per_bin = settings.window * len(layout.kpis)
        self.linear = nn.Linear(settings.window, 1)

    def loss(self, samples, epoch):
        return masked_loss(self._guess(samples), samples.residual[:, self.lead_bins :])

    def assess(self, inputs):
        miss = inputs.residual[:, self.lead_bins :] - self._guess(inputs)
        return Assessment(miss.square().nanmean(2).log1p())

    def _guess(self, inputs):
        windows = squashed(inputs.residual[:, :-1]).unfold(1, self.lead_bins, 1)
        return self.linear(windows)[..., 0]
