import pandas as pd
import pytest

from pipelines.config.days import to_date
from pipelines.config.errors import KpiwatchError
from pipelines.simulated import write_exports
from pipelines.training.retraining import retraining_due
from pipelines.training.train import train_model
from pipelines.training.windows import build_windows
from tests.support import DAYS, Folder


def retrain(folder):
    build_windows(folder.work(), retrain=True)
    train_model(folder.work(), retrain=True)


@pytest.fixture(scope="module")
def two_models(finished, faulty, tmp_path_factory):
    """Other detectors, so that the second is accepted whatever it finds."""
    folder = finished.lend_model(Folder.of_network(tmp_path_factory.mktemp("two"), faulty, DAYS[:13]))
    folder.run(through="alarms")
    retrain(folder.configure(detectors=["usad"], train={}))
    return folder


def test_a_model_serves_later_days_only_unless_asked(two_models, faulty, tmp_path, capsys):
    def versions_after(*command):
        assert folder.cli("models", *command) == 0
        write_exports(faulty, folder.path / "exports", DAYS[: len(set(folder.table("scores").day)) + 1])
        folder.run(through="alarms")
        return folder.table("scores").groupby("day").model_version.max().tolist()[11:]

    folder = two_models.copy(tmp_path / "copy")
    before = folder.table("alarms").query("state == 'cleared'")
    assert versions_after() == [1, 1, 2]
    assert versions_after("rollback") == [1, 1, 2, 1]
    pd.testing.assert_frame_equal(folder.table("alarms").merge(before[["alarm_id"]]), before.reset_index(drop=True))

    assert versions_after("pin", 2, "--from", to_date(DAYS[12])) == [1, 2, 2, 2, 2]
    assert folder.table("scores").groupby("day").in_sample.all().tolist()[11:14] == [False, True, False]
    assert folder.cli("models") == 0
    assert f"from {to_date(DAYS[12])} (pinned)" in capsys.readouterr().out

    folder.configure(train={"every": "2d"})
    assert retraining_due(folder.work()) is None
    with pytest.raises(KpiwatchError, match="pinned to model 2"):
        retrain(folder)
    assert folder.cli("models", "unpin") == 0
    assert retraining_due(folder.work()).reason == "there are 3 new days to learn from"


@pytest.mark.parametrize(("command", "message"), [(["rollback"], "no model older"), (["pin", 7], "no model 7")])
def test_a_choice_that_cannot_be_taken_records_nothing(finished, capsys, command, message):
    assert finished.cli("models", *command) == 2
    assert message in capsys.readouterr().err
    assert not (finished.path / "lake/main/model_choices").exists()
