import ast
import inspect
from pathlib import Path

import pytest

from pipelines import steps
from pipelines.lake.staleness import Basis
from pipelines.steps import STEPS, Request, run_steps
from tests.support import UNSEEN, Folder


def test_a_step_reads_only_what_earlier_steps_write():
    written = set()
    for step in STEPS:
        assert written.issuperset(step.reads), step.name
        written.update(step.writes)


def test_no_step_calls_another():
    source = Path(steps.__file__)
    functions = {
        name
        for name, function in vars(steps).items()
        if inspect.isfunction(function) and "Outcome" in str(inspect.signature(function).return_annotation)
    }
    assert {"ingest", "build_scores", "update_alarms"} <= functions
    for path in set(source.parent.rglob("*.py")) - {source}:
        calls = (node.func for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call))
        assert not functions.intersection(call.id for call in calls if isinstance(call, ast.Name)), path


def test_a_step_run_alone_gets_what_it_looks_back_on(finished, faulty, tmp_path):
    folder = finished.lend_model(Folder.of_network(tmp_path, faulty))
    folder.run(through="context")
    run_steps(folder.work(), [step for step in STEPS if step.name == "scores"], Request(UNSEEN[2:3]))
    ours = folder.table("scores")
    assert list(ours.score) == pytest.approx(list(finished.table("scores").query("day in @ours.day").score), rel=1e-3)
    assert ours.day.nunique() == 1


def test_a_stamp_follows_versions_and_plain_settings_alone():
    stamp = Basis(1, settings={"a": 1, "b": (2, 3)}).stamp()
    assert stamp == Basis(1, settings={"b": [2, 3], "a": 1}).stamp()
    assert stamp not in (Basis(2, settings={"a": 1, "b": (2, 3)}).stamp(), Basis(1, settings={"a": 1}).stamp())
    with pytest.raises(TypeError, match="no plain value"):
        Basis(1, settings={"request": Request()}).stamp()
