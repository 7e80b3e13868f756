"""Numbered model versions: their files, and which one serves a day."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

from ml.features.catalogue import Feature
from ml.series.grid import Grid
from ml.settings import Device, TrainingError
from pipelines.config.days import day_number, to_datetime
from pipelines.config.errors import KpiwatchError, NotYetError
from pipelines.config.values import spell_duration
from pipelines.lake import storage
from pipelines.lake.numbers import append_numbered, next_number
from pipelines.lake.tables import MODEL_CHOICES, MODEL_VERSIONS, SCORES, THRESHOLDS
from pipelines.models.scope import Scope
from pipelines.runtime.memory import keep_freed_memory
from pipelines.runtime.work import Work

if TYPE_CHECKING:
    from ml.model.model import Model

VALIDATION_FILE = "validation.safetensors"
_MEND = "Restore it from a backup, or give its days to another model with `kpiwatch models rollback --from DAY`."


class DamagedModelError(KpiwatchError):
    """A stored file is missing or altered."""


@dataclass(frozen=True)
class ModelVersion:
    number: int
    serves_from: int
    trained_from: int
    validated_until: int
    scope: Scope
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
            raise DamagedModelError(f"{self.folder}/{name} is missing. {_MEND}") from None
        if (name, hashlib.sha256(content).hexdigest()) not in self.checksums:
            raise DamagedModelError(f"{self.folder}/{name} is not the file that was stored. {_MEND}")
        return content


def model_versions(work: Work) -> list[ModelVersion]:
    """In the order in which they took over. One that someone chose stands there again, with that day."""
    rows = sorted(work.table(MODEL_VERSIONS).records(), key=lambda row: row["model_version"])
    versions, choices, numbers = [], model_choices(work), [row["model_version"] for row in rows]
    for row in rows:
        features = tuple(Feature.from_dict(json.loads(definition)) for definition in row["features"])
        scope = Scope(
            Grid(row["period_s"], work.grid.timezone),
            tuple(row["kpis"]),
            tuple(feature.column for feature in features),
            row["lead_bins"],
            day_number(rows[0]["serves_from"]),
        )
        version = ModelVersion(
            number=row["model_version"],
            serves_from=day_number(row["serves_from"]),
            trained_from=day_number(row["trained_from"]),
            validated_until=day_number(row["validated_until"]),
            scope=scope,
            features=features,
            detectors=tuple(row["detectors"]),
            horizon=row["horizon_bins"],
            folder=work.uri(f"models/{row['model_version']}"),
            checksums=tuple(row["checksums"]),
            device=work.domain.model.scoring_device,
        )
        versions.append(version)
        for choice in choices:
            # The version that was the newest then may have been deleted since.
            if version.number == max(number for number in numbers if number <= choice["newest_version"]):
                chosen = next(earlier for earlier in versions if earlier.number == choice["model_version"])
                versions.append(replace(chosen, serves_from=day_number(choice["serves_from"])))
    return versions


def model_choices(work: Work) -> list[dict[str, Any]]:
    """Oldest first. The choice of a version lapses when that version is deleted."""
    there = work.table(MODEL_VERSIONS).snapshot.read(["model_version"])["model_version"].to_pylist()
    rows = sorted(work.table(MODEL_CHOICES).records(), key=lambda row: row["choice_id"])
    return [
        row | {"newest_version": max(row["newest_version"], row["model_version"])}
        for row in rows
        if row["model_version"] in there
    ]


def first_free_day(work: Work, versions: list[ModelVersion]) -> int:
    """From which another version can serve without taking a scored day from an earlier one."""
    return max([*(day + 1 for day in work.table(SCORES).snapshot.by_day), versions[-1].serves_from])


def terms(versions: list[ModelVersion]) -> list[tuple[int, int | None, int | None]]:
    """Each spell of one version: its number, its first day and the day after its last. None is no bound."""
    days = sorted({0, *(version.serves_from for version in versions)}) if versions else []
    spells = [(number, next(own)) for number, own in groupby(days, lambda day: serving(versions, day).number)]
    stops = [*(first for _, first in spells[1:]), None]
    return [(number, first or None, stop) for (number, first), stop in zip(spells, stops, strict=False)]


def usable_versions(work: Work) -> list[ModelVersion]:
    versions = model_versions(work)
    if not versions:
        raise NotYetError("There is no model yet. Materialise `model` first.")
    if (period_s := versions[-1].scope.grid.period_s) != work.grid.period_s:
        trained = spell_duration(period_s)
        problem = f"the model was trained at {trained}. Change it back, or give the new period a domain of its own."
        raise work.misconfigured("period", problem)
    return versions


def serving(versions: list[ModelVersion], day: int) -> ModelVersion:
    return next((version for version in reversed(versions) if version.serves_from <= day), versions[0])


def next_version_number(work: Work) -> int:
    """Never that of a deleted version, whose thresholds and scores would pass for the new one's."""
    return next_number(work.table(MODEL_VERSIONS), (row["model_version"] for row in work.table(THRESHOLDS).records()))


def store_version(work: Work, number: int, files: dict[str, bytes], about: dict[str, Any]) -> None:
    """A version exists once its row is committed. Files that a killed run left are overwritten."""
    table = work.table(MODEL_VERSIONS)
    for name, content in files.items():
        storage.write_bytes(work.uri(f"models/{number}/{name}"), content)
    checksums = [(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()]
    row = about | {"model_version": number, "checksums": checksums, "created_at": to_datetime(work.now_s)}
    append_numbered(table, MODEL_VERSIONS.table([row]))


@lru_cache(maxsize=2)
def _load(version: ModelVersion) -> "Model":
    from ml.model.model import Model

    names = (name for name, _ in version.checksums if name != VALIDATION_FILE)
    try:
        return Model.from_files({name: version.file(name) for name in names}, version.device)
    except TrainingError as error:
        raise KpiwatchError(f"{version.folder}: {error}") from None
