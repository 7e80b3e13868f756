"""Takes files' readings out of use, and back. They stay in `readings`; the `retractions` table names them."""

from collections.abc import Collection

from pipelines.config.days import to_datetime
from pipelines.config.errors import ConfigError
from pipelines.ingest.clocks import Clock, is_wanted
from pipelines.ingest.ledger import Entry, Ledger, among
from pipelines.lake.tables import RETRACTIONS
from pipelines.runtime.work import Work


def reads_to_retract(ledger: Ledger, content_ids: Collection[str]) -> list[Entry]:
    reads = ledger.reads_of(content_ids).values()
    return [read for own in reads for read in own if read.read_id not in ledger.retracted]


def reads_to_restore(work: Work, ledger: Ledger, content_ids: Collection[str]) -> list[Entry]:
    """A file may have been read on several clocks in turn. Only the one that is set now can come back."""
    retracted = ledger.retracted_contents()
    reads = [read for content_id in content_ids for read in retracted.get(content_id, ())]
    clocks = {(read.source, Clock.of_read(read)) for read in reads}
    wanted = {(label, clock) for label, clock in clocks if is_wanted(work, ledger, label, clock)}
    fitting = [read for read in reads if (read.source, Clock.of_read(read)) in wanted]
    restorable = {read.content_id for read in fitting}
    if stuck := next((read for read in reads if read.content_id not in restorable), None):
        raise ConfigError(
            f"{stuck.path} was read with `{Clock.of_read(stuck).settings}`, and its source is now on another clock. "
            "Nothing was restored. Put the file into the source's folder and run, to have it read afresh."
        )
    return fitting


def retract(work: Work, reads: Collection[Entry]) -> None:
    rows = [{"read_id": read.read_id, "retracted_at": to_datetime(work.now_s)} for read in reads]
    work.table(RETRACTIONS).append(RETRACTIONS.table(rows))


def restore(work: Work, reads: Collection[Entry]) -> None:
    table = work.table(RETRACTIONS)
    table.replace(table.snapshot.read(where=~among("read_id", [read.read_id for read in reads])))
