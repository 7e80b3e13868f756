"""The manual names only what exists. `test_manual.py` runs its examples."""

import ast
import re
from argparse import _SubParsersAction
from dataclasses import fields

import pytest
import yaml

from docs.generate import PAGES
from kpiwatch.cli import _parser
from pipelines.config.load import models_in
from pipelines.config.schema import Config
from pipelines.lake.tables import TABLES
from pipelines.report.worst import WorstNe
from tests.support import REPOSITORY

MANUAL = {page.name: page for page in [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]}
PACKAGES = ("kpiwatch", "assets", "pipelines", "ml")
# Names in examples, and those of other software.
FOREIGN = {"cp1251", "gb18030", "delta", "l_rrc_att"}


def text(page):
    return MANUAL[page].read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def quoted(page):
    return re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text(page), flags=re.DOTALL))


def subcommands(parser):
    groups = (action for action in parser._actions if isinstance(action, _SubParsersAction))
    return {name: inner for group in groups for name, inner in group.choices.items()}


def words_of(parser):
    """Its options, their choices, and the same of its subcommands."""
    own = {word for action in parser._actions for word in [*action.option_strings, *(action.choices or ())]}
    return own.union(*map(words_of, subcommands(parser).values()))


def settings_of(model):
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def groups_in(model):
    yield model
    for annotation in settings_of(model).values():
        for inner in models_in(annotation):
            yield from groups_in(inner)


def fits(value, model):
    """Whether the group of settings has all of a mapping's keys, at every depth."""
    if isinstance(value, list):
        return all(fits(item, model) for item in value)
    if not isinstance(value, dict):
        return True
    settings = settings_of(model)
    for key, inner in value.items():
        if key not in settings:
            if model.model_config["extra"] == "forbid":
                return False
        elif groups := list(models_in(settings[key])):
            by_name = str(settings[key]).startswith("dict")
            if not any(fits(list(inner.values()) if by_name else inner, group) for group in groups):
                return False
    return True


def is_setting(value):
    return any(fits(value, group) for group in groups_in(Config) if group.model_config["extra"] == "forbid")


COMMANDS = {name: words_of(parser) for name, parser in subcommands(_parser()).items()}
SETTINGS = {name for group in groups_in(Config) for name in settings_of(group)}


@pytest.fixture(scope="module")
def known_words():
    """Settings, tables and columns; and, for their values, the words that the code spells as strings."""
    files = [file for package in PACKAGES for file in (REPOSITORY / package).rglob("*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    strings = {node.value for node in nodes if isinstance(node, ast.Constant)}
    stored = {name for table in TABLES for name in [table.name, *table.schema.names]}
    scores = {f"score_{word}" for word in strings if isinstance(word, str)}
    listed = {field.name for field in fields(WorstNe)}
    return SETTINGS | stored | listed | strings | scores | FOREIGN


@pytest.mark.parametrize("page", PAGES)
def test_the_reference_is_current(page):
    assert text(page) == PAGES[page](), "run: python docs/generate.py"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", text("README.md"))) == MANUAL.keys() - {"README.md"}


@pytest.mark.parametrize("page", MANUAL)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = MANUAL[page].parent / (link or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", MANUAL)
def test_the_commands_exist(page):
    for line in [*quoted(page), *"".join(blocks(page, "sh")).splitlines()]:
        if found := re.match(r"kpiwatch ([a-z]+)( [a-z]+\b(?![/.]))?([^#]*)", line):
            command, action, rest = found.groups("")
            assert {*action.split(), *re.findall(r"--[\w-]+", rest)} <= COMMANDS[command], line
        elif found := re.match(r"make ([\w-]+)", line):
            assert f"\n{found[1]}:" in (REPOSITORY / "Makefile").read_text()
        elif found := re.match(r"python -m benchmarks\.(\w+)", line):
            assert (REPOSITORY / f"benchmarks/{found[1]}.py").exists() or (
                REPOSITORY / f"benchmarks/{found[1]}/__main__.py"
            ).exists()


def test_the_command_reference_is_complete():
    rows = dict(re.findall(r"(?m)^\| `kpiwatch (\w+).*\|(.*)\|$", text("commands.md")))
    listed = {command: {"--help", "--config", "--lake", *re.findall(r"--[\w-]+", row)} for command, row in rows.items()}
    assert listed == {command: {word for word in words if word[:2] == "--"} for command, words in COMMANDS.items()}


@pytest.mark.parametrize("page", MANUAL)
def test_the_settings_exist(page):
    for block in blocks(page, "yaml"):
        assert is_setting(yaml.safe_load(block)), block
    for name in quoted(page):
        parts = name.split(".")
        if re.fullmatch(r"\w+(\.\w+)+", name) and parts[0] in SETTINGS and parts[-1] not in ("json", "py"):
            nested = {}
            for part in reversed(parts):
                nested = {part: nested}
            assert page in PAGES or is_setting(nested), name


@pytest.mark.parametrize(
    "page", sorted(MANUAL.keys() - {*PAGES, "benchmarks.md", "code.md", "deploy.md", "features.md"})
)
def test_the_tables_columns_and_values_exist(page, known_words):
    """The pages that are left out name data sets, Python objects, containers, and features of example counters."""
    assert {name for name in quoted(page) if re.fullmatch(r"[a-z_][a-z0-9_]*", name)} - known_words == set()


@pytest.mark.parametrize("page", MANUAL)
def test_the_files_exist(page):
    paths = [name for name in quoted(page) if re.fullmatch(rf"({'|'.join(PACKAGES)}|tests|infra|docs)/[\w./-]*", name)]
    if page == "papers.md":
        paths += [f"ml/detectors/{name}" for name in quoted(page) if name.endswith(".py") and name not in paths]
    assert [path for path in paths if not (REPOSITORY / path).exists()] == []
