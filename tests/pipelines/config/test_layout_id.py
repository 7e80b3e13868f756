import pytest

from pipelines.config.layout import Layout, layout_id
from pipelines.config.source import Source

EVERY_SETTING = {
    "time": ["Date", "Hour"],
    "ne": ["eNodeB", "Сота"],
    "context": 'Band "L"\t\\',
    "period": "5min",
    "stamps": "end",
    "timezone": "Asia/Shanghai",
    "object": "",
    "date_order": "dmy",
    "decimal": ",",
    "counter": "name",
    "value": "value",
    "ignore": "Index",
    "sheet": ["A", "B"],
    "encoding": "cp1251",
}


@pytest.mark.parametrize(
    ("settings", "stored"),
    [
        ({}, "9b1a9842c4b0a519"),
        ({"time": "time", "ne": "ne"}, "b03ffc88d9db422b"),
        ({"object": "EUtranCellFDD", "context": "element", "period": "5min"}, "c17dfcf0a9043653"),
        ({"time": "t", "ne": "n", "stamps": "end"}, "d9b2cc8f4573ac90"),
        (EVERY_SETTING, "a11cf50b074b8566"),
    ],
)
def test_the_ids_are_those_that_lakes_have_stored(settings, stored):
    assert Source(path="a", **settings).layout_id("Europe/Oslo", 900) == stored


@pytest.mark.parametrize("name", Layout.model_fields)
def test_each_setting_of_a_layout_counts(name):
    """Fails for a new setting, until it has a place in `layout_id` and a value in this layout."""
    layout = Layout(**EVERY_SETTING, site="(.+)-")
    assert layout_id(layout.model_copy(update={name: Layout.model_fields[name].default})) != layout_id(layout)


def test_a_setting_that_the_id_does_not_name_leaves_it():
    class Later(Layout):
        colour: str = "red"

    assert layout_id(Later(colour="blue", **EVERY_SETTING)) == layout_id(Layout(**EVERY_SETTING))
