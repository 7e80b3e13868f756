"""USAD, and the LSTM forecast."""

from typing import TYPE_CHECKING

from ml.detectors.spec import DetectorSpec
from ml.detectors.usad.settings import UsadSettings

if TYPE_CHECKING:
    from ml.detectors.protocol import Learner


def _networks() -> list[type["Learner"]]:
    from ml.detectors.usad.forecaster import LstmForecaster
    from ml.detectors.usad.network import Usad

    return [Usad, LstmForecaster]


DETECTOR = DetectorSpec(description="The USAD detector, and the forecast.", settings=UsadSettings, networks=_networks)
