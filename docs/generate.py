"""Writes the reference pages from their declarations: `python docs/generate.py`. A test keeps them current."""

from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pipelines.config.effects import OnEdit, Reach, declared_effect
from pipelines.config.load import models_in
from pipelines.config.schema import Config
from pipelines.config.values import spell_duration
from pipelines.lake.tables import TABLES
from pipelines.steps import STEPS

_TYPES = {"string": "text", "double": "float64", "float": "float32", "date32[day]": "date"}


def _type(kind: object) -> str:
    spelled = str(kind).replace("item: ", "").replace("timestamp[us, tz=UTC]", "timestamp")
    for arrow, plain in _TYPES.items():
        spelled = spelled.replace(f"{arrow}>", f"{plain}>").replace(f"<{arrow},", f"<{plain},")
    return _TYPES.get(spelled, spelled)


def tables_page() -> str:
    lines = [
        "# Tables",
        "",
        "Each is a Delta table at `<lake>/<domain>/<table>`. Times are UTC, and intervals are half-open.",
        "[Read them](report.md#the-tables) with any Delta reader.",
        "Other engines [may edit them](operations.md#other-engines).",
    ]
    for table in TABLES:
        about = f"{table.row} Key: `{', '.join(table.key)}`. {table.more_columns}".strip()
        lines += ["", f"## {table.name}", "", about, "", "| column | type | meaning |", "|---|---|---|"]
        lines += [f"| `{column.name}` | `{_type(column.type)}` | {column.meaning} |" for column in table.columns]
    return "\n".join(lines) + "\n"


def _default(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or isinstance(value, BaseModel | dict | tuple):
        return ""
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{spell_duration(value) if name.endswith('_s') else value}`"


def _edit(effect: OnEdit) -> str:
    said = [] if effect.reach is Reach.RECOMPUTES else [effect.reach.value]
    if effect.recomputes:
        said.append(f"recomputes {effect.recomputes}")
    if effect.retrains:
        said.append("retrains")
    return "; ".join(said)


def _sections(model: type[BaseModel], place: str, of_group: OnEdit | None = None) -> list[str]:
    """A setting's effect is shown where it is declared: beside the setting, or above its group."""
    lines, inner = ["", f"## {f'`{place}`' if place else 'Top level'}", ""], []
    if of_group:
        lines += [f"An edit: {_edit(of_group)}.", "", "| setting | default | meaning |", "|---|---|---|"]
    else:
        lines += ["| setting | default | meaning | an edit |", "|---|---|---|---|"]
    for name, field in model.model_fields.items():
        key, effect = field.alias or name, declared_effect(field)
        lines.append(f"| `{key}` | {_default(name, field)} | {field.description} |")
        if not of_group:
            lines[-1] += f" {_edit(effect) if effect else 'see its section'} |"
        for nested in models_in(field.annotation):
            named = ".<name>" if str(field.annotation).startswith("dict") else ""
            within = "" if place.startswith("domains") else place
            inner += _sections(nested, f"{within}.{key}{named}".lstrip("."), of_group or effect)
    return lines + inner


def configuration_page() -> str:
    lines = [
        "# Configuration",
        "",
        "`kpiwatch.yaml` is found through `--config`, then `$KPIWATCH_CONFIG`, then in the current folder.",
        "Paths are relative to the file. An unknown setting is refused.",
        "The sections after the second belong to a domain.",
        "*An edit* says what changing a setting [does to the stored days](operations.md#changing-a-setting).",
    ]
    return "\n".join(lines + _sections(Config, "")) + "\n"


def flow_page() -> str:
    lines = [
        "# The flow",
        "",
        "A run takes these steps in order. Each is an asset in Dagster's UI, and a value for `--through`.",
    ]
    lines += [
        "A rounded step works day by day, and a backfill gives it many days at once.",
        "",
        "```mermaid",
        "flowchart TD",
    ]
    for step in STEPS:
        for asset in step.writes:
            lines.append(f"    {asset}([{asset}])" if step.by_day else f"    {asset}[{asset}]")
            lines += [f"    {read} --> {asset}" for read in step.reads]
    lines += ["```", "", "| step | reads | a row of its table is |", "|---|---|---|"]
    for step in STEPS:
        reads = ", ".join(f"`{read}`" for read in step.reads) or "the exports"
        lines += [f"| `{asset}` | {reads} | {table.row} |" for asset, table in step.writes.items()]
    return "\n".join(lines) + "\n"


PAGES = {"flow.md": flow_page, "tables.md": tables_page, "configuration.md": configuration_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write())
