import os
import subprocess
import sys
import zipfile

from tests.support import REPOSITORY


def test_the_wheel_runs_the_demo_away_from_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    # A user's own `ml` in the working folder must reach neither us nor Spark's workers.
    (tmp_path / "ml.py").write_text("raise SystemExit")
    script = "import sys, ml, kpiwatch.cli; print(ml.__file__); sys.exit(kpiwatch.cli.main(['demo']))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], cwd=tmp_path, env=environment, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert "Found 8 of 8 faults" in done.stdout
