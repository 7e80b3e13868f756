"""Writes the two reference pages from their declarations: `python docs/generate.py`. A test keeps them current."""

from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pipelines.config.load import models_in
from pipelines.config.schema import Config
from pipelines.config.values import spell_duration
from pipelines.lake.tables import TABLES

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
        "[Read them](report.md#the-tables) with any Delta reader, and leave the writing to kpiwatch.",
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


def _sections(model: type[BaseModel], place: str) -> list[str]:
    lines = ["", f"## {f'`{place}`' if place else 'Top level'}", "", "| setting | default | meaning |", "|---|---|---|"]
    inner = []
    for name, field in model.model_fields.items():
        key = field.alias or name
        lines.append(f"| `{key}` | {_default(name, field)} | {field.description} |")
        for nested in models_in(field.annotation):
            named = ".<name>" if str(field.annotation).startswith("dict") else ""
            within = "" if place.startswith("domains") else place
            inner += _sections(nested, f"{within}.{key}{named}".lstrip("."))
    return lines + inner


def configuration_page() -> str:
    lines = [
        "# Configuration",
        "",
        "`kpiwatch.yaml` is found through `--config`, then `$KPIWATCH_CONFIG`, then in the current folder.",
        "Paths are relative to the file. An unknown setting is refused.",
        "The sections after the second belong to a domain.",
    ]
    return "\n".join(lines + _sections(Config, "")) + "\n"


PAGES = {"tables.md": tables_page, "configuration.md": configuration_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write())
