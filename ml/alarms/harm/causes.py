"""What the signs in a bin point to. Where they fit no cause, it is `unknown`."""

from typing import NamedTuple

import numpy as np

from ml.alarms import policy
from ml.alarms.harm.signs import Scene, Sign
from ml.alarms.harm.usual import log_ratio
from ml.alarms.policy import Cause, SignName
from ml.series.grid import Mask

_OF_RATIO: dict[SignName, Cause] = {"access": "access_failures", "drops": "drops", "handovers": "handover_failures"}


class Diagnosis(NamedTuple):
    cause: Cause
    clue: int | None = None
    """The column that speaks for it, beside the sign's own."""


class Diagnostician:
    def __init__(self, scene: Scene, signs: dict[SignName, Sign], harmed: dict[SignName, Mask]) -> None:
        self._scene = scene
        self._site_down = scene.most_of_site(signs["down"].shows)
        self._site_slow = scene.most_of_site(signs["slow"].shows & (scene.crowding.spreads == 0))
        self._site_noisy = scene.most_of_site(scene.bad_radio.spreads > 0)
        self._alone = np.bincount(scene.sites)[scene.sites] == 1
        self._sibling_out = scene.in_site(harmed["down"] | harmed["idle"]) > 0

    def diagnose(self, sign: SignName, ne: int, bin_number: int) -> Diagnosis:
        """`ne` and `bin_number` are places in the scene."""
        scene, at = self._scene, (ne, bin_number)
        if sign == "down":
            return Diagnosis("site_down" if self._site_down[at] else "cell_down")
        if sign == "idle":
            return Diagnosis("sleeping_cell")
        crowding, radio = scene.crowding.spreads[at], scene.bad_radio.spreads[at]
        if crowding >= policy.CROWDED_SPREADS and self._sibling_out[at]:
            return Diagnosis("traffic_shift", int(scene.crowding.column[at]))
        if sign == "slow" and self._site_slow[at] and not self._site_noisy[at]:
            return Diagnosis("transport")
        # A crowd makes noise too, so the stronger clue decides.
        if radio > crowding:
            return Diagnosis("interference", int(scene.bad_radio.column[at]))
        # A cell that is always full is congested when it slows down, but its failures may have any cause.
        if crowding and (sign == "slow" or (sign == "access" and crowding >= policy.CROWDED_SPREADS)):
            return Diagnosis("congestion", int(scene.crowding.column[at]))
        if sign != "slow":
            return Diagnosis(_OF_RATIO[sign])
        if self._alone[ne] and not self._is_busier(at):
            return Diagnosis("transport")
        return Diagnosis("unknown")

    def _is_busier(self, at: tuple[int, int]) -> bool:
        scene, traffic = self._scene, self._scene.roles.traffic
        return traffic is None or bool(log_ratio(scene.values[at][traffic], scene.expected[at][traffic]) > 0)
