import numpy as np
import pytest

from ml.series.frame import Frame, as_singles
from ml.series.grid import Grid
from ml.series.scaling import Scaler
from ml.series.series import Normal, Series


def frame_of(values, level, spread, gain=1, bad=0, grain=0):
    values = np.asarray(values, dtype=np.float64)[None, :, None]
    filled = {"ordinary": level, "resting": level, "spread": spread, "gain": gain, "waking": np.nan, "days_held": 1e3}
    arrays = {
        name: np.full((1, *shape), filled.get(name, 0), bool if name == "weekend" else np.float32)
        for name, shape in Normal.shapes(24, 1, 0).items()
    }
    start = np.zeros(1, dtype=np.int64)
    by_bin = values, values[..., :0], np.full(values.shape, grain, np.float32), values[..., 0] > np.inf
    series = Series(*by_bin, Normal(**arrays), start, start, 0, [{}], start > 0, np.float32([bad]), Grid(3600))
    return Frame.of(series, Scaler.fit(series)), as_singles(values)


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


def test_a_move_in_the_good_direction_is_expected_and_a_bad_one_never_becomes_so():
    frame, values = frame_of([100, 200, 50], 100, 10, gain=0.5, bad=-1)
    assert (frame.residual(values, frame.expected(values))[0, :, 0] != 0).tolist() == [False, False, True]


def test_one_failure_in_three_attempts_is_no_news_and_a_third_of_a_thousand_is():
    frames = [frame_of([1] * 20 + [2 / 3], 0.999, 0.001, grain=1 / attempts) for attempts in (3, 1000)]
    few, many = (frame.residual(values, frame.normal)[0, -1, 0] for frame, values in frames)
    assert many < -30 < -2 < few
