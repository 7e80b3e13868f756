"""Cheap digests of all that can make a table stale. They only say when a run is worth starting; it finds what to do."""

from importlib.metadata import version
from typing import NamedTuple

from pipelines.ingest.discovery import find_files, look_at
from pipelines.lake.spans import combined, digest
from pipelines.lake.tables import MODEL_CHOICES, MODEL_VERSIONS, READINGS, VERDICTS
from pipelines.work import Work


class Arrivals(NamedTuple):
    files: int
    """With the rules: all that a live run follows."""
    past: int
    """The readings before the live days, with the rules."""
    feed_is_live: bool


def look_for_arrivals(work: Work, first_live_day: int) -> Arrivals:
    domain, config = work.domain, work.config
    lists = (str(config.file), domain.context and domain.context.path, domain.maintenance)
    said = [work.table(spec).snapshot.rows for spec in (VERDICTS, MODEL_VERSIONS, MODEL_CHOICES)]
    rules = digest(version("kpiwatch"), [look_at(uri) for uri in lists if uri], said)
    files = [find_files(source.path, config.file.parent, config.lake) for source in domain.sources]
    spans = work.table(READINGS).snapshot.spans
    past = combined(span.stamp for span in spans if span.day < first_live_day)
    return Arrivals(digest(rules, files), digest(rules, past), any(span.day >= first_live_day for span in spans))
