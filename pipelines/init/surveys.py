"""Works out the layout of files that share a reader."""

from collections.abc import Sequence

import numpy as np

from pipelines.config.errors import InputError
from pipelines.config.layout import Layout
from pipelines.ingest.discovery import look_at
from pipelines.init.findings import NO_OFFSET, Findings, Hints, counted
from pipelines.init.sample import join, read_excerpt
from pipelines.init.tables import survey_tables
from pipelines.init.xml import survey_xml
from pipelines.readers.registry import TABLES, XML, Reader

_SURVEYS = {XML: survey_xml, TABLES: survey_tables}


def survey(reader: Reader, uris: Sequence[str], hints: Hints) -> list[Findings]:
    """Only a format that needs settings, such as its time column, needs a survey of its own."""
    if reader in _SURVEYS:
        return _SURVEYS[reader](uris, hints)
    return [_survey_readings(reader, uris, hints)]


def _survey_readings(reader: Reader, uris: Sequence[str], hints: Hints) -> Findings:
    """The files are read as they are, and the commonest step between an NE's readings is the period."""
    files = [file for uri in uris if (file := look_at(uri))]
    excerpt = read_excerpt(files, Layout(timezone=hints.timezone or "UTC", encoding=hints.encoding))
    if not excerpt.chunks:
        raise InputError(next(iter(excerpt.problems), "it holds no values. Name an export that does."))
    sample = join(excerpt.chunks)
    steps_s, counts = np.unique(np.diff(sample.time_s)[sample.follows], return_counts=True)
    period_s = int(steps_s[counts.argmax()]) if len(steps_s) else None
    notes = [f"{reader.name}: {counted(len(sample.names), 'counter')} in the files looked at."]
    if not hints.timezone and any(chunk.local for chunk in excerpt.chunks):
        notes.append(NO_OFFSET)
    layout = {"encoding": hints.encoding} if hints.encoding else {}
    return Findings(tuple(uris), layout, period_s, (), tuple(notes))
