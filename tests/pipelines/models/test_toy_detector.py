"""A detector is one folder, `toy` beside this file, and one name in `DETECTOR_NAMES`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import DAYS, REPOSITORY, UNSEEN, Folder, at, healthy, hours

# The configuration's schema is built on import, so the toy needs a process of its own.
SCRIPT = """
import sys
import ml.detectors, ml.settings

toys_parent, folder = sys.argv[1:]
ml.detectors.__path__.append(toys_parent)
ml.settings.DETECTOR_NAMES += ("toy",)

from pipelines.config.load import load_config
config = load_config(f"{folder}/kpiwatch.yaml")
assert not {"torch", "numba"} & set(sys.modules)

from pathlib import Path
import yaml
from docs.generate import configuration_page
from tests.support import Folder

folder = Folder(folder, **yaml.safe_load(config.file.read_text())["domains"]["main"])
folder.run(through="alarms")
assert folder.cli("models") == folder.cli("evaluate", folder.path / "outages.csv") == 0
print(configuration_page())
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder, and what was printed."""
    network = healthy(1)
    network = network.with_fault("dead", network.nes[:1], hours(UNSEEN[0], 9, 13))
    network = network.with_fault("silent", network.nes[1:2], hours(UNSEEN[0], 15, 18))
    model = {"steps": 30, "toy": {"window": 30}}
    folder = Folder.of_network(tmp_path_factory.mktemp("toy"), network, DAYS[:12], detectors=["toy"], model=model)
    (folder.path / "outages.csv").write_text(f"ne,start,end\n{network.nes[0]},{at(UNSEEN[0], 9)},{at(UNSEEN[0], 13)}\n")
    command = [sys.executable, "-c", SCRIPT, Path(__file__).parent, folder.path]
    return folder, subprocess.check_output(command, cwd=REPOSITORY, text=True)


def test_it_is_trained_and_stored_under_its_own_settings(run):
    folder, _ = run
    version = folder.table("model_versions").iloc[0]
    assert (list(version.detectors), version.lead_bins) == (["toy"], 30)
    assert json.loads(version.summary)["networks"]["toy"]["steps"] == 30
    assert (folder.path / "lake/main/models/1/toy.safetensors").exists()


def test_its_score_has_a_column_and_goes_into_the_combined_one(run):
    folder, _ = run
    rows = folder.table("scores").query("not silent and not stuck and not in_sample")
    usual = json.loads((folder.path / "lake/main/models/1/model.json").read_text())["usual"]
    toy, relations, quality = (rows[f"score_{name}"] / usual[name] for name in ("toy", "relations", "quality"))
    assert toy.nunique() > 24
    np.testing.assert_allclose(rows.score, (toy + 0.7 * relations) / 1.7 + 0.15 * quality, rtol=1e-4)


def test_its_own_score_stands_in_where_it_has_none(run):
    folder, _ = run
    assert folder.table("scores").query("silent").score_toy.tolist() == [7.0] * 3


def test_it_is_shown(run):
    _, printed = run
    assert any(line.startswith("main") and "toy" in line for line in printed.splitlines())
    assert "score_toy" in printed
    assert "## `model.toy`" in printed
