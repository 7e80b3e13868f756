"""The `settings` table: notices edits of the configuration, says what each does, and dates those with a date."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from pipelines.config.days import day_number, to_date, to_datetime
from pipelines.config.effects import OnEdit, Reach, declared_effect
from pipelines.config.formulas import Formula
from pipelines.config.load import models_in
from pipelines.config.schema import Domain
from pipelines.lake.numbers import append_numbered, next_number
from pipelines.lake.tables import SETTINGS
from pipelines.runtime.final_days import first_unscored_day
from pipelines.runtime.work import Outcome, Work

_DEFAULT = "null"
_NOTED = (Reach.DATED, Reach.NEXT_MODEL, Reach.RECOMPUTES)
# `context` keeps its own dates, NE by NE.
_OF_INVENTORY = "context."


@dataclass(frozen=True)
class Edit:
    setting: str
    value: str
    """JSON."""
    first_day: int
    seen_s: float


@dataclass(frozen=True)
class DatedSettings:
    """`bad` and `traffic`, as they apply from a day on."""

    first_day: int
    bad: dict[str, str]
    """By KPI, `low` or `high`."""
    traffic: str | None

    @classmethod
    def of(cls, first_day: int, values: dict[str, str]) -> "DatedSettings":
        bad = {
            setting.split(".")[1]: json.loads(value)
            for setting, value in values.items()
            if setting.startswith("kpis.") and setting.endswith(".bad") and value != _DEFAULT
        }
        return cls(first_day, bad, json.loads(values.get("traffic", _DEFAULT)))


def note_edits(work: Work) -> Outcome:
    """Stores each setting that differs from its newest row, and says what that does."""
    with work.lock("settings"):
        edits, now = read_edits(work), _current(work)
        if not edits:
            return _store(work, [Edit(setting, value, 0, work.now_s) for setting, value in now.items()])
        unscored = max([first_unscored_day(work), *(edit.first_day for edit in edits)])
        last, new = {edit.setting: edit.value for edit in edits}, []
        for setting in now | last:
            value, effect = now.get(setting, _DEFAULT), _effect(setting)
            if effect and value != last.get(setting, _DEFAULT):
                new.append(Edit(setting, value, unscored if effect.reach is Reach.DATED else 0, work.now_s))
                if unscored:
                    work.log.warning(f"`{setting}` has changed. {_consequence(work, setting, effect, unscored)}")
        return _store(work, new)


def backdate_edits(work: Work, first_day: int) -> None:
    """Has `bad` and `traffic`, as they are now, apply from that day on."""
    with work.lock("settings"):
        edits, now = read_edits(work), _current(work)
        days = {first_day, *(edit.first_day for edit in edits if edit.first_day > first_day)}
        new = []
        for setting in dict.fromkeys([*now, *(edit.setting for edit in edits)]):
            value, effect = now.get(setting, _DEFAULT), _effect(setting)
            by_date = effect and effect.reach is Reach.DATED and not setting.startswith(_OF_INVENTORY)
            if edits and by_date and any(_values_on(edits, day).get(setting, _DEFAULT) != value for day in days):
                new.append(Edit(setting, value, first_day, work.now_s))
        _store(work, new)


def _store(work: Work, edits: list[Edit]) -> Outcome:
    if edits:
        table = work.table(SETTINGS)
        rows = [
            {"number": number, "setting": edit.setting, "value": edit.value}
            | {"valid_from": to_date(edit.first_day), "created_at": to_datetime(edit.seen_s)}
            for number, edit in enumerate(edits, next_number(table))
        ]
        append_numbered(table, SETTINGS.table(rows))
    return Outcome(len(edits))


def read_edits(work: Work) -> list[Edit]:
    """Oldest first. The first run's rows give every setting's value."""
    rows = sorted(work.table(SETTINGS).records(), key=lambda row: row["number"])
    return [Edit(r["setting"], r["value"], day_number(r["valid_from"]), r["created_at"].timestamp()) for r in rows]


def outdating_edits(work: Work, trained_s: float) -> list[str]:
    """The settings that have changed under a model which was trained then."""
    edits = read_edits(work)
    then = {edit.setting: edit.value for edit in edits if edit.seen_s <= max(trained_s, edits[0].seen_s)}
    now = {edit.setting: edit.value for edit in edits}
    changed = (setting for setting, value in now.items() if then.get(setting, _DEFAULT) != value)
    return [setting for setting in changed if (effect := _effect(setting)) and effect.retrains]


def dated_settings(work: Work) -> list[DatedSettings]:
    """Oldest first. An edit that no run has noted yet applies from the next unscored day, as it will then."""
    edits = read_edits(work)
    if not edits:
        return [DatedSettings.of(0, _current(work))]
    days = sorted({0, *(edit.first_day for edit in edits)})
    dated = [DatedSettings.of(day, _values_on(edits, day)) for day in days]
    now = DatedSettings.of(days[-1], _current(work))
    return dated if now == dated[-1] else [*dated, replace(now, first_day=max(first_unscored_day(work), days[-1]))]


def _values_on(edits: list[Edit], day: int) -> dict[str, str]:
    return {edit.setting: edit.value for edit in edits if edit.first_day <= day}


def _consequence(work: Work, setting: str, effect: OnEdit, first_day: int) -> str:
    said = []
    if effect.reach is Reach.DATED:
        said.append(f"It applies from {to_date(first_day)}, and earlier days are scored as before.")
        if not setting.startswith(_OF_INVENTORY):
            again = "`kpiwatch models pin --from DAY`, `kpiwatch models unpin` and `kpiwatch run`"
            said.append(f"To score those under it too, run {again}.")
    if effect.reach is Reach.NEXT_MODEL:
        said.append(f"It applies with the next model. To train one now, launch the job {work.name}_retrain.")
    if effect.recomputes:
        said.append(f"Recomputing {effect.recomputes}, for the stored days too.")
    if effect.retrains:
        said.append("The model is retrained for it, unless it is pinned.")
    return " ".join(said)


def _current(work: Work) -> dict[str, str]:
    # Paths stay relative, so that moving the folder is no edit.
    folder = json.dumps(f"{work.config.file.parent}/").removesuffix('"')
    return {setting: json.dumps(value).replace(folder, '"') for setting, value in _values(work.domain)}


def _values(group: BaseModel, place: str = "") -> Iterator[tuple[str, Any]]:
    """None stands for the default, so that a setting which a later kpiwatch adds is no edit."""
    for name, field in type(group).model_fields.items():
        value, effect, setting = getattr(group, name), declared_effect(field), f"{place}{field.alias or name}"
        if effect and effect.reach in _NOTED:
            yield setting, None if value == field.default else _plain(value)
        elif not effect and isinstance(value, dict):
            for key, member in value.items():
                yield from _values(member, f"{setting}.{key}.")
        elif not effect and value:
            yield from _values(value, f"{setting}.")


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)
    return value.text if isinstance(value, Formula) else to_jsonable_python(value)


def _effect(setting: str) -> OnEdit | None:
    """None for a setting that is no more."""
    group: type[BaseModel] | None = Domain
    keys = iter(setting.split("."))
    for key in keys:
        field = next((f for name, f in group.model_fields.items() if (f.alias or name) == key), None) if group else None
        if field is None:
            return None
        if effect := declared_effect(field):
            return effect
        group = next(models_in(field.annotation), None)
        if get_origin(field.annotation) is dict:
            next(keys, None)
    return None
