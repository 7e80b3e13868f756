"""Reads a table of known faults: `ne, start, end`, and optionally the affected `kpis`."""

import re
from dataclasses import dataclass

import numpy as np

from ml.metrics import Event
from pipelines.config.errors import InputError
from pipelines.ingest.discovery import look_at
from pipelines.readers.lists import Listing, join_nes, read_listing
from pipelines.readers.stamps import possible_orders, read_stamps
from pipelines.readers.table import CellError, as_text, shown
from pipelines.readers.zones import LocalTime


@dataclass(frozen=True)
class Label(Event):
    kpis: tuple[str, ...] = ()


def read_labels(uri: str, timezone: str) -> list[Label]:
    try:
        if not look_at(uri):
            raise InputError("there is no such file. Name a table with the columns ne, start and end.")
        listing = read_listing(uri, ["ne", "start", "end"], ["kpis"])
        rows = listing.cells
        # No setting gives the order of day and month, so the file's own dates must leave only one.
        orders = possible_orders([text for name in ("start", "end") for text in as_text(rows[name]).to_pylist()])
        order = orders[0] if len(orders) == 1 else None
        starts, ends = (_times(listing, name, order, timezone) for name in ("start", "end"))
        nes = join_nes(rows, ["ne"]).to_pylist()
    except InputError as error:
        raise InputError(f"{uri}: {error}") from None
    kpis = rows["kpis"].to_pylist() if "kpis" in rows.column_names else [None] * len(rows)
    named = [tuple(re.findall(r"[^\s,;]+", names or "")) for names in kpis]
    labels = [Label(*cells) for cells in zip(nes, starts, ends, named, strict=True)]
    for row, label in enumerate(labels):
        if label.end_s <= label.start_s:
            raise InputError(
                f"{uri}: line {listing.line(row)}: `end` is not after `start`. Give the end of the last faulty bin."
            )
    return labels


def _times(listing: Listing, name: str, order: str | None, timezone: str) -> list[int]:
    text = as_text(listing.cells[name])
    try:
        # Each row is a series of its own, so a time in the repeated hour is the earlier one.
        time_s = LocalTime(timezone).to_utc(read_stamps(text, order), np.arange(len(text)), np.ndarray.tolist)
    except CellError as error:
        row, fault = error.index, "can be read day first or month first"
    else:
        if not np.isnan(time_s).any():
            return time_s.astype(np.int64).tolist()
        row, fault = int(np.isnan(time_s).argmax()), f"is no time in {timezone}"
    value = shown(text[row].as_py())
    raise InputError(f"line {listing.line(row)}, column {name!r}: {value} {fault}. Write it as 2026-03-04 05:15.")
