import numpy as np
import pytest

from ml.grid import Grid
from ml.scaling import Scaler, as_singles
from ml.series import Normal, Series


def frame_of(values, level, spread, gain=1):
    values = np.asarray(values, dtype=np.float64)[None, :, None]
    filled = {"ordinary": level, "resting": level, "spread": spread, "gain": gain}
    arrays = {
        name: np.full((1, *shape), filled.get(name, 0), bool if name == "weekend" else np.float32)
        for name, shape in Normal.shapes(24, 1, 0).items()
    }
    start = np.zeros(1, dtype=np.int64)
    series = Series(values, values[..., :0], Normal(**arrays), start, start, 0, [{}], np.zeros(1, bool), Grid(3600))
    return Scaler.fit(series).frame(series), as_singles(values)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e12, -1])
def test_residuals_have_no_unit_and_invert(unit):
    frame, values = frame_of(np.array([100.5, 110, 150, 99, 50, 0, np.nan]) * unit, 100 * unit, 10 * abs(unit))
    residual = frame.residual(values, frame.normal)
    np.testing.assert_allclose(residual[0, :4, 0] * np.sign(unit), [0.05, 1, 5, -0.1], rtol=0.01)
    assert residual[0, 5, 0].abs() > 30, "a counter that stops is worse than its ten spreads"
    np.testing.assert_allclose(frame.values(residual, frame.normal), values, atol=1e-3 * abs(unit))


def test_one_more_event_in_a_rare_count_is_small():
    frame, values = frame_of([0] * 50 + [1, 2], 0, 0)
    assert frame.residual(values, frame.normal)[0, 50, 0] <= 2


def test_the_old_level_and_the_one_that_has_lasted_are_both_expected():
    frame, values = frame_of([100, 200, 60, 300], 100, 10, gain=2)
    residual = frame.residual(values, frame.expected(values))[0, :, 0]
    assert residual[0] == residual[1] == 0
    assert residual[2] < -4 < 4 < residual[3]
