"""A domain's model: its detectors with their scalers and vocabularies, trained, stored and scoring as one."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray

from ml import training
from ml.detectors.c_mtad_gat import CMtadGat
from ml.detectors.protocol import Detector, Inputs, Layout
from ml.detectors.vocabulary import Vocabulary
from ml.grid import Grid
from ml.scaling import Frame, Scaler
from ml.series import Series
from ml.settings import Device, ModelSettings, TrainingError

_FORMAT = 1
# The first gives the errors and expected values.
_DETECTORS: tuple[type[Detector], ...] = (CMtadGat,)
# In the largest tensor of a chunk: on a CPU it should stay in the cache.
_CHUNK_FLOATS = {"cpu": 2**22, "cuda": 2**27}
_SCALING_CHUNK_VALUES = 2**18
_CALIBRATION_BINS = 80_000
# One training row in this many comes again without its normal, which is how a new NE looks.
_NEW_NE_EVERY = 8
# In squared spreads. A KPI that validation found constant must not alarm on rounding.
_LEAST_MEAN_ERROR = 0.1
_BUILDING = threading.Lock()


@dataclass(frozen=True)
class Scores:
    """Of the bins after a series' lead."""

    score: NDArray[np.float32]
    """(row, bin); higher is worse. NaN where no KPI has a value, finite elsewhere."""
    by_detector: dict[str, NDArray[np.float32]]
    error: NDArray[np.float32]
    """(row, bin, kpi), in multiples of the KPI's mean validation error; NaN where it has no value."""
    expected: NDArray[np.float64]
    """(row, bin, kpi), in the KPI's own units."""


