"""Numbered model versions: their files, and which one serves a day."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ml.settings import Device
from pipelines import storage
from pipelines.days import day_number, to_datetime
from pipelines.errors import KpiwatchError
from pipelines.lake.tables import MODEL_VERSIONS
from pipelines.work import Work

if TYPE_CHECKING:
    from ml.model import Model


@dataclass(frozen=True)
class ModelVersion:
    number: int
    serves_from: int
    kpis: tuple[str, ...]
    lead_bins: int
    period_s: int
    folder: str
    checksums: tuple[tuple[str, str], ...]

    def load(self, device: Device) -> "Model":
        return _load(self.folder, self.checksums, device)


def model_versions(work: Work) -> list[ModelVersion]:
    """Oldest first."""
    return [
        ModelVersion(
            row["model_version"],
            day_number(row["serves_from"]),
            tuple(row["kpis"]),
            row["lead_bins"],
            row["period_s"],
            work.uri(f"models/{row['model_version']}"),
            tuple(row["checksums"]),
        )
        for row in sorted(work.table(MODEL_VERSIONS).records(), key=lambda row: row["model_version"])
    ]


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
def _load(folder: str, checksums: tuple[tuple[str, str], ...], device: Device) -> "Model":
    from ml.model import Model

    files = {}
    for name, checksum in checksums:
        try:
            files[name] = storage.read_bytes(f"{folder}/{name}")
        except FileNotFoundError:
            raise KpiwatchError(f"{folder}/{name} is missing. Restore it from a backup.") from None
        if hashlib.sha256(files[name]).hexdigest() != checksum:
            raise KpiwatchError(f"{folder}/{name} is not the file that was stored. Restore it from a backup.")
    return Model.from_files(files, device)
