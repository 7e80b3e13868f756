"""Numbered model versions: their files, and which one serves a day."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ml.features.catalogue import Feature
from ml.grid import Grid
from ml.settings import Device
from pipelines import storage
from pipelines.config.values import spell_duration
from pipelines.days import day_number, to_datetime
from pipelines.errors import KpiwatchError, NotYetError
from pipelines.lake.tables import MODEL_VERSIONS
from pipelines.memory import keep_freed_memory
from pipelines.training.reading import Reading
from pipelines.work import Work

if TYPE_CHECKING:
    from ml.model import Model

VALIDATION_FILE = "validation.safetensors"


@dataclass(frozen=True)
class ModelVersion:
    number: int
    serves_from: int
    validated_until: int
    reading: Reading
    features: tuple[Feature, ...]
    detectors: tuple[str, ...]
    horizon: int | None
    folder: str
    checksums: tuple[tuple[str, str], ...]
    device: Device

    def load(self) -> "Model":
        """For a task, which has one core."""
        import torch

        torch.set_num_threads(1)
        keep_freed_memory()
        return _load(self)

    def file(self, name: str) -> bytes:
        try:
            content = storage.read_bytes(f"{self.folder}/{name}")
        except FileNotFoundError:
            raise KpiwatchError(f"{self.folder}/{name} is missing. Restore it from a backup.") from None
        if (name, hashlib.sha256(content).hexdigest()) not in self.checksums:
            raise KpiwatchError(f"{self.folder}/{name} is not the file that was stored. Restore it from a backup.")
        return content


def model_versions(work: Work) -> list[ModelVersion]:
    """Oldest first."""
    rows = sorted(work.table(MODEL_VERSIONS).records(), key=lambda row: row["model_version"])
    # A model trained on a GPU scores on a CPU, so `cuda` insists only for training.
    device: Device = "cpu" if work.domain.model.device == "cpu" else "auto"
    versions = []
    for row in rows:
        features = tuple(Feature.from_dict(json.loads(definition)) for definition in row["features"])
        reading = Reading(
            Grid(row["period_s"], work.grid.timezone),
            tuple(row["kpis"]),
            tuple(feature.column for feature in features),
            row["lead_bins"],
            day_number(rows[0]["serves_from"]),
        )
        version = ModelVersion(
            number=row["model_version"],
            serves_from=day_number(row["serves_from"]),
            validated_until=day_number(row["validated_until"]),
            reading=reading,
            features=features,
            detectors=tuple(row["detectors"]),
            horizon=row["horizon_bins"],
            folder=work.uri(f"models/{row['model_version']}"),
            checksums=tuple(row["checksums"]),
            device=device,
        )
        versions.append(version)
    return versions


def usable_versions(work: Work) -> list[ModelVersion]:
    versions = model_versions(work)
    if not versions:
        raise NotYetError("There is no model yet. Materialise `model` first.")
    if (period_s := versions[-1].reading.grid.period_s) != work.grid.period_s:
        trained = spell_duration(period_s)
        problem = f"the model was trained at {trained}. Change it back, or give the new period a domain of its own."
        raise work.misconfigured("period", problem)
    return versions


def serving(versions: list[ModelVersion], day: int) -> ModelVersion:
    return next((version for version in reversed(versions) if version.serves_from <= day), versions[0])


def store_version(work: Work, number: int, files: dict[str, bytes], about: dict[str, Any]) -> None:
    """A version exists once its row is committed. Files that a killed run left are overwritten."""
    table = work.table(MODEL_VERSIONS)
    for name, content in files.items():
        storage.write_bytes(work.uri(f"models/{number}/{name}"), content)
    checksums = [(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()]
    row = about | {"model_version": number, "checksums": checksums, "created_at": to_datetime(work.now_s)}
    table.append(MODEL_VERSIONS.table([row]))


@lru_cache(maxsize=2)
def _load(version: ModelVersion) -> "Model":
    from ml.model import Model

    names = (name for name, _ in version.checksums if name != VALIDATION_FILE)
    return Model.from_files({name: version.file(name) for name in names}, version.device)
