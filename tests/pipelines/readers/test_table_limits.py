"""Damaged and oversized tables end in a message, quickly."""

import io
import os
import random
import subprocess
import sys
import zipfile
from contextlib import suppress

import openpyxl
import pytest

from pipelines.config.errors import InputError, KpiwatchError
from pipelines.config.layout import Layout
from pipelines.init.findings import Hints
from pipelines.init.tables import survey_tables
from pipelines.readers.export import read_export
from pipelines.readers.lists import read_text_table
from tests import vendors
from tests.support import REPOSITORY

FRAME = vendors.clean(periods=3, start="2025-10-26")
LONG = FRAME.melt(["time", "site", "cell", "band", "region"], var_name="counter")
PIECES = [b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"1e999", b"-", b"24:00", b"9" * 30, "٣²".encode(), b".", b""]
SAMPLES = {
    "huawei": vendors.huawei_csv(FRAME),
    "notebook": vendors.notebook_csv(FRAME),
    "long": LONG.to_csv(index=False, sep=";", decimal=",").encode(),
    "hours": FRAME.assign(time=FRAME.time.dt.date, hour=FRAME.time.dt.hour).to_csv().encode(),
    "workbook": vendors.zte_workbook(FRAME),
    "parquet": FRAME.to_parquet(),
}
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "25"))


def damaged(content, chance):
    if content.startswith(b"PK") and chance.random() < 0.8:
        packed = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(packed, "w") as target:
            victim = chance.choice([name for name in source.namelist() if name.startswith("xl/")])
            for name in source.namelist():
                target.writestr(name, damaged(source.read(name), chance) if name == victim else source.read(name))
        return packed.getvalue()
    for _ in range(chance.randint(1, 5)):
        at, piece = chance.randrange(len(content) + 1), chance.choice(PIECES)
        skipped = len(piece) if content.startswith(b"PAR1") else chance.choice([0, 1, 5, 40])
        content = content[:at] + piece + content[at + skipped :]
    return content[: chance.randrange(len(content) + 1)] if chance.random() < 0.2 else content


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_only_our_errors(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(SAMPLES[name])
    layout = Layout(**survey_tables([str(path)], Hints())[0].layout, timezone="Europe/Oslo")
    for seed in range(ROUNDS):
        path.write_bytes(damaged(SAMPLES[name], random.Random(seed)))
        with suppress(InputError):
            for chunk in read_export(str(path), layout):
                assert chunk.values.shape == (len(chunk.counters), len(chunk.nes))
                assert len(chunk.time_s) == len(chunk.nes)
        with suppress(InputError):
            read_text_table(str(path), layout.ne)
        with suppress(KpiwatchError):
            Layout(**survey_tables([str(path)], Hints())[0].layout)


def far_corner():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "time"
    book.save(content)
    return content.getvalue()


def wide(columns):
    return f"time,ne,{','.join(f'c{n}' for n in range(columns))}\n2025-03-13,a{',1' * columns}\n".encode()


CAPPED = """
import resource, sys
from pipelines.config.layout import Layout
from pipelines.config.errors import InputError
from pipelines.readers.export import read_export
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        print(max(len(chunk.counters) for chunk in read_export(path, Layout(time="time", ne="ne"))), "counters")
    except InputError as error:
        print(error)
"""


def test_limits_under_a_cap_on_memory_and_time(tmp_path):
    cases = [
        (wide(5000) + b"\n" * 5_000_000, "5000 counters"),
        (wide(20_001), "more than 20,000 columns"),
        (b"x" * 20_000_000, "a line is longer than"),
        (wide(1) + wide(1)[11:] * 300 + b"1" * 20_000_000, "a line is longer than"),
        (wide(1) + wide(1)[11:] * 300 + b"1\n" * 3_000_000, "line 303 and many more do not have the header's 3 fields"),
        (far_corner(), "a sheet spans more than 30,000,000 cells"),
    ]
    for number, (content, _) in enumerate(cases):
        (tmp_path / str(number)).write_bytes(content)
    command = [sys.executable, "-c", CAPPED, *(str(tmp_path / str(number)) for number in range(len(cases)))]
    said = subprocess.run(command, capture_output=True, text=True, cwd=REPOSITORY, check=True, timeout=120).stdout
    for line, (_, expected) in zip(said.splitlines(), cases, strict=True):
        assert expected in line
