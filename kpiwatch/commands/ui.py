import os
import signal
import socket
import subprocess
import sys
from argparse import Namespace
from importlib.metadata import entry_points

import yaml

from assets.instance import open_instance
from pipelines.config.errors import ConfigError
from pipelines.config.load import load_config
from pipelines.runtime.work import state_folder

_HOST = "127.0.0.1"


def main(options: Namespace) -> int:
    config = load_config(options.config, options.lake)
    _require_free(options.port)
    open_instance(config).dispose()
    # Dagster puts its working folder on the import path, and in this one no file of the user's can shadow ours.
    home = state_folder(config)
    code = {"module_name": "assets.definitions", "attribute": "from_environment", "location_name": "kpiwatch"}
    workspace = {"load_from": [{"python_module": code | {"working_directory": str(home)}}]}
    (home / "workspace.yaml").write_text(yaml.safe_dump(workspace))
    settings = {"DAGSTER_HOME": str(home), "KPIWATCH_CONFIG": str(config.file), "KPIWATCH_LAKE": config.lake}
    quiet = ["--log-level", "warning", "--code-server-log-level", "warning", "--workspace", "workspace.yaml"]
    commands = [["dagster-webserver", "--host", _HOST, "--port", str(options.port)], ["dagster-daemon", "run"]]

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    servers = [
        subprocess.Popen([*_script(command[0]), *command[1:], *quiet], cwd=home, env=os.environ | settings)
        for command in commands
    ]
    print(
        f"Dagster's UI is starting at http://{_HOST}:{options.port}. Schedules run until you press Ctrl-C.", flush=True
    )
    try:
        os.wait()
        print("Dagster has stopped; its reason is above.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0
    finally:
        for server in servers:
            server.terminate()
        for server in servers:
            server.wait()


def _script(name: str) -> list[str]:
    """Runs a console script with this interpreter: under pipx, or without an active venv, it is not on PATH."""
    (script,) = entry_points(group="console_scripts", name=name)
    return [sys.executable, "-c", f"from {script.module} import {script.attr}; {script.attr}()"]


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError):
        raise ConfigError(f"Port {port} is in use or not allowed. Choose another with --port.") from None
