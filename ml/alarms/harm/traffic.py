"""How much traffic was not carried. Arrays are `(ne, bin)`."""

import numpy as np

from ml.alarms import policy
from ml.alarms.harm.signs import REPORTED, Scene
from ml.alarms.harm.usual import log_ratio
from ml.series.grid import Floats, Mask

# A busy hour is followed by busy hours: so much of its excess is expected at once, and it fades over some hours.
_CARRIED_OVER, _FADES_S = 0.85, 4 * 3600
_LARGEST_EXCESS = np.log(1.5)


def lost_traffic(scene: Scene, out: Mask, harmed: Mask) -> tuple[Floats, Floats]:
    """What each NE did not carry, and its part of what its siblings carried beyond their usual.

    `out` is down or idle, and `harmed` is that or anything else.
    """
    column = scene.roles.traffic
    if column is None:
        return np.full(out.shape, np.nan), np.full(out.shape, np.nan)
    carried = np.where(scene.values[..., REPORTED] == 0, 0, scene.values[..., column])
    expected = scene.expected[..., column] * _level_before(scene, carried, scene.expected[..., column], harmed)
    missing = expected - carried
    lost = np.where(out, np.fmax(missing, 0), 0)
    gained, site_lost = scene.in_site(np.where(out, 0, -missing)), scene.in_site(lost)
    gained *= gained > policy.LEAST_TAKEN_OVER * scene.in_site(np.where(out, 0, expected))
    is_loss = out | (missing > policy.LEAST_MISSING * expected)
    return missing * is_loss, gained * lost / np.where(site_lost > 0, site_lost, np.inf)


def _level_before(scene: Scene, carried: Floats, usual: Floats, harmed: Mask) -> Floats:
    """The factor on the usual that the site's last unharmed hour leads one to expect."""
    period_s, places = scene.usual.grid.period_s, np.arange(carried.shape[1])
    calm = scene.in_site(harmed) == 0
    counted, first = calm & ~np.isnan(carried + usual), np.maximum(places + 1 - max(3600 // period_s, 1), 0)

    def hour_sums(cells: Floats) -> Floats:
        sums = np.pad(np.where(counted, cells, 0).cumsum(axis=1), ((0, 0), (1, 0)))
        return sums[:, 1:] - sums[:, first]

    excess = np.nan_to_num(log_ratio(hour_sums(carried), hour_sums(usual))).clip(-_LARGEST_EXCESS, _LARGEST_EXCESS)
    last_calm = np.maximum.accumulate(np.where(calm, places, -1), axis=1)
    weight = _CARRIED_OVER * np.exp(-(places - last_calm) * period_s / _FADES_S) * (last_calm >= 0)
    return np.exp(weight * np.take_along_axis(excess, np.maximum(last_calm, 0), axis=1))
