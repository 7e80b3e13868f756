"""Faro, from "Faro: a scalable and reliable outage detection algorithm for IoT Mobile Virtual Network Aggregators".

A Siamese encoder places each bin between a normal and an outage centroid. docs/papers.md lists where we depart.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.detectors.account import Account, Cycle, OutageKind
from ml.detectors.evidence import trailing_mean
from ml.detectors.faro.outage_kinds import MOST_KINDS, describe_kinds, find_kinds
from ml.detectors.faro.settings import FaroSettings
from ml.detectors.protocol import Assessment, Detector, Draw, Examples, Inputs, Layout, Loop, TrainingData
from ml.series.frame import asinh

EMBEDDING = 16
_EASY_AFTER_S = 600
_MOST_SAMPLES = 120_000
# Of each class. The loss takes every triplet, so this many make four million.
_LARGEST_BATCH = 128
# An injected fault is easy once it stands out from this share of the real bins. Real bins beyond that may be outages.
_ORDINARY = 0.997
# Of the ordinary bins, at most this share get a probability above a half.
_FALSE_SHARE = 0.003
# Draws normal samples together, so that what is neither normal nor an outage lies off the line between the two.
_COMPACTNESS = 0.5
# Of the outages drawn, labelled ones; and of the normal samples, those of unstable NEs. Both are few, and matter most.
_SPECIAL_SHARE = 0.3
# A cycle that gains less accuracy than this is the plateau.
_PLATEAU = 0.002
_FEWEST_REAL_OUTAGE_BINS = 100


class Samples(NamedTuple):
    """Flat: the encoder's input (sample, input), and masks (sample,)."""

    x: Tensor
    faulty: Tensor
    """In a labelled or injected outage."""
    injected: Tensor
    easy: Tensor
    unstable: Tensor


