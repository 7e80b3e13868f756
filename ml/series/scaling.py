"""What the training days say of each KPI across the fleet."""

from dataclasses import dataclass

import numpy as np

from ml.series.grid import Floats
from ml.series.series import Series

# The least spread, as a share of the fleet's typical one.
_FLEET_FLOOR = 0.05
# The same for counts, in events.
_COUNT_FLOOR = 0.5
_FIT_VALUES_PER_KPI = 200_000


@dataclass(frozen=True)
class Scaler:
    """Each array is (kpi,), in the KPI's units."""

    centre: Floats
    """Stands in for the normal of an NE without history."""
    width: Floats
    """The spread about `centre`."""
    floor: Floats
    """The least spread, so that a constant counter's first step is not infinite."""

    @classmethod
    def fit(cls, series: Series) -> "Scaler":
        rows, bins, kpis = series.values.shape
        sample = series.take(slice(None, None, max(rows * bins // _FIT_VALUES_PER_KPI, 1)))
        centre, width, floor = np.zeros(kpis), np.ones(kpis), np.ones(kpis)
        for kpi in range(kpis):
            values, spreads = sample.values[..., kpi], sample.normal.spread[..., kpi]
            values, spreads = values[np.isfinite(values)], spreads[spreads > 0]
            if not len(values):
                continue
            centre[kpi] = np.median(values)
            deviations = np.abs(values - centre[kpi])
            deviations = deviations[deviations > 0]
            # Of only a few deviations, the median may be a spike.
            varies = len(deviations) >= 8
            width[kpi] = 1.5 * np.median(deviations) if varies else 0.1 * abs(centre[kpi]) or 1.0
            typical = min(np.median(spreads), width[kpi]) if len(spreads) else width[kpi]
            floor[kpi] = _FLEET_FLOOR * (typical if varies else width[kpi])
            # One more event is no news in a count, however rare. A flag or a ratio stuck at 1 is no count.
            if not (values % 1).any() and np.abs(values).max() != 1:
                floor[kpi] = max(floor[kpi], _COUNT_FLOOR)
        return cls(centre, width, floor)
