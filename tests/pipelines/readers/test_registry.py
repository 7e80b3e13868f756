"""A new format takes a reader and a line in the registry, and no other edit."""

import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

from kpiwatch.cli import main
from pipelines.config.errors import InputError
from pipelines.readers.chunk import Chunk
from pipelines.readers.registry import READERS, Reader
from tests.support import FIRST, Folder, at

SIGNATURE = b"TOY 1\n"


def read_toy(member, layout):
    """After the signature, a line of JSON for each NE and period."""
    with member.open() as stream:
        stream.readline()
        for number, line in enumerate(stream, 2):
            try:
                ne, time_s, counters = json.loads(line)
            except ValueError:
                raise InputError(f"line {number}: it is not JSON. Export the file again.") from None
            values = np.array([[value] for value in counters.values()], float)
            yield Chunk(pa.array([ne]), np.array([time_s]), tuple(counters), values)


TOY = Reader("Toy lines", lambda member: member.head.startswith(SIGNATURE), read_toy)


def export(hours):
    rows = [[ne, (FIRST * 24 + hour) * 3600, {"Calls.Att": 10 + hour % 3}] for hour in hours for ne in ("a", "b")]
    return SIGNATURE + "\n".join(map(json.dumps, rows)).encode()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    READERS.insert(0, TOY)
    yield Folder(tmp_path)
    READERS.remove(TOY)


def test_its_files_reach_counters_beside_tables_and_a_broken_one_is_refused(folder):
    folder.write("first", export([0]))
    folder.write("packed", gzip.compress(export([1])))
    folder.write("table.csv", f"time,ne,Calls.Att\n{at(FIRST, 2)},c,7\n")
    folder.write("broken", export([3]) + b"\n[")
    folder.run(through="counters")
    rows = folder.table("counters")
    found = list(zip(rows["ne"], rows.time.dt.hour, rows.calls_att, strict=True))
    assert found == [("a", 0, 10), ("a", 1, 11), ("b", 0, 10), ("b", 1, 11), ("c", 2, 7)]
    (problem,) = folder.table("files").query("status == 'refused'").problem
    assert problem.startswith("line 4: it is not JSON")


def test_init_configures_it(folder, capsys):
    Path("kpiwatch.yaml").unlink()
    folder.write("day1.toy", export(range(24)))
    folder.write("day2.toy", export(range(24, 48)))
    assert main(["init", "exports", "--config", "kpiwatch.yaml"]) == 0
    assert "Toy lines: 1 counter" in capsys.readouterr().out
    domain = yaml.safe_load(Path("kpiwatch.yaml").read_text())["domains"]["main"]
    assert (domain["period"], domain["start"]) == ("1h", at(FIRST, 0).date())
    folder.run(through="counters")
    assert list(folder.table("counters").calls_att) == [10, 11, 12] * 32


def test_init_names_its_broken_file_once(folder, capsys):
    Path("kpiwatch.yaml").unlink()
    folder.write("day1.toy", SIGNATURE + b"[")
    assert main(["init", "exports/day1.toy", "--config", "kpiwatch.yaml"]) == 1
    assert capsys.readouterr().err == "exports/day1.toy: line 2: it is not JSON. Export the file again.\n"
