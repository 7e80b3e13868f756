"""How a night's cost grows with the fleet and with its history: `python -m benchmarks.scale fleet`, or `history`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.fleet import Fleet
from benchmarks.nights import days, timed

_SHORT_HISTORY = 3


def of_fleet(folder, nes, counters):
    print(f"{nes:,} NEs × {counters} counters, after {_SHORT_HISTORY} days", flush=True)
    fleet = Fleet(folder, nes, counters).configure(_SHORT_HISTORY)
    for day in range(_SHORT_HISTORY):
        fleet.write(day)
    timed("first training, from files", fleet, "run", "--through", "thresholds")
    fleet.write(_SHORT_HISTORY)
    timed("one night", fleet, "run", *days(_SHORT_HISTORY))


def of_history(folder, nes=100, counters=20):
    """The runs name no days, so they look at the whole lake, as the nightly schedule does."""
    fleet, written = Fleet(folder, nes, counters).configure(14), 0
    for history in (30, 365):
        print(f"{nes:,} NEs × {counters} counters, after {history} days", flush=True)
        for day in range(written, history):
            fleet.write(day)
        timed("(the history)", fleet, "run")
        fleet.write(history)
        timed("one night", fleet, "run")
        timed("nothing new", fleet, "run")
        written = history + 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axis", choices=("fleet", "history"))
    parser.add_argument("--keep", type=Path, help="an empty folder to work in; default: a temporary one")
    options = parser.parse_args()
    for size in [(500, 20), (500, 500), (5000, 20), (50_000, 20)] if options.axis == "fleet" else [()]:
        with tempfile.TemporaryDirectory() as name:
            folder = (options.keep or Path(name)) / "x".join(map(str, size))
            (of_fleet if size else of_history)(folder, *size)
