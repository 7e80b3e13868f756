"""Reads the files that the ledger does not know into `readings`."""

import hashlib
import time
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from ml.grid import DAY_S
from pipelines import storage
from pipelines.config.source import Source
from pipelines.days import to_datetime
from pipelines.engine import run_on_threads
from pipelines.errors import InputError
from pipelines.housekeeping.compaction import compact_readings
from pipelines.ingest.descriptions import Descriptions
from pipelines.ingest.discovery import Found, find_files, look_at
from pipelines.ingest.ledger import BATCH_MARK, Ledger, read_id
from pipelines.ingest.names import CounterNames
from pipelines.ingest.readers.chunk import Chunk
from pipelines.ingest.readers.export import read_export
from pipelines.ingest.staging import Part, Staging
from pipelines.lake.format import record_format
from pipelines.lake.tables import READINGS, REAL
from pipelines.work import Outcome, Work

FILES_CHECK = "files_are_read"
# How much work a killed run can lose.
_COMMIT_EVERY_S = 60
_FILES_AT_ONCE = 2000
# The clocks of NEs and of this machine differ a little.
_CLOCK_SKEW_S = 600
_YEAR_1990_S = 7305 * DAY_S


def ingest(work: Work) -> Outcome:
    with work.lock("readings"):
        outcome = _Ingestion(work).run()
        record_format(work.config.lake)
        compact_readings(work)
        return outcome


class _Ingestion:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.ledger = Ledger(work)
        self.names = CounterNames.load(work)
        self.descriptions = Descriptions(work)
        self.table = work.table(READINGS)
        self.staging = Staging(self.table.snapshot)
        self.entries: list[dict[str, Any]] = []
        self.committed_at = time.monotonic()
        self.rows = self.files_read = 0
        self.problems: list[str] = []

    def run(self) -> Outcome:
        work = self.work
        self.ledger.drop_unfinished()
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
        layout_id = source.layout_id(self.work.domain.timezone, self.work.domain.period_s)
        known = self.ledger.seen(layout_id, found[0].modified_us, refused=False)
        refused_before = self.ledger.seen(layout_id, found[0].modified_us, refused=True)
        new = [file for file in found if file not in known]
        read_now: set[str] = set()
        rows_before, read_before = self.rows, self.files_read
        for first in range(0, len(new), _FILES_AT_ONCE):
            files = new[first : first + _FILES_AT_ONCE]
            content_ids = run_on_threads([partial(_content_id, file.uri) for file in files])
            read_now |= self.ledger.contents_read(layout_id, content_ids)
            for done, (file, content_id) in enumerate(zip(files, content_ids, strict=True), first + 1):
                entry = {"status": "copy"}
                if not content_id or content_id not in read_now:
                    entry = self._read_file(file, source, read_id(content_id, layout_id))
                if entry.get("status") == "read":
                    read_now.add(content_id)
                if entry and not (entry["status"] == "refused" and file in refused_before):
                    seen = {"path": file.uri, "size": file.size, "modified_at": file.modified_us}
                    read = {"source": source.label, "read_at": to_datetime(self.work.now_s)}
                    self.entries.append(entry | seen | read | {"content_id": content_id, "layout_id": layout_id})
                if time.monotonic() - self.committed_at > _COMMIT_EVERY_S:
                    self._commit()
                    self.work.log.info(f"readings: {done} of {len(new)} new files")
        self._commit()
        if source.object and self.files_read > read_before and self.rows == rows_before:
            self.work.log.warning(f"No new file of {source.path} holds a {source.object}. Check the source's `object`.")

    def _read_file(self, file: Found, source: Source, read: str) -> dict[str, Any]:
        """The file's entry for the ledger. A file gives all its sound rows or, if it is refused, none."""
        own, names = Staging(self.table.snapshot), CounterNames(dict(self.names.columns), self.names.sources)
        domain = self.work.domain
        rows = refused_rows = 0
        edges_s: list[int] = []
        problem, cut_short = "", False
        described: dict[str, dict[str, str]] = {}
        try:
            for whole in read_export(file.uri, source.layout(domain.timezone, domain.period_s)):
                chunk = self._without_impossible_stamps(whole)
                refused_rows += chunk.refused_rows
                problem, cut_short = problem or chunk.problem, cut_short or chunk.cut_short
                for ne, attributes in chunk.context.items():
                    described.setdefault(ne, {}).update(attributes)
                if len(chunk.time_s):
                    columns = tuple(names.assign(chunk.counters))
                    own.add(
                        Part(chunk.nes, chunk.time_s, columns, chunk.values, read, rows, file.modified_us, source.label)
                    )
                    rows += len(chunk.time_s)
                    edges_s += [int(chunk.time_s.min()), int(chunk.time_s.max())]
            if refused_rows and not rows:
                raise InputError(problem)
        except InputError as error:
            problem, rows = str(error), -1
        if look_at(file.uri) != file:
            self.work.log.warning(f"{file.uri} changed while it was read. The next run takes it.")
            return {}
        if rows < 0:
            self.problems.append(f"Refused {file.uri}: {problem}")
            return {"status": "refused", "problem": problem}
        if refused_rows:
            self.problems.append(f"Refused {refused_rows} of the rows in {file.uri}. The first: {problem}")
        names.delivered(own.columns, source.label)
        self.staging.take_over(own)
        self.descriptions.add(described, file.modified_us)
        self.names = names
        self.rows += rows
        self.files_read += 1
        reach = {"oldest_at": to_datetime(min(edges_s)), "newest_at": to_datetime(max(edges_s))} if rows else {}
        counts = {"rows": rows, "refused_rows": refused_rows, "cut_short": cut_short}
        return {"status": "read", "problem": problem or None} | counts | reach

    def _without_impossible_stamps(self, chunk: Chunk) -> Chunk:
        """One stamp in the future would make every NE silent until then."""
        future = chunk.time_s > time.time() + _CLOCK_SKEW_S
        wrong = future | (chunk.time_s < _YEAR_1990_S)
        if not wrong.any():
            return chunk
        first = int(wrong.argmax())
        stamp = chunk.time_s[first].astype("datetime64[s]")
        when = "in the future" if future[first] else "before 1990"
        problem = f"NE {chunk.nes[first].as_py()!r} is stamped {stamp} UTC, {when}. Correct the stamp or `timezone`."
        return replace(
            chunk,
            nes=chunk.nes.filter(pa.array(~wrong)),
            time_s=chunk.time_s[~wrong],
            values=chunk.values[:, ~wrong],
            refused_rows=chunk.refused_rows + int(wrong.sum()),
            problem=chunk.problem or problem,
        )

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
