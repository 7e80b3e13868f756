"""Reads a table of known faults: `ne, start, end`, and optionally the affected `kpis`."""

from dataclasses import dataclass

from ml.metrics import Event
from pipelines.errors import InputError
from pipelines.ingest.discovery import look_at
from pipelines.ingest.readers.export import join_nes, read_text_table, read_times


@dataclass(frozen=True)
class Label(Event):
    kpis: tuple[str, ...] = ()


def read_labels(uri: str, timezone: str) -> list[Label]:
    try:
        if not look_at(uri):
            raise InputError("there is no such file. Name a table with the columns ne, start and end.")
        rows = read_text_table(uri, ["ne", "start", "end"]).combine_chunks()
        starts, ends = (
            read_times(rows[name].combine_chunks(), name, timezone, 2).tolist() for name in ("start", "end")
        )
        nes = join_nes(rows, ["ne"]).to_pylist()
    except InputError as error:
        raise InputError(f"{uri}: {error}") from None
    kpis = rows["kpis"].to_pylist() if "kpis" in rows.column_names else [None] * len(rows)
    labels = list(map(Label, nes, starts, ends, (tuple((names or "").split()) for names in kpis)))
    for line, label in enumerate(labels, 2):
        if label.end_s <= label.start_s:
            raise InputError(f"{uri}: line {line}: `end` is not after `start`. Give the end of the last faulty bin.")
    return labels
