"""`kpiwatch run` in the current folder; then, in the same Spark session, asks the workers what they have done."""

import json
import os
import sys
from functools import partial
from pathlib import Path

from kpiwatch.cli import main
from pipelines.config.load import load_config
from pipelines.runtime.work import Work

# As text, because workers cannot import the tests.
QUESTION = """{
    "number": number,
    "pid": __import__("os").getpid(),
    "partition": __import__("pyspark").TaskContext.get().partitionId(),
    "sources": [__import__(name).__file__ for name in ("pipelines", "ml")],
    "has_torch": "torch" in __import__("sys").modules,
    "kernels": {
        f"{name}.{key}": {"loaded": len(kernel.stats.cache_hits), "compiled": len(kernel.stats.cache_misses)}
        for name, module in list(__import__("sys").modules.items()) if name.startswith("ml.")
        for key, kernel in vars(module).items() if type(kernel).__name__ == "CPUDispatcher"
    },
}"""

if __name__ == "__main__":
    if status := main(["run"]):
        sys.exit(status)
    tasks = [partial(eval, QUESTION, {"number": number, "load": os.urandom(500_000)}) for number in range(8)]
    Path("answers.json").write_text(json.dumps(Work(load_config(), "main").run(tasks, values=0)))
