"""A domain's model: its networks with their scaler and vocabulary, stored and scoring as one."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from ml.detectors.evidence import fading, gather
from ml.detectors.protocol import Assessment, Detector, Forecaster, Inputs, Layout, Learner
from ml.detectors.registry import DETECTORS
from ml.detectors.vocabulary import Vocabulary
from ml.model.combination import combine
from ml.model.cuda import find_device
from ml.model.settings import ModelSettings
from ml.model.summary import Summary
from ml.series.frame import Frame, as_singles, asinh
from ml.series.grid import Grid, Ints, Mask, Singles
from ml.series.scaling import Scaler
from ml.series.series import Series
from ml.settings import Device, TrainingError

_FORMAT = 1
# In the largest tensor of a chunk: on a CPU it should stay in the cache.
_CHUNK_FLOATS = {"cpu": 2**21, "cuda": 2**27}
_CHUNK_VALUES = {"cpu": 2**18, "cuda": 2**23}
_LARGEST_FEATURE = 4.0
_BUILDING = threading.Lock()

_Arrays = dict[str, np.ndarray]


class Scores(NamedTuple):
    """Of the bins after a series' lead."""

    score: Singles
    """(row, bin); higher is worse. NaN where no KPI has a value, finite elsewhere."""
    by_detector: dict[str, Singles]
    error: Singles
    """(row, bin, kpi): each KPI's part in the score, in squared spreads; NaN where it has no value."""
    expected: Singles
    """(row, bin, kpi), in the KPI's own units."""
    worst_error: Singles
    """(row, bin): the largest of a KPI's errors, in multiples of its mean validation error."""
    confidence: Singles
    """(row, bin): NaN if no detector gives one."""
    kind: Ints
    """(row, bin): the kind of outage that it is nearest to; -1 if no detector tells kinds apart."""
    fading: Mask
    """(row, bin): the evidence has fallen away, and only the bins before keep the score up."""
    normal: Singles
    """(row, bin, kpi)."""


