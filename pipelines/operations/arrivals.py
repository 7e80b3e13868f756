"""Cheap digests of all that can make a table stale. They only say when a run is worth starting; it finds what to do."""

from importlib.metadata import version
from typing import NamedTuple

from pipelines.ingest.discovery import find_files, look_at
from pipelines.ingest.ledger import Ledger
from pipelines.lake.spans import combined, digest
from pipelines.lake.tables import MODEL_CHOICES, MODEL_VERSIONS, READINGS, RETRACTIONS, VERDICTS
from pipelines.runtime.work import Work


class Arrivals(NamedTuple):
    files: int
    """With the rules: all that a live run follows."""
    past: int
    """The readings before the live days, with the rules."""
    feed_is_live: bool


def look_for_arrivals(work: Work, first_live_day: int) -> Arrivals:
    domain, config = work.domain, work.config
    lists = (str(config.file), domain.context and domain.context.path, domain.maintenance)
    # By their files, since an update leaves the number of rows as it was.
    said = [
        [file.path for file in work.table(spec).snapshot.files]
        for spec in (VERDICTS, MODEL_VERSIONS, MODEL_CHOICES, RETRACTIONS)
    ]
    rules = digest(version("kpiwatch"), [look_at(uri) for uri in lists if uri], said)
    files = [find_files(source.path, config.file.parent, config.lake) for source in domain.sources]
    due = [read.read_id for read in Ledger(work).no_longer_early()]
    spans = work.table(READINGS).snapshot.spans
    past = combined(span.stamp for span in spans if span.day < first_live_day)
    return Arrivals(digest(rules, files, due), digest(rules, past), any(s.day >= first_live_day for s in spans))
