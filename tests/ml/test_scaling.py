import numpy as np
import pytest

from ml.grid import Grid
from ml.scaling import Scaler
from ml.series import Series


def series_of(values, normal, spread):
    values = np.asarray(values, dtype=np.float64)[None, :, None]
    normal, spread = (np.full(values.shape, level, dtype=np.float32) for level in (normal, spread))
    return Series(values, normal, spread, np.zeros(1, dtype=np.int64), 0, [{}], Grid(3600))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e12, -1])
def test_residuals_have_no_unit_and_invert(unit):
    series = series_of(np.array([100.5, 110, 150, 99, 50, 0, np.nan]) * unit, 100 * unit, 10 * abs(unit))
    frame = Scaler.fit(series).frame(series)
    residual = frame.residual(series.values)
    np.testing.assert_allclose(residual[0, :4, 0] * np.sign(unit), [0.05, 1, 5, -0.1], rtol=0.01)
    assert residual[0, 5, 0].abs() > 30, "a counter that stops is worse than its ten spreads"
    np.testing.assert_allclose(frame.values(residual), series.values, atol=1e-3 * abs(unit))


def test_one_more_event_in_a_rare_count_is_small():
    series = series_of([0] * 50 + [1, 2], 0, 0)
    assert Scaler.fit(series).frame(series).residual(series.values)[0, 50, 0] <= 2