@dataclass(frozen=True, eq=False)
class Model:
    layout: Layout
    settings: ModelSettings
    """With every size filled in."""
    scaler: Scaler
    vocabulary: Vocabulary
    networks: dict[str, Learner]
    device: torch.device
    usual: dict[str, float]
    """Each detector's mean score on the validation days."""
    summary: Summary

    @classmethod
    def untrained(
        cls,
        kpis: Sequence[str],
        features: Sequence[str],
        grid: Grid,
        detectors: Sequence[str],
        settings: ModelSettings,
        scaler: Scaler,
        vocabulary: Vocabulary,
        device: Device,
    ) -> "Model":
        place = find_device(device)
        counts = tuple(map(len, vocabulary.categories.values()))
        layout = Layout(
            tuple(kpis), tuple(features), counts, len(vocabulary.reals), grid, settings.smoothing_bins(grid)
        )
        chosen = [name for name in DETECTORS if name in detectors]
        settings = settings.sized(chosen, grid, len(kpis))
        networks = {}
        for name in chosen:
            for kind in DETECTORS[name].networks():
                # torch's layers take their first weights from the global generator, so borrow it and put it back.
                with _BUILDING, torch.random.fork_rng(devices=[]):
                    torch.default_generator.manual_seed(settings.seed)
                    networks[kind.name] = kind(layout, settings.of(name)).to(place).eval()
        return cls(layout, settings, scaler, vocabulary, networks, place, {}, Summary())

    def on_cpu(self) -> "Model":
        """Moves the networks themselves."""
        networks = {name: network.cpu() for name, network in self.networks.items()}
        return replace(self, networks=networks, device=torch.device("cpu"))

    @property
    def detectors(self) -> dict[str, Detector]:
        return {name: network for name, network in self.networks.items() if isinstance(network, Detector)}

    @property
    def forecaster(self) -> Forecaster | None:
        return next((network for network in self.networks.values() if isinstance(network, Forecaster)), None)

    @property
    def lead_bins(self) -> int:
        return self.settings.lead_bins(self.layout.grid)

    def score(self, series: Series) -> Scores:
        """Safe to call from several threads. History that a short lead lacks counts as having no values."""
        with torch.inference_mode():
            parts = [self._score(*part, np.abs(series.bad) == 1) for part in self.prepared(series)]
        by_detector, details = map(_concatenated, zip(*parts, strict=True))
        score = combine(by_detector, self.usual, series.unstable, self.summary.labelled)
        return Scores(score, by_detector, **details)

    def confidence(self, series: Series) -> Singles:
        """As in `score`, but runs only the detector that gives it."""
        givers = [detector for name, detector in self.detectors.items() if DETECTORS[name].gives_confidence]
        if not givers:
            return np.full(series.values[:, series.lead :, 0].shape, np.nan, dtype=np.float32)
        with torch.inference_mode():
            parts = [self.assess(givers[0], inputs).confidence for *_, inputs in self.prepared(series)]
        return torch.cat([part for part in parts if part is not None]).cpu().numpy()

    def prepared(self, series: Series) -> Iterator[tuple[Tensor, Frame, Inputs]]:
        """A few rows at a time, with exactly `lead_bins` of history: their values, their frame and their inputs."""
        _, bins, kpis = series.values.shape
        if kpis != len(self.layout.kpis) or series.grid.period_s != self.layout.grid.period_s:
            raise ValueError(f"a series of {kpis} KPIs every {series.grid.period_s} s does not fit the model")
        if not len(series):
            raise ValueError("a series without rows cannot be scored")
        step = _CHUNK_VALUES[self.device.type] // (bins * kpis) + 1
        for row in range(0, len(series), step):
            part = series.take(slice(row, row + step)).between(series.lead, bins, self.lead_bins)
            values, frame = as_singles(part.values), Frame.of(part, self.scaler)
            residual = frame.residual(values, frame.expected(values))
            centre = torch.from_numpy(part.normal.feature_centre)[:, None]
            width = torch.from_numpy(part.normal.feature_width)[:, None]
            features = asinh(((as_singles(part.features) - centre) / width).nan_to_num().clamp(-1e3, 1e3))
            inputs = Inputs(
                residual,
                frame.unexplained(residual),
                frame.residual(values, frame.normal),
                frame.level,
                frame.known,
                features.clamp(-_LARGEST_FEATURE, _LARGEST_FEATURE),
                frame.calendar,
                *map(torch.from_numpy, self.vocabulary.encode(part.context)),
            )
            yield values, frame, inputs.to(self.device)

    def assess(self, detector: Detector, inputs: Inputs) -> Assessment:
        """Of the bins after `lead_bins`, in blocks that suit the device."""
        rows, bins, _ = inputs.residual.shape
        lead = self.lead_bins
        block = max(_CHUNK_FLOATS[self.device.type] // detector.floats_per_bin, 2 * detector.lead_bins, 1)
        width = min(bins - lead, block)
        height = max(block // (width + detector.smoothing), 1)

        def joined(parts: list[Assessment], axis: int) -> Assessment:
            columns = zip(*parts, strict=True)
            return Assessment(*(None if column[0] is None else torch.cat(column, axis) for column in columns))  # type: ignore[arg-type]

        def along(part: Inputs) -> Assessment:
            starts = range(lead, bins, width)
            return joined([detector.assess(part.between(at - detector.lead_bins, at + width)) for at in starts], 1)

        return joined([along(inputs.take(slice(row, row + height))) for row in range(0, rows, height)], 0)

    def _score(self, values: Tensor, frame: Frame, inputs: Inputs, directed: Mask) -> tuple[_Arrays, _Arrays]:
        """Each detector's score, and by name the fields of `Scores` that follow `by_detector`."""
        lead, smoothing = self.lead_bins, self.layout.smoothing
        views = {"seasonal": inputs.residual, "relations": inputs.unexplained}
        assessed = {name: self.assess(detector, inputs) for name, detector in self.detectors.items()}
        recent = {name: view[:, lead - smoothing + 1 :] for name, view in views.items()}
        scores = {name: gather(view, smoothing) for name, view in recent.items()}
        # Among dozens of counters, one success rate would count for too little.
        quality = gather(recent["seasonal"][..., directed.nonzero()[0].tolist()], smoothing).nan_to_num()
        scores["quality"] = quality.masked_fill(scores["seasonal"].isnan(), torch.nan)
        scores |= {name: assessment.score for name, assessment in assessed.items()}
        # A KPI that the others do not explain is more to blame than those that merely follow the traffic.
        error = inputs.residual[:, lead:].abs() * torch.maximum(*(view[:, lead:].abs() for view in views.values()))
        expected = frame.expected(values)[:, lead:]
        predictor = next((a for a in assessed.values() if a.error is not None), Assessment(error, error))
        assert predictor.error is not None
        if predictor.expected is not None and not frame.known.all():
            # Without a normal of the NE's own, the network's guess from its context is the better one.
            guess = torch.nn.functional.pad(predictor.expected.cpu(), (0, 0, lead, 0))
            expected = expected.where(frame.known[:, lead:], frame.values(guess, frame.normal)[:, lead:])
        confidences = (a.confidence for a in assessed.values() if a.confidence is not None)
        kinds = (a.kind for a in assessed.values() if a.kind is not None)
        details = {
            "error": error,
            "expected": expected,
            "worst_error": predictor.error.nan_to_num().amax(2),
            "confidence": next(confidences, torch.full(error.shape[:2], torch.nan)),
            "kind": next(kinds, torch.full(error.shape[:2], -1)),
            "fading": fading(list(recent.values()), smoothing),
            "normal": frame.normal[:, lead:],
        }
        return _on_cpu(scores), _on_cpu(details)

    def to_files(self) -> dict[str, bytes]:
        """By file name; JSON and safetensors only."""
        description = {
            "format": _FORMAT,
            "kpis": self.layout.kpis,
            "features": self.layout.features,
            "grid": asdict(self.layout.grid),
            "detectors": list(self.detectors),
            "settings": self.settings.model_dump(),
            "vocabulary": asdict(self.vocabulary),
            "usual": self.usual,
            "summary": self.summary.model_dump(exclude_unset=True),
        }
        files = {
            "model.json": json.dumps(description, indent=1, allow_nan=False).encode(),
            "scaler.safetensors": safetensors.numpy.save(asdict(self.scaler)),
        }
        for name, network in self.networks.items():
            # On a GPU a GRU's weights share one buffer, which safetensors refuses.
            weights = {key: tensor.cpu().clone() for key, tensor in network.state_dict().items()}
            files[f"{name}.safetensors"] = safetensors.torch.save(weights)
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], device: Device = "cpu") -> "Model":
        stored = json.loads(files["model.json"])
        if stored["format"] > _FORMAT:
            raise TrainingError(
                f"The model is stored in format {stored['format']}, and this kpiwatch reads format {_FORMAT}. "
                "Upgrade kpiwatch."
            )
        model = cls.untrained(
            stored["kpis"],
            stored["features"],
            Grid(**stored["grid"]),
            stored["detectors"],
            ModelSettings.model_validate(stored["settings"]),
            Scaler(**safetensors.numpy.load(files["scaler.safetensors"])),
            Vocabulary(**stored["vocabulary"]),
            device,
        )
        for name, network in model.networks.items():
            network.load_state_dict(safetensors.torch.load(files[f"{name}.safetensors"]))
        return replace(model, usual=stored["usual"], summary=Summary.model_validate(stored["summary"]))


def _on_cpu(tensors: Mapping[str, Any]) -> _Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def _concatenated(parts: Sequence[_Arrays]) -> _Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
