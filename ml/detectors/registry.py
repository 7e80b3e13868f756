"""Every detector by name: the `DETECTOR` that each folder in `DETECTOR_NAMES` declares."""

from collections.abc import Iterable
from importlib import import_module

from ml.detectors.spec import DetectorSpec
from ml.settings import DETECTOR_NAMES

DETECTORS: dict[str, DetectorSpec] = {name: import_module(f"ml.detectors.{name}").DETECTOR for name in DETECTOR_NAMES}


def any_reads_features(names: Iterable[str]) -> bool:
    return any(DETECTORS[name].reads_features for name in names)
