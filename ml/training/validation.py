"""What a trained model does on the validation days: the scores that thresholds come from, and its challenge."""

import numpy as np

from ml.metrics import average_precision
from ml.model.forecast import forecast
from ml.model.model import Model
from ml.model.summary import Challenge
from ml.settings import FEWEST_DAYS_HELD
from ml.training.fit import Sample

# Two trainings on the same days differ by about this much.
_TOLERANCE = 0.02


def validation_peaks(model: Model, validation: Sample) -> dict[str, np.ndarray]:
    """Each row's day, and its highest score outside labelled outages. A new NE's is NaN."""
    series = validation.series
    scores = {"score": model.score(series).score}
    if model.forecaster is not None:
        scores["forecast"] = forecast(model, series).score
    counted = (validation.outage[:, series.lead :] == 0) & (series.normal.days_held >= FEWEST_DAYS_HELD)[:, None]
    peaks = {name: np.fmax.reduce(np.where(counted, score, np.nan), axis=1) for name, score in scores.items()}
    return peaks | {"day": series.day}


def challenge(champion: Model, challenger: Model, validation: Sample) -> Challenge:
    """Without labels: both look for faults injected into stable NEs' validation days, which neither learned from."""
    ours, theirs = ((m.layout.kpis, m.layout.features, list(m.detectors)) for m in (champion, challenger))
    if ours != theirs:
        return Challenge.waived("the configuration asks for other KPIs, features or detectors")
    stable = ~validation.series.unstable
    rows = stable if stable.any() else ~stable
    injected = validation.take(rows).with_injected_faults(challenger, seed=1)
    faulty = injected.outage[:, injected.series.lead :] > 0
    scores = (model.score(injected.series).score for model in (champion, challenger))
    old, new = (average_precision(score[~np.isnan(score)], faulty[~np.isnan(score)]) for score in scores)
    accepted = not new < old - _TOLERANCE
    figures = f"it finds planted faults with an AUC-PR of {new:.3f}, against {old:.3f}"
    verdict = f"{'accepted' if accepted else 'turned down'}: {figures}"
    return Challenge(accepted=accepted, verdict=verdict, champion_auc_pr=old, challenger_auc_pr=new)
