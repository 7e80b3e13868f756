"""The only place that opens and commits to Delta tables."""

import json
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Field, Schema, Transaction
from deltalake.exceptions import CommitFailedError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from pipelines.config.days import day_number, to_date
from pipelines.config.errors import KpiwatchError
from pipelines.lake import storage
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.tables import TableSpec

# A live feed commits every minute, and each reader lists the log.
_PROPERTIES = {"delta.logRetentionDuration": "interval 2 days"}
_MOST_SMALL_FILES, _SMALL_BYTES = 32, 2**20
# By default, each request to a server that hangs is tried for three minutes.
_S3_OPTIONS = {"retry_timeout": "20s"}


class ConflictError(KpiwatchError):
    """Another run committed to the same days first."""


class _Listing(NamedTuple):
    version: int
    log: tuple[object, object]
    snapshot: Snapshot
    columns: set[str]


# A run opens its tables hundreds of times, and replaying a year's log each time would be most of a quiet night.
_listings: dict[str, _Listing] = {}


class Table:
    """A table as it was when opened. A commit fails if another writer has changed the same days since."""

    def __init__(self, spec: TableSpec, uri: str) -> None:
        self.spec = spec
        self.uri = uri
        self._partition_by = ["day"] if spec.by_day else None
        self._options = _S3_OPTIONS if storage.is_remote(uri) else None
        self._open()

    def _open(self) -> None:
        # delta-rs does not say what is wrong with a server or its keys.
        storage.resolve(self.uri)
        self._handle: DeltaTable | None = None
        listing = _listings.get(self.uri)
        with storage.explained(self.uri):
            if not listing or listing.log != _log_state(self.uri, listing.version):
                listing = None
                with suppress(TableNotFoundError):
                    if DeltaTable.is_deltatable(self.uri, self._options):
                        self._handle = DeltaTable(self.uri, storage_options=self._options)
                        listing = _listings[self.uri] = self._list(self._handle)
        self._listing = listing
        self.snapshot = listing.snapshot if listing else Snapshot(self.uri, self.spec.schema, ())

    @property
    def _delta(self) -> DeltaTable:
        assert self._listing, "widen() creates the table"
        self._handle = self._handle or DeltaTable(self.uri, self._listing.version, self._options)
        return self._handle

    @property
    def exists(self) -> bool:
        return self._listing is not None

    @property
    def open_columns(self) -> list[str]:
        """The columns beyond the declared ones: counters, features or detectors' scores."""
        return [name for name in self.snapshot.schema.names if name not in self.spec.schema.names]

    def _list(self, delta: DeltaTable) -> _Listing:
        if delta.protocol().min_reader_version > 1:
            raise KpiwatchError(
                f"{self.uri}: another tool turned on deletion vectors or column mapping, which kpiwatch would misread. "
                "Restore the table to a version before that, and let other tools only read it."
            )
        actions = pa.table(delta.get_add_actions(flatten=True))
        wanted = ("path", "size_bytes", "num_records", "partition.day", "min.ne", "max.ne")
        columns = [actions[c].to_pylist() if c in actions.column_names else [None] * len(actions) for c in wanted]
        files = [
            DataFile(unquote(path), size, 1 if rows is None else rows, day and day_number(day), first, last)
            for path, size, rows, day, first, last in zip(*columns, strict=True)
        ]
        stored = pa.schema(delta.schema().to_arrow())
        schema = pa.schema([*self.spec.schema, *(f for f in stored if f.name not in self.spec.schema.names)])
        snapshot = Snapshot(self.uri, schema, tuple(sorted(files, key=lambda file: file.path)))
        # A commit that lands just now must not pass for this version's state.
        return _Listing(delta.version(), (_log_state(self.uri, delta.version())[0], None), snapshot, set(stored.names))

    def widen(self, fields: Iterable[pa.Field] = ()) -> None:
        """Creates the table, or adds the columns that it lacks. It then stands at the newest version."""
        wanted = {field.name: field for field in (*self.spec.schema, *fields)}
        for attempts_left in reversed(range(5)):
            try:
                with storage.explained(self.uri):
                    if self._listing is None:
                        schema = pa.schema(wanted.values())
                        about: dict[str, Any] = {"description": self.spec.row, "configuration": _PROPERTIES}
                        DeltaTable.create(
                            self.uri, schema, "ignore", self._partition_by, storage_options=self._options, **about
                        )
                    elif missing := [field for name, field in wanted.items() if name not in self._listing.columns]:
                        self._delta.alter.add_columns([Field.from_arrow(field) for field in missing])
                    else:
                        return
            except CommitFailedError:
                if not attempts_left:
                    raise
            self._open()

    def mark(self, name: str) -> int:
        """The number last committed under `name`, or 0."""
        return (self.exists and self._delta.transaction_version(name)) or 0

    def commit(
        self, add: Sequence[DataFile], remove: Sequence[DataFile] = (), mark: tuple[str, int] | None = None
    ) -> None:
        """Adds files that `snapshot.write` made and removes others, as one atomic commit."""
        if any((file.day is not None) != self.spec.by_day for file in add):
            raise ValueError(f"files do not match the partitioning of {self.uri}")
        now_ms = int(time.time() * 1000)
        actions: list[AddAction | RemoveAction] = [
            *(RemoveAction(file.path, True, now_ms, file.size, _partition(file)) for file in remove),
            *(AddAction(file.path, file.size, _partition(file), now_ms, True, _stats(file)) for file in add),
        ]
        # Two appends never conflict in Delta, but two transactions of one application id do.
        touched = {_partition(file).get("day") or "whole" for file in (*add, *remove)}
        marks = [mark] if mark else [(f"kpiwatch/{name}", self._delta.version() + 1) for name in sorted(touched)]
        properties = CommitProperties(app_transactions=[Transaction(name, number) for name, number in marks])
        schema: Schema = self._delta.schema()
        try:
            # Inside the `try`: a failure of storage must not pass for a conflict, which is tried again.
            with storage.explained(self.uri):
                self._delta.create_write_transaction(
                    actions, "append", schema, self._partition_by, commit_properties=properties
                )
        except CommitFailedError as error:
            raise ConflictError(f"{self.uri}: another run wrote here at the same time ({error}). Run again.") from None
        self._open()

    def append(self, rows: pa.Table, mark: tuple[str, int] | None = None) -> None:
        """Small files are merged on the way, once there are many."""
        self.widen()
        small = tuple(file for file in self.snapshot.files if file.size < _SMALL_BYTES)
        merged = replace(self.snapshot, files=small if len(small) >= _MOST_SMALL_FILES else ())
        self.commit([self.snapshot.write(pa.concat_tables([merged.read(rows.column_names), rows]))], merged.files, mark)

    def replace(self, rows: pa.Table, built_from: Any = None) -> None:
        self.widen()
        self.commit([self.snapshot.write(rows, built_from=built_from)], self.snapshot.files)

    def vacuum(self, hours: int) -> int:
        """Deletes the files that were superseded, or left uncommitted, that long ago. Returns how many."""
        deleted = self._delta.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=True)
        self._delta.create_checkpoint()
        self._delta.cleanup_metadata()
        return len(deleted)

    def records(self) -> list[dict[str, Any]]:
        return self.snapshot.read().to_pylist()


def _log_state(uri: str, version: int) -> tuple[object, object]:
    """Changes with the next commit, and when the table is deleted or replaced."""
    system, root = storage.resolve(uri)
    own, following = system.get_file_info([f"{root}/_delta_log/{number:020}.json" for number in (version, version + 1)])
    return (own.mtime_ns, own.size) if own.is_file else object(), following.size


def _partition(file: DataFile) -> dict[str, str | None]:
    return {} if file.day is None else {"day": str(to_date(file.day))}


def _stats(file: DataFile) -> str:
    if file.first_ne is None:
        return json.dumps({"numRecords": file.rows})
    return json.dumps({"numRecords": file.rows, "minValues": {"ne": file.first_ne}, "maxValues": {"ne": file.last_ne}})
