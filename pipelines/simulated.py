"""Writes a simulated network as an operator would export it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv

from ml.simulation import Network
from pipelines.config.days import timestamps, to_date
from pipelines.lake.arrays import from_floats

# The `kpis:` of a network that was simulated with `quality`. Its `traffic` is `dl_volume`.
KPIS = {
    "availability": {"bad": "low", "role": "availability"},
    "rrc_success": {"formula": "rrc_succ / rrc_att", "bad": "low", "role": "accessibility"},
    "erab_success": {"formula": "erab_succ / erab_att", "bad": "low", "role": "accessibility"},
    "drop_rate": {"formula": "erab_drop / erab_succ", "bad": "high", "role": "retainability"},
    "ho_success": {"formula": "ho_succ / ho_att", "bad": "low", "role": "mobility"},
    "dl_throughput": {"bad": "low", "role": "integrity"},
    "dl_volume": {"role": "traffic"},
    "ul_volume": {"role": "traffic"},
    "users": {"role": "traffic"},
    "rrc_att": {"role": "traffic"},
    "prb_util": {"role": "utilisation"},
    "ul_noise": {"bad": "high", "role": "radio"},
}


def counter_rows(network: Network, bins: range) -> pa.Table:
    """A row for each NE and bin in which it reported."""
    values = network.values[:, bins.start - network.bins.start : bins.stop - network.bins.start]
    offset, ne = np.nonzero(~np.isnan(values).all(axis=2).T)
    keys = {"time": _spelled(network, offset + bins.start), "ne": pa.array(network.nes).take(ne)}
    return pa.table(
        keys | {name: from_floats(values[ne, offset, index]) for index, name in enumerate(network.counters)}
    )


def write_exports(network: Network, folder: Path, days: range | None = None) -> None:
    """A CSV file a day."""
    folder.mkdir(parents=True, exist_ok=True)
    for day in days or network.days:
        csv.write_csv(counter_rows(network, network.grid.bins(range(day, day + 1))), folder / f"{to_date(day)}.csv")


def write_inventory(network: Network, path: Path) -> None:
    csv.write_csv(
        pa.Table.from_pylist([{"ne": n} | row for n, row in zip(network.nes, network.inventory, strict=True)]), path
    )


def write_labels(network: Network, path: Path) -> None:
    struck = [(ne, fault) for fault in network.faults if fault.cause for ne in fault.nes]
    labels = {
        "ne": [ne for ne, _ in struck],
        "start": _spelled(network, np.array([fault.bins.start for _, fault in struck])),
        "end": _spelled(network, np.array([fault.bins.stop for _, fault in struck])),
        "kind": [fault.kind for _, fault in struck],
    }
    csv.write_csv(pa.table(labels), path)


def _spelled(network: Network, bins: np.ndarray) -> pa.Array:
    return timestamps(network.grid.start_s(bins)).cast(pa.timestamp("s", "UTC"))
