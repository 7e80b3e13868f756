"""Reads `kpiwatch.yaml`, and says on which line it is wrong."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pipelines.config.errors import ConfigError, nearest
from pipelines.config.schema import CONFIG_FORMAT, Config
from pipelines.config.values import locate

# Anchors can make a few lines stand for billions of values.
_MOST_VALUES = 200_000

Place = tuple[str | int, ...]


def config_path(given: str | None) -> Path:
    return Path(given or os.environ.get("KPIWATCH_CONFIG") or "kpiwatch.yaml").absolute()


def load_config(file: str | Path | None = None, lake: str | None = None) -> Config:
    path = config_path(str(file) if file else None)
    root = _compose(path)
    settings = _Plain(path).of(root)
    if not isinstance(settings, dict):
        raise ConfigError(f"{path}: holds no settings. It needs `domains:`; `kpiwatch init FILE` writes one.")
    if str(stated := settings.get("format", "")).isdecimal() and int(stated) > CONFIG_FORMAT:
        raise ConfigError(
            f"{path}: it is in format {stated}, and this kpiwatch reads up to {CONFIG_FORMAT}. Upgrade it."
        )
    try:
        config = Config.model_validate(settings, context={"folder": path.parent})
    except ValidationError as invalid:
        raise ConfigError("\n".join(_explain(path, root, error) for error in invalid.errors())) from None
    if lake:
        try:
            config = config.model_copy(update={"lake": locate(lake, Path.cwd())})
        except ValueError as error:
            raise ConfigError(f"--lake: {error}.") from None
    config._file = path
    return config


def _compose(path: Path) -> yaml.Node | None:
    try:
        return yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except OSError as error:
        mend = "Name one with --config, or write one with `kpiwatch init FILE`."
        raise ConfigError(f"{path}: {error.strerror}. {mend}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        mend = "Indent with spaces, and quote text that holds : # * or brackets."
        raise ConfigError(f"{path}, line {line}: not YAML: {error.problem}. {mend}") from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{path}: not YAML text. Save it as UTF-8.") from None


class _Plain:
    """Keeps every scalar as text, for the schema to convert: YAML would make a column `NO` false and `007` seven."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0

    def of(self, node: yaml.Node | None, depth: int = 0) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES or depth > 32:
            raise ConfigError(f"{self._path}: its anchors expand without end. Write the settings out.")
        if isinstance(node, yaml.SequenceNode):
            return [self.of(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        return None if node is None or node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value_node in node.value:
            name, value = str(key.value), self.of(value_node, depth + 1)
            if key.tag.endswith(":merge") and isinstance(value, dict):
                merged |= value
            elif name in own:
                raise ConfigError(f"{self._path}, line {key.start_mark.line + 1}: {name!r} is set twice. Keep one.")
            else:
                own[name] = value
        return {name: value for name, value in (merged | own).items() if value is not None}


def _explain(path: Path, root: yaml.Node | None, error: ErrorDetails) -> str:
    line, place = _find(root, error["loc"])
    name = str(error["loc"][-1])
    if error["type"] == "missing":
        cause = f"`{name}` is missing. Add it"
    elif error["type"] == "extra_forbidden":
        cause = f"unknown setting. {nearest(name, _settings_at(error['loc'][:-1]))}"
    elif error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"].startswith(("date_", "datetime_")):
        cause = f"{error['input']!r} is not a day. Write it as 2026-09-01"
    elif error["type"] in ("model_type", "dict_type"):
        cause = "needs settings of its own. Write them as {name: value}"
    else:
        cause = error["msg"].replace("Input should", "it should").replace("Tuple", "the list")
    return f"{path}, line {line}, {place or 'top level'}: {cause}{'' if cause[-1] in '.?' else '.'}"


def _find(node: yaml.Node | None, place: Place) -> tuple[int, str]:
    """The line and dotted name of the deepest part of `place` that the file holds."""
    line, names = 1, []
    for step in place:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == step:
                    node, line = value, key.start_mark.line + 1
                    names.append(str(step))
                    break
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line + 1
            names.append(str(step + 1))
    return line, ".".join(names)


def _settings_at(place: Place) -> list[str]:
    model: type[BaseModel] = Config
    for step in place:
        for name, field in model.model_fields.items():
            if step == (field.alias or name):
                model = next(models_in(field.annotation), model)
                break
    return [field.alias or name for name, field in model.model_fields.items()]


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)
