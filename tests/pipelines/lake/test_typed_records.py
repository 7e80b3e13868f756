import subprocess
import sys
from dataclasses import fields
from datetime import UTC, date, datetime

import pytest
from deltalake import write_deltalake

from pipelines.alarms.ids import new_id
from pipelines.lake.delta import Table
from pipelines.lake.records import EarlyWarning, FeedFault, Record, Triaged


@pytest.mark.parametrize(
    "kind", [kind for kind in (*Record.__subclasses__(), *Triaged.__subclasses__()) if kind is not Triaged]
)
def test_a_record_has_just_its_tables_columns(kind):
    assert sorted(field.name for field in fields(kind)) == sorted(kind.TABLE.schema.names)


def test_times_and_days_are_numbers_in_a_record_and_typed_in_its_table():
    forecast = {"kpi": "drops", "value": 2.0, "normal": 0.5, "score_usad": 9.0, "model_version": 1}
    warning = EarlyWarning(ne="a", time=86_400 + 60, day=1, expected_at=90_000, **forecast)
    rows = EarlyWarning.to_table([warning])
    assert rows["time"].to_pylist() == [datetime(1970, 1, 2, 0, 1, tzinfo=UTC)]
    assert rows["day"].to_pylist() == [date(1970, 1, 2)]
    assert EarlyWarning.from_table(rows) == [warning]


def test_a_column_that_an_older_lake_lacks_reads_as_none(tmp_path):
    fault = FeedFault(kind="feed_null", source="s", started_at=900, ne_count=3, counter="c", factor=None)
    older = FeedFault.to_table([fault]).drop_columns("factor")
    write_deltalake(tmp_path, older)
    assert FeedFault.read(Table(FeedFault.TABLE, str(tmp_path))) == [fault]


def test_ids_are_those_of_the_first_release():
    assert new_id("A", 1_756_684_800, ("ran", "S1"), []) == "A-20250901-3c89d9ad"
    assert new_id("A", 1_756_684_800, ("ran", "S1"), ["A-20250901-3c89d9ad"]) == "A-20250901-a6d8bd04"


def test_the_policy_imports_no_library():
    check = "import sys, ml.alarms.policy; sys.exit('numpy' in sys.modules or 'pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
