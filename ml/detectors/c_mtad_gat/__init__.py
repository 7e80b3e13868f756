"""C-MTAD-GAT."""

from typing import TYPE_CHECKING

from ml.detectors.c_mtad_gat.settings import CMtadGatSettings
from ml.detectors.spec import DetectorSpec

if TYPE_CHECKING:
    from ml.detectors.protocol import Learner


def _networks() -> list[type["Learner"]]:
    from ml.detectors.c_mtad_gat.network import CMtadGat

    return [CMtadGat]


DETECTOR = DetectorSpec(description="The C-MTAD-GAT detector.", settings=CMtadGatSettings, networks=_networks)
