"""Gives the TELCO set (one NE, `time,TS1..TS12` at 5 minutes, labels per series) the shape of the other sets."""

import pandas as pd

from benchmarks.paper_metrics import runs
from benchmarks.sets import DataSet
from pipelines.config.errors import InputError
from pipelines.feedback.labels import Label

_NE = "telco"
_PERIOD_S = 300


def load_telco(download, folder):
    """Writes its counters into `folder`. Only the test labels are read, and only to judge."""
    train, validation, test = (_read(download, f"TELCO_data_{part}.csv") for part in ("train", "val", "test"))
    counters = pd.concat([train, validation, test]).groupby("time").last()
    folder.mkdir(parents=True, exist_ok=True)
    counters.assign(ne=_NE).reset_index().to_parquet(folder / "counters.parquet")
    domain = {
        "period": f"{_PERIOD_S}s",
        "start": counters.index[0].date(),
        "source": {"path": str(folder / "counters.parquet"), "time": "time", "ne": "ne"},
        "train": {"until": test.index.min().ceil("D").date()},
    }
    marked = _read(download, "TELCO_labels_test.csv").groupby("time").max().asfreq(f"{_PERIOD_S}s") > 0
    return DataSet("telco", domain, _events(marked), [event for kpi in marked for event in _events(marked[[kpi]])])


def _read(download, name):
    file = next(download.rglob(name), None)
    if file is None:
        raise InputError(f"{download}: there is no {name} in or below it. Unpack TELCO's data and labels there.")
    rows = pd.read_csv(file)
    if "time" not in rows or rows.empty:
        raise InputError(f"{file}: there are no rows with a `time`. Give it as it was published: time,TS1,…,TS12.")
    # The labels' stamps carry +00:00 and the data's nothing; they mean the same.
    return rows.set_index(pd.to_datetime(rows.pop("time"), utc=True))


def _events(marked):
    first_s = int(marked.index[0].timestamp())
    return [
        Label(
            _NE,
            first_s + first * _PERIOD_S,
            first_s + stop * _PERIOD_S,
            tuple(marked.columns[marked.iloc[first:stop].any()]),
        )
        for first, stop in zip(*(edges.tolist() for edges in runs(marked.any(axis=1).to_numpy())), strict=True)
    ]
