"""From a dropped file to its notification, under the real daemon and the real clock: `python -m benchmarks.live`.

A simulated network delivers a file each minute. In each of several minutes another of its cells falls dead.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pyarrow.csv

from ml.series.grid import DAY_S, Grid
from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.simulated import counter_rows, write_inventory
from tests.daemon import ui
from tests.receivers import webhook
from tests.support import Folder

GRID, SITES, HISTORY_DAYS, OUTAGES = Grid(60), 30, 4, 4


def main(path):
    def drop(network, bins):
        pyarrow.csv.write_csv(counter_rows(network, bins), path / "upload")
        (path / "upload").rename(folder.path / "exports" / f"{bins.start}.csv")

    today = int(time.time()) // DAY_S
    network = simulate(GRID, range(today - HISTORY_DAYS, today + 2), SITES, seed=0)
    context = {"path": "cells.csv", "parents": ["site", "region"]}
    folder = Folder(path, period="1min", start=str(to_date(network.days[0])), context=context)
    write_inventory(network, path / "cells.csv")
    (path / "exports").mkdir()
    drop(network, range(network.bins.start, delivered := int(time.time()) // 60))
    assert folder.cli("run") == 0

    dropped_at, delays = {}, {}
    with webhook() as hook, ui(folder.configure({"notify": {"noc": {"url": hook.url, "severity": "warning"}}})):
        first = int(time.time()) // 60 + 1
        for number in range(OUTAGES):
            network = network.with_fault("dead", [network.nes[21 * number]], range(first + number, first + 30))
        while len(delays) < OUTAGES and time.time() < (first + OUTAGES + 10) * 60:
            if (now := int(time.time()) // 60) > delivered:
                drop(network, range(delivered, now))
                dropped_at |= dict.fromkeys(range(delivered, now), time.time())
                delivered = now
            for number in set(range(OUTAGES)) - set(delays):
                told = (e for e in hook.events if f"{network.nes[21 * number]}: availability" in e["message"])
                if first + number in dropped_at and any(told):
                    delays[number] = time.time() - dropped_at[first + number]
            time.sleep(0.5)
    print(f"{len(delays)} of {OUTAGES} outages told, after {', '.join(f'{s:.0f}' for s in delays.values())} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="an empty folder to work in; default: a temporary one")
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args().keep or Path(name))