class Faro(Detector):
    name = "faro"
    centroids: Tensor
    """(2, embedding): normal, outage."""
    prior: Tensor
    """Weighs the distance to the normal centroid, at most 1: training saw as many outages as normal bins."""
    half_heights: Tensor
    """(2,): beside each centroid, the height over the line between them at which confidence is a half."""
    kinds: Tensor
    """(kind, embedding); zeros beyond those that were found."""

    def __init__(self, layout: Layout, settings: FaroSettings) -> None:
        super().__init__(layout, settings)
        self.margin, self.cycles = settings.margin, settings.cycles
        self.easy_after = max(_EASY_AFTER_S // layout.grid.period_s, 1)
        self.spans = (1, (self.smoothing + 1) // 2, self.smoothing, 2 * self.smoothing)
        self.lead_bins = self.spans[-1] - 1
        views = ("residual", "recent residual", "unexplained", "recently unexplained")
        self.input_names = [*layout.features, *(f"{kpi} {view}" for view in views for kpi in layout.kpis)]
        width = len(self.input_names) + 6 * len(self.spans)
        self.floats_per_bin = max(width, 256)
        self.encoder = nn.Sequential(
            nn.Linear(width, 256),
            nn.ReLU(),
            nn.Linear(256, 192),
            nn.ReLU(),
            nn.Linear(192, 128),
            nn.ReLU(),
            nn.Linear(128, EMBEDDING),
        )
        self.register_buffer("centroids", torch.zeros(2, EMBEDDING))
        self.register_buffer("prior", torch.ones(()))
        self.register_buffer("half_heights", torch.ones(2))
        self.register_buffer("kinds", torch.zeros(MOST_KINDS, EMBEDDING))

    def assess(self, inputs: Inputs) -> Assessment:
        embedding = self.embed(self._encoder_input(inputs))
        probability = self._probability(embedding)
        absent = inputs.residual[:, self.lead_bins :].isnan().all(2)
        likeness = (embedding @ self.kinds.T).masked_fill(~self.kinds.any(1), -torch.inf)
        half_height = torch.lerp(self.half_heights[0], self.half_heights[1], (10 * probability - 8).clamp(0, 1))
        confidence = 1 / (1 + (self._height(embedding) / half_height).square())
        return Assessment(
            probability.masked_fill(absent, torch.nan),
            confidence=confidence.masked_fill(absent, torch.nan),
            kind=likeness.argmax(2).masked_fill(absent | ~self.kinds.any(), -1),
        )

    def embed(self, x: Tensor) -> Tensor:
        return functional.normalize(self.encoder(x), dim=-1)

    def loss(self, samples: Tensor, epoch: float | Tensor) -> Tensor:
        """The triplet loss over every triplet in the batch, whose first half is normal and second half outages."""
        embedding, half = self.embed(samples), len(samples) // 2
        squared = (2 - 2 * embedding @ embedding.T).view(2, half, 2, half)
        alike = torch.cat([squared[0, :, 0], squared[1, :, 1]])
        unlike = torch.cat([squared[0, :, 1], squared[1, :, 0]])
        triplets = (alike[:, :, None] - unlike[:, None, :] + self.margin).relu().mean()
        return triplets + _COMPACTNESS * alike[:half].mean()

    def learn(self, data: TrainingData, loop: Loop) -> Account:
        """Easy samples first; then CL-Clustering labels the difficult ones afresh in each cycle, until a plateau."""
        train, validation = map(self._samples, data.real, data.injected)
        held_out = _balanced(validation, validation.faulty, validation.easy)
        outage, usable = train.faulty, train.easy
        cycles: list[Cycle] = []
        for cycle in range(self.cycles + 1):
            account = loop(_balanced(train, outage, usable), held_out, 0.2 if cycle else 0.6)
            with torch.no_grad():
                embedding = self.embed(train.x)
                for index, members in enumerate((~outage & usable, outage & usable)):
                    self.centroids[index] = embedding[members].sum(0) / members.sum().clamp(min=1)
                accuracy = self._accuracy(validation)
            self_labelled = int((usable & ~train.easy).sum())
            cycles.append(Cycle(steps=account.steps, self_labelled=self_labelled, accuracy=accuracy))
            # The first cycle has not seen the unstable NEs at all.
            rivals = cycles[1:] if train.unstable.any() else cycles
            if accuracy >= max((earlier.accuracy for earlier in rivals), default=0):
                best_account = account
                best_weights = {name: tensor.clone() for name, tensor in self.state_dict().items()}
            if cycle and accuracy < cycles[-2].accuracy + _PLATEAU:
                break
            outage, usable = self._self_label(embedding, train)
        self.load_state_dict(best_weights)
        kinds = self._settle(train, validation)
        steps = sum(cycle.steps for cycle in cycles)
        return best_account.model_copy(update={"steps": steps, "cycles": cycles, "kinds": kinds})

    def _self_label(self, embedding: Tensor, samples: Samples) -> tuple[Tensor, Tensor]:
        """Which samples are outages, and which have a label at all."""
        nearer_outage = -self._distances(embedding).diff(dim=-1)[:, 0]
        outage = samples.faulty.where(samples.easy, nearer_outage > self.margin)
        # What has kept an NE in doubt for half a day, and is no clear outage, is its new normal.
        normal = (nearer_outage <= -self.margin) | samples.unstable
        # The faint start of a known outage is no example of the normal, or detection would only get later.
        normal &= ~samples.faulty
        return outage, samples.easy | outage | normal

    def _settle(self, train: Samples, validation: Samples) -> list[OutageKind]:
        """Sets the prior, the scale of confidence and the kinds of outage, and describes the kinds."""
        x, faulty, injected, easy, _ = map(torch.cat, zip(train, validation, strict=True))
        with torch.no_grad():
            embedding = self.embed(x)
            if (ordinary := ~injected & ~faulty & easy).any():
                to_normal, to_outage = self._distances(embedding[ordinary]).clamp(min=1e-6).unbind(1)
                self.prior.copy_((to_outage / to_normal).quantile(_FALSE_SHARE).clamp(0.1, 1))
            for index, side in enumerate((ordinary, faulty & easy)):
                if side.any():
                    self.half_heights[index] = (3 * self._height(embedding[side]).median()).clamp(min=1e-6)
            outage = self._probability(embedding) > 0.5
            real = outage & ~injected
            chosen = real if real.sum() >= _FEWEST_REAL_OUTAGE_BINS else real | (outage & faulty)
            centres, members = find_kinds(embedding[chosen])
            self.kinds[: len(centres)] = centres
        by_kind = [x[chosen][rows] for rows in members]
        kinds = describe_kinds(lambda x: self._probability(self.embed(x)), by_kind, self.input_names)
        shares = (float(injected[chosen][rows].float().mean()) for rows in members)
        return [kind.model_copy(update={"planted_share": share}) for kind, share in zip(kinds, shares, strict=True)]

    def _accuracy(self, samples: Samples) -> float:
        """Balanced, with the difficult outages counted too."""
        right = (self._probability(self.embed(samples.x)) > 0.5) == samples.faulty
        return float(torch.stack([right[side].float().mean() for side in (samples.faulty, ~samples.faulty)]).nanmean())

    def _samples(self, real: Examples, injected: Examples) -> Samples:
        x, lasted, unstable = self._flattened(real)
        injected_x, injected_lasted, _ = self._flattened(injected)
        size, injected_size = (part[:, len(self.input_names) :].abs() for part in (x, injected_x))
        bound = size[(lasted == 0) | (lasted > 0).all()].quantile(_ORDINARY, dim=0)
        fall, injected_fall = (part[:, len(self.input_names) + 2 :: 3] for part in (x, injected_x))
        injected_stands_out = (injected_size > bound).any(1) | (injected_fall < fall.quantile(0.01, dim=0)).any(1)
        plainly_normal = ~unstable & (size <= 2 * bound).all(1)
        easy = torch.where(lasted > 0, lasted >= self.easy_after, plainly_normal)
        injected_easy = (injected_lasted == 0) | ((injected_lasted >= self.easy_after) & injected_stands_out)
        is_injected = torch.arange(len(x) + len(injected_x), device=x.device) >= len(x)
        faulty = torch.cat([lasted, injected_lasted]) > 0
        return Samples(
            torch.cat([x, injected_x]),
            faulty,
            is_injected,
            torch.cat([easy, injected_easy]),
            functional.pad(unstable, (0, len(injected_x))),
        )

    def _flattened(self, examples: Examples) -> tuple[Tensor, Tensor, Tensor]:
        """A bounded number of the bins that have a value. Those in an outage are the last to be left out."""
        lasted = examples.outage[:, examples.lead :]
        present = ~examples.inputs.residual[:, examples.lead :].isnan()
        # Against the fleet's normal, a healthy NE can look like anything.
        own = present & examples.inputs.known[:, examples.lead :]
        rows, bins = (own if own.any() else present).any(2).nonzero(as_tuple=True)
        order = torch.rand(len(rows), generator=torch.Generator().manual_seed(0)).to(rows.device)
        kept = (order - (lasted[rows, bins] > 0) / 2).argsort()[: _MOST_SAMPLES * 256 // self.floats_per_bin]
        rows, bins = rows[kept], bins[kept]
        first = bins + examples.lead - self.lead_bins
        parts = zip(rows.split(4096), first.split(4096), strict=True)
        x = torch.cat([self._encoder_input(examples.inputs.stretches(*part, self.lead_bins + 1)) for part in parts])
        return x[:, 0], lasted[rows, bins], examples.unstable[rows]

    def _encoder_input(self, inputs: Inputs) -> Tensor:
        """(row, bin, input): the features, each KPI's residuals, and their sizes gathered over the KPIs."""
        by_kpi, gathered = [], []
        for view in (inputs.residual, inputs.unexplained):
            means = [trailing_mean(view[:, self.lead_bins + 1 - span :], span) for span in self.spans]
            by_kpi += [asinh(means[0]) / 4, asinh(means[2]) / 4]
            for mean in means:
                size = mean.square()
                gathered += [(size.mean(2) * 4).log1p(), size.amax(2).log1p(), asinh(2 * mean.mean(2))]
        return torch.cat([inputs.features[:, self.lead_bins :] / 8, *by_kpi, torch.stack(gathered, 2)], 2)

    def _distances(self, embedding: Tensor) -> Tensor:
        return (embedding[..., None, :] - self.centroids).norm(dim=-1)

    def _probability(self, embedding: Tensor) -> Tensor:
        distances = self._distances(embedding)
        to_normal = self.prior * distances[..., 0]
        return to_normal / (to_normal + distances[..., 1]).clamp(min=1e-9)

    def _height(self, embedding: Tensor) -> Tensor:
        """Over the line between the centroids."""
        line, offset = functional.normalize(self.centroids.diff(dim=0)[0], dim=0), embedding - self.centroids[0]
        return (offset - (offset @ line)[..., None] * line).norm(dim=-1)


def _balanced(samples: Samples, outage: Tensor, usable: Tensor) -> Draw:
    """Draws normal samples, and then as many outages."""
    normal, outages = usable & ~outage, usable & outage
    real_outages = samples.faulty & ~samples.injected
    pools = []
    for whole, special in ((normal, samples.unstable), (outages, real_outages)):
        # A class may have no samples of the special kind or, with too little data, none at all.
        members = whole if whole.any() else torch.ones_like(usable)
        special_members = whole & special if (whole & special).any() else members
        pools += [special_members.nonzero()[:, 0], members.nonzero()[:, 0]]

    def draw(count: int, generator: torch.Generator) -> Tensor:
        count = min(count, _LARGEST_BATCH)
        special = int(_SPECIAL_SHARE * count)
        picks = [
            pool[torch.randint(len(pool), (wanted,), generator=generator).to(pool.device, non_blocking=True)]
            for pool, wanted in zip(pools, (special, count - special) * 2, strict=True)
        ]
        return samples.x[torch.cat(picks)]

    return draw
