"""Decides, from the ledger, which of a source's files need a look, and what to do with each."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from pipelines.config.source import Source
from pipelines.ingest.clocks import Clock
from pipelines.ingest.discovery import Found
from pipelines.ingest.ledger import Entry, Ledger, among
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Plan:
    """`entry` has the status `read` if the file is to be read. Rows before `since_s` were taken by an earlier read."""

    entry: Entry
    since_s: int | None = None
    is_first: bool = False
    """The ledger knows no read of this content with this layout."""


class Sightings:
    def __init__(self, work: Work, ledger: Ledger, source: Source, found: list[Found]) -> None:
        self.work, self.ledger, self.source, self.found = work, ledger, source, found
        self.layout_id = source.layout_id(work.domain.timezone, work.domain.period_s)
        self.clock = Clock.of_source(work, source)
        self._at: dict[str, list[Entry]] = defaultdict(list)
        for entry in ledger.entries(among("path", [file.uri for file in found])):
            self._at[entry.path].append(entry)
        self._reads: dict[str, list[Entry]] = defaultdict(list)
        self._retracted = ledger.retracted_contents()
        self._due = {read.content_id: read for read in ledger.no_longer_early() if read.layout_id == self.layout_id}

    def unsettled(self) -> list[Found]:
        return [file for file in self.found if not self._is_settled(file)]

    def _recorded(self, file: Found) -> Entry | None:
        """What this layout made of the file, unless another has lain in its place since."""
        entries = self._at[file.uri]
        own = next((entry for entry in reversed(entries) if entry.layout_id == self.layout_id), None)
        return own if own and own.found == entries[-1].found == file else None

    def _is_settled(self, file: Found) -> bool:
        entry = self._recorded(file)
        if entry is None or entry.status == "refused":
            return False
        if entry.content_id in self._retracted:
            return self._stays_retracted(entry.content_id)
        return entry.status != "retracted" and entry.content_id not in self._due

    def _stays_retracted(self, content_id: str) -> bool:
        """Retracting is also the way to have a file read on another clock."""
        return content_id in self._retracted and Clock.of_read(self._retracted[content_id][-1]).fits(self.clock)

    def look_up(self, files: list[Found], content_ids: Collection[str]) -> None:
        """Before planning those files."""
        wanted = {*content_ids, *(entry.content_id for file in files for entry in self._at[file.uri])}
        self._reads |= self.ledger.reads_of(wanted - self._reads.keys())

    def plan(self, file: Found, content_id: str) -> Plan:
        now_us, batch = int(self.work.now_s * 1_000_000), self.ledger.batch + 1
        entry = Entry(*file, content_id, self.layout_id, self.source.label, now_us, batch, "read")
        entry = replace(entry, timezone=self.clock.timezone, stamps=self.clock.stamps)
        if self._stays_retracted(content_id):
            return Plan(replace(entry, status="retracted"))
        reads = self._reads[content_id]
        in_use = [read for read in reads if read.read_id not in self.ledger.retracted]
        own = [read for read in in_use if read.layout_id == self.layout_id]
        if not own and (clash := self._clash(in_use)):
            return Plan(replace(entry, status="refused", problem=clash))

        earlier = sum(read.layout_id == self.layout_id for read in reads)
        read_id = f"{content_id}-{self.layout_id}" + (f"-{batch}.{earlier}" if earlier else "")
        # Copying tools keep a file's old time, and yet it is meant to beat what lay under its name before.
        others = {seen.content_id for seen in self._at[file.uri]} - {content_id}
        to_beat = max((read.ranked_at for other in others for read in self._reads[other] if read.rows), default=-1)
        entry = replace(entry, read_id=read_id, ranked_at=max(file.modified_us, to_beat + 1))
        if not own:
            return Plan(entry, is_first=not earlier)
        if own[-1].ranked_at <= to_beat and any(read.rows for read in own):
            return Plan(entry)
        if content_id in self._due:
            return Plan(replace(entry, ranked_at=own[-1].ranked_at), (own[-1].waiting_from or 0) // 1_000_000)
        return Plan(replace(entry, status="copy"))

    def _clash(self, in_use: list[Entry]) -> str | None:
        """A source that differs from this one only in its zone may have read the file."""
        for read in (read for read in in_use if read.timezone):
            twin = self.source.model_copy(update={"timezone": read.timezone})
            if twin.layout_id(self.work.domain.timezone, self.work.domain.period_s) == read.layout_id:
                return (
                    f"its content is in use as {read.path}, read in {read.timezone}, and this source reads in "
                    f"{self.clock.timezone}. Keep it out of this source's `path`, or retract it."
                )
        return None

    def record(self, entry: Entry) -> bool:
        """Whether the entry says something new."""
        if entry.status == "read":
            self._reads[entry.content_id].append(entry)
            self._due.pop(entry.content_id, None)
            self._retracted.pop(entry.content_id, None)
            return True
        before = self._recorded(entry.found)
        return not before or before.status not in (entry.status, "read" if entry.status == "copy" else None)
