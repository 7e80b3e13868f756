"""Reads the files that the ledger does not know into `readings`."""

import hashlib
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial

import pyarrow as pa

from pipelines.config.errors import InputError
from pipelines.config.source import Source
from pipelines.ingest.clocks import held_ledger, require_one_clock
from pipelines.ingest.compaction import compact_readings
from pipelines.ingest.descriptions import Descriptions
from pipelines.ingest.discovery import Found, find_files, look_at
from pipelines.ingest.intake import Intake
from pipelines.ingest.ledger import BATCH_MARK, WAS_READ, Entry, Ledger, among, horizon_s
from pipelines.ingest.names import CounterNames
from pipelines.ingest.pruning import drop_days_without_readings
from pipelines.ingest.sightings import Plan, Sightings
from pipelines.ingest.staging import Staging
from pipelines.lake import storage
from pipelines.lake.format import record_format
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.tables import READINGS, REAL
from pipelines.readers.export import read_export
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.work import Outcome, Work

FILES_CHECK = "files_are_read"
# How much work a killed run can lose.
_COMMIT_EVERY_S = 60
_FILES_AT_ONCE = 2000


def ingest(work: Work) -> Outcome:
    with held_ledger(work) as ledger:
        require_one_clock(work, ledger)
        outcome = _Ingestion(work, ledger).run()
        record_format(work.config.lake)
        compact_readings(work)
        drop_days_without_readings(work)
        return outcome


class _Ingestion:
    def __init__(self, work: Work, ledger: Ledger) -> None:
        self.work = work
        self.ledger = ledger
        self.names = CounterNames.load(work)
        self.descriptions = Descriptions(work)
        self.table = work.table(READINGS)
        self.stored = _StoredReads(self.table.snapshot)
        self.staging = Staging(self.table.snapshot)
        self.entries: list[Entry] = []
        self.committed_at = time.monotonic()
        self.rows = self.files_read = 0
        self.problems: list[str] = []

    def run(self) -> Outcome:
        work = self.work
        found_any = False
        for source in work.domain.sources:
            found = find_files(source.path, work.config.file.parent, work.config.lake)
            if found:
                found_any = True
                self._read_source(source, found)
            else:
                work.log.warning(f"No file matches {source.path} now.")
        if not found_any and not self.table.exists:
            paths = ", ".join(source.path for source in work.domain.sources)
            raise work.misconfigured("source.path", f"no file matches {paths}. Paths are relative to this file.")
        for problem in self.problems[:50]:
            work.log.error(problem)
        return Outcome(self.rows, facts={"files_read": self.files_read}, checks={FILES_CHECK: self.problems})

    def _read_source(self, source: Source, found: list[Found]) -> None:
        sightings = Sightings(self.work, self.ledger, source, found)
        new = sightings.unsettled()
        rows_before, read_before = self.rows, self.files_read
        layout_is_new = bool(new) and not len(self.ledger.rows(["batch"], among("layout_id", [sightings.layout_id])))
        for first in range(0, len(new), _FILES_AT_ONCE):
            files = new[first : first + _FILES_AT_ONCE]
            content_ids = run_on_threads([partial(_content_id, file.uri) for file in files])
            sightings.look_up(files, content_ids)
            for done, (file, content_id) in enumerate(zip(files, content_ids, strict=True), first + 1):
                plan = sightings.plan(file, content_id)
                for entry in self._read_file(plan, source) if plan.entry.status == "read" else [plan.entry]:
                    if entry.status == "refused":
                        self.problems.append(f"Refused {file.uri}: {entry.problem}")
                    if sightings.record(entry):
                        self.entries.append(entry)
                if time.monotonic() - self.committed_at > _COMMIT_EVERY_S:
                    self._commit()
                    self.work.log.info(f"readings: {done} of {len(new)} new files")
        self._commit()
        if layout_is_new:
            self._tell_of_new_layout(source, sightings.layout_id)
        if source.object and self.files_read > read_before and self.rows == rows_before:
            self.work.log.warning(f"No new file of {source.path} holds a {source.object}. Check the source's `object`.")

    def _tell_of_new_layout(self, source: Source, layout_id: str) -> None:
        domain = self.work.domain
        current = [other.layout_id(domain.timezone, domain.period_s) for other in domain.sources]
        outdated = WAS_READ & among("source", [source.label]) & ~among("layout_id", current)
        earlier = self.ledger.rows(["content_id"], outdated & ~among("read_id", self.ledger.retracted))["content_id"]
        if len(earlier):
            again = self.ledger.rows(["content_id"], WAS_READ & among("layout_id", [layout_id]))["content_id"]
            contents, repeated = set(earlier.to_pylist()), set(again.to_pylist())
            self.work.log.warning(
                f"The layout of {source.label} has changed. Files read again: {len(contents & repeated):,}. "
                f"Files that are gone or refused, whose readings stay as they were read: {len(contents - repeated):,}. "
                "`kpiwatch files retract` takes any out of use."
            )

    def _read_file(self, plan: Plan, source: Source) -> list[Entry]:
        """The file's entries for the ledger. A file gives all its sound rows or, if it is refused, none."""
        names = CounterNames(dict(self.names.columns), self.names.sources)
        intake, refusal = Intake(plan, horizon_s(self.work), Staging(self.table.snapshot), names), None
        domain, file = self.work.domain, plan.entry.found
        try:
            intake.take(read_export(file.uri, source.layout(domain.timezone, domain.period_s)))
        except InputError as error:
            refusal = str(error)
        if look_at(file.uri) != file:
            self.work.log.warning(f"{file.uri} changed while it was read. The next run takes it.")
            return []
        if refusal is not None:
            return [replace(plan.entry, status="refused", problem=refusal)]
        entry = intake.entry()
        if plan.is_first and (read_ids := self.stored.of(entry)):
            return [replace(entry, read_id=read_id) for read_id in read_ids]
        if entry.refused_rows:
            self.problems.append(f"Refused {entry.refused_rows} of the rows in {file.uri}. The first: {entry.problem}")
        names.delivered(intake.staging.columns, source.label)
        self.staging.take_over(intake.staging)
        self.descriptions.add(intake.described, entry)
        self.names = names
        self.rows += intake.rows
        self.files_read += 1
        return [entry]

    def _commit(self) -> None:
        if self.entries:
            self.staging.spill()
            self.names.save(self.work)
            self.descriptions.save()
            self.table.widen(pa.field(name, REAL) for name in self.staging.columns)
            batch = self.ledger.add_batch(self.entries)
            self.table.commit(self.staging.files, mark=(BATCH_MARK, batch))
        self.entries, self.staging = [], Staging(self.table.snapshot)
        self.committed_at = time.monotonic()


