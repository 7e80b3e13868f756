"""Makes a trained and calibrated model from a sample of training days and one of validation days."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ml.detectors.account import Account
from ml.detectors.protocol import Draw, Examples, Inputs, Learner, TrainingData
from ml.detectors.vocabulary import Vocabulary
from ml.features.catalogue import Feature
from ml.model.combination import robust_mean
from ml.model.model import Model
from ml.model.settings import ModelSettings
from ml.model.summary import Summary
from ml.series.frame import Frame
from ml.series.grid import Ints
from ml.series.scaling import Scaler
from ml.series.series import Rows, Series
from ml.settings import VIEW_NAMES, TrainingError
from ml.training import loop as training
from ml.training.injection import inject_faults, with_values

_CALIBRATION_BINS = 40_000
_INJECTED_VALUES = 2_000_000
# One training row in this many comes again without its normal, which is how a new NE looks.
_NEW_NE_EVERY = 8
# In squared spreads. A KPI that validation found constant must not alarm on rounding.
_LEAST_MEAN_ERROR = 0.1
_LEAST_USUAL_SCORE = 5e-3


@dataclass(frozen=True)
class Sample:
    series: Series
    outage: Ints
    """(row, bin): for how many bins a labelled outage has lasted; 0 outside one."""
    kpis: Sequence[str]
    features: Sequence[Feature]
    feature_window: int

    def some(self, bins: int) -> "Sample":
        """Rows at random that hold about so many bins."""
        count = bins // (self.outage.shape[1] - self.series.lead) + 1
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self.series))[:count]))

    def take(self, rows: Rows) -> "Sample":
        return replace(self, series=self.series.take(rows), outage=self.outage[rows])

    def with_injected_faults(self, model: Model, seed: int) -> "Sample":
        """Rows without a labelled outage, with faults of our own."""
        in_outage = self.outage.any(axis=1)
        clean = np.arange(len(self.series)) if in_outage.all() else np.flatnonzero(~in_outage)
        row_values = self.outage.shape[1] * (len(self.kpis) + len(self.features))
        count = min(_INJECTED_VALUES // row_values + 1, 4 * len(clean) + 100)
        rng = np.random.default_rng(seed)
        series = self.series.take(rng.choice(clean, count))
        spread = Frame.of(series, model.scaler).spread.double().numpy()
        values, lasted = inject_faults(series, spread, model.layout.smoothing, rng)
        series = with_values(series, values, self.kpis, self.features, self.feature_window)
        return replace(self, series=series, outage=lasted)


def fit_model(
    train: Sample,
    validation: Sample,
    detectors: Sequence[str],
    settings: ModelSettings,
    progress: Callable[[str], None],
) -> Model:
    for days, sample in (("training", train), ("validation", validation)):
        if not np.isfinite(sample.series.values[:, sample.series.lead :]).any():
            raise TrainingError(
                f"The {days} days hold no value of any watched KPI. Add data, or move `train.until` later."
            )
    series, columns = train.series, [feature.column for feature in train.features]
    vocabulary = Vocabulary.fit(series.context if settings.reads_context else [])
    model = Model.untrained(
        train.kpis, columns, series.grid, detectors, settings, Scaler.fit(series), vocabulary, settings.device
    )
    data = TrainingData(
        (_examples(model, _with_new_nes(train)), _examples(model, _with_new_nes(validation))),
        (
            _examples(model, train.with_injected_faults(model, settings.seed)),
            _examples(model, validation.with_injected_faults(model, 0)),
        ),
    )
    steps = settings.steps or training.default_steps(len(series) * series.grid.per_day, settings.batch)

    def loop(network: Learner, draw: Draw, draw_held_out: Draw, share: float) -> Account:
        return training.train(network, draw, draw_held_out, max(round(share * steps), 1), settings, progress)

    runs = {name: network.learn(data, partial(loop, network)) for name, network in model.networks.items()}
    summary = Summary(
        parameters=sum(weight.numel() for network in model.networks.values() for weight in network.parameters()),
        device=model.device.type,
        steps=sum(run.steps for run in runs.values()),
        categorical=tuple(vocabulary.categories),
        real=tuple(vocabulary.reals),
        labelled=bool(train.outage.any()),
        networks=runs,
    )
    # Calibrated where it will score.
    return replace(_calibrated(model.on_cpu(), validation.some(_CALIBRATION_BINS).series), summary=summary)


def _with_new_nes(sample: Sample) -> Sample:
    count = len(sample.series)
    again = np.random.default_rng(0).permutation(count)[: count // _NEW_NE_EVERY]
    grown = sample.take(np.concatenate([np.arange(count), again]))
    normal = grown.series.normal
    normal.ordinary[count:] = normal.resting[count:] = np.nan
    normal.days_held[count:] = 0
    return grown


def _inputs(model: Model, series: Series) -> Inputs:
    return Inputs.joined([inputs for _, _, inputs in model.prepared(series)])


def _examples(model: Model, sample: Sample) -> Examples:
    series = sample.series
    inputs = _inputs(model, series)
    outage = np.pad(sample.outage[:, series.lead :], ((0, 0), (model.lead_bins, 0)))
    return Examples(inputs, model.lead_bins, *(torch.from_numpy(a).to(model.device) for a in (outage, series.unstable)))


def _calibrated(model: Model, validation: Series) -> Model:
    with torch.no_grad():
        inputs = _inputs(model, validation)
        for detector in model.detectors.values():
            if (errors := model.assess(detector, inputs).error) is not None:
                means = [robust_mean(column, _LEAST_MEAN_ERROR) for column in errors.flatten(0, 1).T.numpy()]
                detector.mean_error.copy_(torch.tensor(means))
    model = replace(model, usual=dict.fromkeys([*VIEW_NAMES, *model.detectors], 1.0))
    scores = model.score(validation).by_detector
    return replace(model, usual={name: robust_mean(score, _LEAST_USUAL_SCORE) for name, score in scores.items()})
