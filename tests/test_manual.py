"""The manual's commands and code, run as they stand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import DATA, REPOSITORY, needs_data


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


@needs_data("exports")
def test_the_tutorial(tmp_path):
    (tmp_path / "exports").mkdir()
    shutil.copy(DATA / "exports/lte-5-cells.csv", tmp_path / "exports")
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = "".join(blocks("tutorial.md", "sh"))
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said = " ".join(done.stdout.split())
    for line in "".join(blocks("tutorial.md", "text")).splitlines():
        assert " ".join(line.split()) in said
    assert "CELL_AVAILABILITY_RATIO" in (tmp_path / "cell.html").read_text()


@pytest.mark.parametrize(
    ("number", "rows", "table"),
    [(0, "len(alarms)", "alarms"), (1, "len(worst)", None), (2, "counters.count()", "counters")],
)
def test_the_tables_open_in_pandas_duckdb_and_spark(finished, number, rows, table):
    if "counters" in rows and not shutil.which("java"):
        pytest.skip("Spark needs Java")
    script, quiet = f"{blocks('report.md', 'python')[number]}print({rows})", {"SPARK_LOCAL_IP": "127.0.0.1"}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=finished.path, env=os.environ | quiet, text=True)
    assert int(said.split()[-1]) == (len(finished.table(table)) if table else 5)
