"""Which days a model learns from, and which later ones calibrate it."""

from dataclasses import dataclass

import numpy as np

from pipelines.config.days import day_number
from pipelines.config.errors import NotYetError
from pipelines.ingest.elements import Elements
from pipelines.runtime.work import Work

_FEWEST_DAYS = 3
_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    train: list[int]
    validation: list[int]

    @property
    def days(self) -> range:
        return range(self.train[0], self.validation[-1] + 1)


def split_days(work: Work, elements: Elements) -> Split:
    """The newest days with data. A day less than half delivered, as the open day often is, does not count."""
    settings, per_day = work.domain.train, work.grid.per_day
    delivered = np.unique(np.concatenate([np.empty(0, np.int64), *elements.delivered.values()]))
    days, bins = np.unique(delivered // per_day, return_counts=True)
    usable = days[2 * bins >= per_day].tolist()
    if settings.until:
        usable = [day for day in usable if day < day_number(settings.until)]
    usable = usable[-settings.days :]
    if len(usable) < _FEWEST_DAYS:
        before = f" before `train.until: {settings.until}`" if settings.until else ""
        raise NotYetError(
            f"No model yet: it needs {_FEWEST_DAYS} days of data{before}, better 7 or more, "
            f"and there are {len(usable)}. The counters are kept. Add more days and run again."
        )
    held_out = max(1, round(len(usable) * _VALIDATION_SHARE))
    return Split(usable[:-held_out], usable[-held_out:])