class _StoredReads:
    """Another engine may delete a row of `files`. The readings that it described must not be stored again."""

    def __init__(self, readings: Snapshot) -> None:
        self._readings = readings
        self._scanned: set[DataFile] = set()
        self._read_ids: dict[tuple[str, ...], set[str]] = defaultdict(set)

    def of(self, entry: Entry) -> list[str]:
        """The reads of that content and layout. Only the files that share its hours are scanned, and each once."""
        if entry.oldest_at is None or entry.newest_at is None:
            return []
        near = self._readings.between(entry.oldest_at // 1_000_000, entry.newest_at // 1_000_000 + 1)
        if unseen := tuple(file for file in near.files if file not in self._scanned):
            self._scanned.update(unseen)
            for batch in replace(self._readings, files=unseen).batches(["_read_id"]):
                for read_id in batch["_read_id"].unique().drop_null().to_pylist():
                    self._read_ids[tuple(read_id.split("-")[:2])].add(read_id)
        return sorted(self._read_ids.get((entry.content_id, entry.layout_id), ()))


def _content_id(uri: str) -> str:
    """Empty for a file that cannot be opened; reading it then says why."""
    system, path = storage.resolve(uri)
    content = hashlib.sha256()
    try:
        with storage.explained(uri), system.open_input_stream(path, compression=None) as stream:
            while block := stream.read_buffer(1 << 20):
                content.update(block)
    except OSError:
        return ""
    return content.hexdigest()[:32]
