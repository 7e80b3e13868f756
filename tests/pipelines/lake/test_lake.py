import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, TableFeatures, write_deltalake

from ml.series.grid import DAY_S
from pipelines.config.days import timestamps
from pipelines.config.errors import KpiwatchError
from pipelines.lake.delta import ConflictError, Table
from pipelines.lake.spans import Span
from pipelines.lake.tables import COUNTERS, VERDICTS


def opened(tmp_path):
    table = Table(COUNTERS, str(tmp_path / "a lake, 100%"))
    table.widen()
    return table


def write(table, day, **columns):
    rows = pa.table({"ne": ["a"], "time": timestamps([day * DAY_S]), **columns})
    return table.snapshot.write(rows, Span(day * DAY_S, (day + 1) * DAY_S, 1))


def test_writers_conflict_only_on_the_same_day(tmp_path):
    first, second, third = (opened(tmp_path) for _ in range(3))
    first.commit([write(first, 20_000)])
    second.commit([write(second, 20_001)])
    with pytest.raises(ConflictError):
        third.commit([write(third, 20_000)])
    assert len(opened(tmp_path).snapshot.read()) == 2


def test_rows_that_do_not_fit_are_never_written(tmp_path):
    table = opened(tmp_path)
    with pytest.raises(KeyError):
        write(table, 20_000, undeclared=[1.0])
    with pytest.raises(ValueError, match="another day"):
        table.snapshot.write(pa.table({"ne": ["a"], "time": timestamps([0])}), Span(DAY_S, 2 * DAY_S, 1))


def test_deletion_vectors_are_refused(tmp_path):
    table = opened(tmp_path)
    DeltaTable(table.uri).alter.add_feature(TableFeatures.DeletionVectors, allow_protocol_versions_increase=True)
    with pytest.raises(KpiwatchError, match="deletion vectors"):
        opened(tmp_path)


def test_an_open_table_sees_other_writers_and_a_table_made_anew(tmp_path):
    def rows():
        return len(Table(VERDICTS, str(tmp_path / "t")).records())

    one = VERDICTS.table([{"verdict_id": 1}])
    Table(VERDICTS, str(tmp_path / "t")).append(one)
    assert rows() == 1
    write_deltalake(tmp_path / "t", one, mode="append")
    assert rows() == 2
    shutil.rmtree(tmp_path / "t")
    assert rows() == 0
    for _ in range(3):
        write_deltalake(tmp_path / "t", one, mode="append")
    assert rows() == 3
