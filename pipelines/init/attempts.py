"""Finds the counter of the attempts behind a ratio that the vendor computed."""

import numpy as np

from ml.series.grid import Floats
from pipelines.init.kinds import level_kind
from pipelines.init.meanings import ATTEMPT, DROP, FAILURE, FILLER, RATIO, REQUEST, SETUP, SUCCESS, Bad, Meaning
from pipelines.init.sample import Sample

_NO_SUBJECT = rf"{SUCCESS}|{ATTEMPT}|{FAILURE}|{DROP}|{FILLER}|{SETUP}|{RATIO}|conn|connections?|e|lte|nr|def|all"
# Each data session takes about one of each of these, so the attempts at one weigh the others.
_SESSION = r"rrc|e ?rab|drb|call|session|service|data|ps|s 1|sig|ng|ue|context|init|initial|utran|cell|4 g|5 g"
_SESSION += r"|accessibility|retainability|fdd|tdd"
_FEWEST_FAILURES = 20


class AttemptFinder:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._by_subject: dict[frozenset[str], list[int]] = {}
        self._of_sessions: list[int] = []
        for index, name in enumerate(sample.names):
            meaning = Meaning.of(name)
            counts = meaning.says(f"{ATTEMPT}|{REQUEST}") and not meaning.says(f"{SUCCESS}|{FAILURE}|{DROP}")
            if counts and not level_kind(name, sample.values[index]):
                self._by_subject.setdefault(_subject(meaning), []).append(index)
                if meaning.says("rrc|e ?rab") and _is_of_sessions(meaning):
                    self._of_sessions.append(index)

    def find(self, index: int, bad: Bad) -> int | None:
        """A counter of the same subject, or else one of data sessions, if the values bear it out."""
        meaning = Meaning.of(self._sample.names[index])
        candidates = self._by_subject.get(_subject(meaning), [])
        if _is_of_sessions(meaning):
            candidates = [*candidates, *self._of_sessions]
        values = self._sample.values[index]
        share = values / (100 if np.nanmax(values) > 1.5 or (bad == "high" and self._sample.in_percent(meaning)) else 1)
        failed = share if bad == "high" else 1 - share
        return next((each for each in candidates if _bears_out(failed, self._sample.values[each])), None)


def _subject(meaning: Meaning) -> frozenset[str]:
    return frozenset(meaning.without(_NO_SUBJECT).split())


def _is_of_sessions(meaning: Meaning) -> bool:
    """Any further word, such as VoLTE or QCI 1, narrows it to some of them."""
    return not meaning.without(f"{_SESSION}|{_NO_SUBJECT}")


def _bears_out(failed: Floats, attempts: Floats) -> bool:
    """With the right attempts, the least that goes wrong is about one failure."""
    both = ~np.isnan(failed + attempts)
    if 2 * both.sum() <= np.isfinite(failed).sum():
        return False
    failed, attempts = failed[both], attempts[both]
    failures = (failed * attempts)[(failed > 0) & (failed < 1)]
    if len(failures) < _FEWEST_FAILURES:
        return bool(attempts.any())
    fewest = np.quantile(failures, 0.1)
    # Where no bin is free of failures, the least may well be many.
    return bool(fewest >= 0.2 and (fewest <= 20 or np.mean(failed == 0) < 0.2))