@dataclass(frozen=True, eq=False)
class Model:
    kpis: tuple[str, ...]
    grid: Grid
    settings: ModelSettings
    """With every size filled in."""
    scaler: Scaler
    vocabulary: Vocabulary
    detectors: tuple[Detector, ...]
    device: torch.device
    summary: dict[str, Any]
    """How training went, fit for JSON."""

    @property
    def lead_bins(self) -> int:
        return max(detector.lead_bins for detector in self.detectors)

    @property
    def mean_error(self) -> NDArray[np.float32]:
        """(kpi,), in squared spreads: what `Scores.error` has been divided by."""
        return self.detectors[0].mean_error.cpu().numpy().copy()

    @classmethod
    def train(
        cls,
        train: Series,
        validation: Series,
        kpis: Sequence[str],
        settings: ModelSettings,
        progress: Callable[[str], None],
    ) -> "Model":
        device = _device(settings.device)
        for days, series in (("training", train), ("validation", validation)):
            _check_fits(series, kpis, train.grid)
            if not np.isfinite(series.values[:, series.lead :]).any():
                raise TrainingError(
                    f"The {days} days hold no value of any watched KPI. Add data, or move `train.until` later."
                )
        vocabulary = Vocabulary.fit(train.context if settings.c_mtad_gat.context else [])
        layout = _layout(kpis, vocabulary, train.grid)
        for kind in _DETECTORS:
            settings = kind.sized(settings, layout, device)
        detectors = _build(layout, settings, device)
        model = cls(tuple(kpis), train.grid, settings, Scaler.fit(train), vocabulary, detectors, device, {})

        train_inputs, validation_inputs = model._training_inputs(train), model._training_inputs(validation)
        runs = {}
        for detector in detectors:
            samples = training.Samples(train_inputs, model.lead_bins, detector)
            held_out = training.Samples(validation_inputs, model.lead_bins, detector)
            steps = settings.steps or training.default_steps(len(samples), device)
            runs[detector.name] = training.train(detector, samples, held_out, steps, settings.seed, progress)
            model._calibrate(detector, validation)
        summary = {
            "parameters": sum(weight.numel() for detector in detectors for weight in detector.parameters()),
            "device": device.type,
            "steps": sum(run["steps"] for run in runs.values()),
            "categorical": list(vocabulary.categories),
            "real": list(vocabulary.reals),
            "detectors": runs,
        }
        return replace(model, summary=summary)

    def score(self, series: Series) -> Scores:
        """Safe to call from several threads. History that a short lead lacks counts as having no values."""
        _check_fits(series, self.kpis, self.grid)
        assessed = {detector.name: self._assess(detector, series) for detector in self.detectors}
        score, error, expected = assessed[self.detectors[0].name]
        return Scores(score, {name: parts[0] for name, parts in assessed.items()}, error, expected)

    def to_files(self) -> dict[str, bytes]:
        """By file name; JSON and safetensors only."""
        description = {
            "format": _FORMAT,
            "kpis": self.kpis,
            "grid": asdict(self.grid),
            "settings": self.settings.model_dump(),
            "vocabulary": asdict(self.vocabulary),
            "summary": self.summary,
        }
        files = {
            "model.json": json.dumps(description, indent=1, allow_nan=False).encode(),
            "scaler.safetensors": safetensors.numpy.save(asdict(self.scaler)),
        }
        for detector in self.detectors:
            # On a GPU a GRU's weights share one buffer, which safetensors refuses.
            weights = {name: tensor.cpu().clone() for name, tensor in detector.state_dict().items()}
            files[f"{detector.name}.safetensors"] = safetensors.torch.save(weights)
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], device: Device = "auto") -> "Model":
        description = json.loads(files["model.json"])
        if description["format"] != _FORMAT:
            raise TrainingError(
                f"The model is stored in format {description['format']}, and this kpiwatch reads format {_FORMAT}. "
                "Use the release that trained it, or train again."
            )
        kpis, grid, place = tuple(description["kpis"]), Grid(**description["grid"]), _device(device)
        settings = ModelSettings.model_validate(description["settings"])
        vocabulary = Vocabulary(**description["vocabulary"])
        detectors = _build(_layout(kpis, vocabulary, grid), settings, place)
        for detector in detectors:
            detector.load_state_dict(safetensors.torch.load(files[f"{detector.name}.safetensors"]))
        scaler = Scaler(**safetensors.numpy.load(files["scaler.safetensors"]))
        return cls(kpis, grid, settings, scaler, vocabulary, detectors, place, description["summary"])

    def _inputs(self, series: Series, frame: Frame) -> Inputs:
        # Most rows start together, and reading the local clock is slow.
        starts, start_of_row = np.unique(series.first_bin, return_inverse=True)
        bins = starts[:, None] + np.arange(series.values.shape[1])
        calendar = np.stack([self.grid.second_of_day(bins) // 3600, self.grid.weekday(bins)], 2)[start_of_row]
        arrays = calendar, *self.vocabulary.encode(series.context)
        return Inputs(frame.residual(series.values), frame.level, frame.known, *map(torch.from_numpy, arrays))

    def _training_inputs(self, series: Series) -> Inputs:
        """Every row, and some again as a new NE's, with `lead_bins` before and room for a sample to end after."""
        again = series.take(np.random.default_rng(0).permutation(len(series))[: len(series) // _NEW_NE_EVERY])
        again = replace(again, normal=np.full_like(again.normal, np.nan))
        bins = series.values.shape[1]
        step = max(_SCALING_CHUNK_VALUES // (bins * len(self.kpis)), 1)
        room = max(detector.sample_bins - detector.sample_lead for detector in self.detectors)
        parts = []
        for whole in (series, again):
            for row in range(0, len(whole), step):
                part = whole.take(slice(row, row + step)).between(series.lead, bins, self.lead_bins)
                parts.append(self._inputs(part, self.scaler.frame(part)).extended(room))
        return Inputs.joined(parts).to(self.device)

    def _assess(
        self, detector: Detector, series: Series
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float64]]:
        """The score, the errors and the expected values."""
        rows, bins, kpis = series.values.shape
        score = np.empty((rows, bins - series.lead), dtype=np.float32)
        error = np.empty((*score.shape, kpis), dtype=np.float32)
        expected = np.empty(error.shape)
        chunk_bins = max(_CHUNK_FLOATS[self.device.type] // detector.floats_per_bin, 2 * detector.lead_bins)
        with torch.inference_mode():
            for at in _chunks(rows, bins - series.lead, detector.lead_bins, chunk_bins):
                part = series.take(at[0]).between(
                    series.lead + at[1].start, series.lead + at[1].stop, detector.lead_bins
                )
                frame = self.scaler.frame(part)
                part_score, prediction = detector.assess(self._inputs(part, frame).to(self.device))
                score[at], error[at] = part_score.cpu().numpy(), prediction.error.cpu().numpy()
                expected[at] = frame.values(prediction.expected.cpu()).numpy()
        return score, error, expected

    def _calibrate(self, detector: Detector, validation: Series) -> None:
        rows = np.flatnonzero(np.isfinite(validation.values[:, validation.lead :]).any(axis=(1, 2)))
        count = max(_CALIBRATION_BINS // (validation.values.shape[1] - validation.lead), 1)
        sample = validation.take(np.random.default_rng(0).permutation(rows)[:count])
        errors = self._assess(detector, sample)[1].reshape(-1, len(self.kpis))
        detector.mean_error.copy_(torch.tensor([_robust_mean(column) for column in errors.T]))


def _robust_mean(errors: NDArray[np.float32]) -> float:
    """Each error counts up to 25 times the result (five standard deviations), so that faults hardly move it."""
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return 1.0
    mean = max(float(np.median(errors)), _LEAST_MEAN_ERROR)
    # Few rounds, from below: at the fixed point, a fault in one bin of 25 would set the mean alone.
    for _ in range(2):
        mean = max(float(np.minimum(errors, 25 * mean).mean()), _LEAST_MEAN_ERROR)
    return mean


def _chunks(rows: int, bins: int, lead: int, chunk_bins: int) -> Iterator[tuple[slice, slice]]:
    """Covers (row, bin) with blocks of about `chunk_bins` bins."""
    width = max(min(bins, chunk_bins), 1)
    height = max(chunk_bins // (width + lead // 2), 1)
    for row in range(0, rows, height):
        for start in range(0, bins, width):
            yield slice(row, row + height), slice(start, min(start + width, bins))


def _check_fits(series: Series, kpis: Sequence[str], grid: Grid) -> None:
    if series.values.shape[2] != len(kpis) or series.grid.period_s != grid.period_s:
        raise ValueError(
            f"the series has {series.values.shape[2]} KPIs every {series.grid.period_s} s, "
            f"and the model {len(kpis)} every {grid.period_s} s"
        )


def _layout(kpis: Sequence[str], vocabulary: Vocabulary, grid: Grid) -> Layout:
    return Layout(len(kpis), tuple(map(len, vocabulary.categories.values())), len(vocabulary.reals), grid)


def _build(layout: Layout, settings: ModelSettings, device: torch.device) -> tuple[Detector, ...]:
    # torch's layers take their first weights from the global generator, so borrow it and put it back.
    with _BUILDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        return tuple(kind(layout, settings).to(device).eval() for kind in _DETECTORS)


def _device(wanted: Device) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        raise TrainingError(
            "`device: cuda` is set, but PyTorch finds no GPU. Install a CUDA build of PyTorch on a machine "
            "with one, or set `device: auto`."
        )
    return torch.device("cpu")
