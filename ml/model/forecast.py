"""Forecasts each NE's next bins, and has a detector judge the forecast."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ml.detectors.protocol import Forecaster, Inputs, Reconstructor
from ml.model.model import Model
from ml.series.frame import Frame
from ml.series.grid import Singles
from ml.series.series import Series

# Traffic wanders for hours with nothing wrong, so a KPI without a bad direction counts for less.
_UNDIRECTED = 0.25


class Forecast(NamedTuple):
    """Of the bins after a series' lead. The first four are (row, bin, kpi), in the KPIs' units."""

    low: Singles
    median: Singles
    high: Singles
    normal: Singles
    score: Singles
    """(row, bin): the root of the detector's largest error, were the forecast to come true. NaN without one."""
    worst: np.ndarray
    """(row, bin): the KPI with the largest error then."""


def forecast(model: Model, series: Series) -> Forecast:
    """The bins come in whole lots of the horizon, and no lot sees its own values or later ones."""
    weight = torch.tensor(np.where(series.bad == 0, _UNDIRECTED, 1), dtype=torch.float32, device=model.device)
    forecaster = model.forecaster
    if forecaster is None:
        raise ValueError("none of the model's detectors forecasts")
    horizon, parts = forecaster.horizon, []
    # What is known of the bins to come is what was known of the last one seen.
    bins = np.arange(series.values.shape[1])
    last_seen = np.maximum(bins - (bins - series.lead) % horizon - 1, 0)
    unseen = replace(series, grain=series.grain[:, last_seen], holiday=series.holiday[:, last_seen])
    row = 0
    with torch.inference_mode():
        for values, _, inputs in model.prepared(series):
            part = unseen.take(slice(row, row + len(values))).between(series.lead, len(bins), model.lead_bins)
            parts.append(_forecast(model, forecaster, Frame.of(part, model.scaler), inputs, weight))
            row += len(values)
    return Forecast(*(torch.cat(tensors).cpu().numpy() for tensors in zip(*parts, strict=True)))


def _forecast(model: Model, forecaster: Forecaster, frame: Frame, inputs: Inputs, weight: Tensor) -> tuple[Tensor, ...]:
    judge = next(detector for detector in model.detectors.values() if isinstance(detector, Reconstructor))
    lead = model.lead_bins
    horizon, seen = forecaster.horizon, inputs.between(lead - forecaster.sample_lead)
    drift = forecaster.forecast(seen).cpu()
    # A KPI gets a forecast if it had a value in the horizon before.
    recent = seen.drift[:, :-1].unfold(1, forecaster.sample_lead, horizon)[..., -horizon:]
    stale = recent.isnan().all(3).repeat_interleave(horizon, 1).cpu()
    drift = functional.pad(drift.masked_fill(stale[..., None], torch.nan), (0, 0, 0, 0, lead, 0))
    low, median, high = (frame.values(quantile, frame.normal) for quantile in drift.unbind(3))

    expected = frame.expected(median)
    future = frame.residual(median, expected)[:, lead:].unflatten(1, (-1, horizon)).to(model.device)
    past = inputs.residual[:, lead - judge.sample_lead : -1].unfold(1, judge.sample_lead, horizon).mT
    error, _ = judge.reconstruct(torch.cat([past, future], 2).flatten(0, 1))
    # A degradation begins in one KPI, which a mean over all of them would hide.
    largest, worst = (error * weight).nan_to_num(-1).max(2)
    judged = (part.reshape(len(future), -1) for part in (largest.sqrt(), worst))
    return *(part[:, lead:] for part in (low, median, high, expected)), *judged
