import os
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kpiwatch.export import print_rows
from kpiwatch.selection import chosen_domains
from ml.series.grid import DAY_S
from pipelines.config.errors import ConfigError, nearest, some
from pipelines.config.text import aligned, local, printable
from pipelines.ingest import retractions
from pipelines.ingest.clocks import held_ledger, on_another_clock
from pipelines.ingest.ledger import Entry, Ledger, to_rows
from pipelines.lake import storage
from pipelines.lake.tables import FILES
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Work

_SHOWN = 30
_ID_CHARS = 8


class _Row(NamedTuple):
    work: Work
    entry: Entry
    status: str


def main(options: Namespace) -> int:
    works = chosen_domains(options)
    if options.action != "list" and not (options.names or options.other_clock):
        raise ConfigError(f"Name the files to {options.action}. `kpiwatch files` lists them.")
    if options.other_clock and (options.names or options.action == "restore"):
        raise ConfigError("--other-clock chooses the files itself, and only for `list` and `retract`.")
    with ExitStack() as held:
        if options.action == "list" and not options.other_clock:
            domains = [_Files(work, Ledger(work)) for work in works]
        else:
            domains = [_Files(work, held.enter_context(held_ledger(work))) for work in works]
        chosen = _chosen(domains, options)
        if options.action == "list":
            _print_list([row for files in domains for row in files.rows(chosen[files])], works, options.format)
        else:
            _change(chosen, options.action)
    return 0


class _Files:
    """One domain's ledger, looked up as a user names things."""

    def __init__(self, work: Work, ledger: Ledger) -> None:
        self.work, self.ledger, self.entries = work, ledger, ledger.entries()

    @cached_property
    def by_path(self) -> dict[str, list[Entry]]:
        entries = defaultdict(list)
        for entry in self.entries:
            entries[_absolute(entry.path)].append(entry)
        return dict(entries)

    def named(self, name: str, action: str) -> list[Entry]:
        """A file's name means what was seen there last. A folder or a pattern means all that ever lay there."""
        places = [_absolute(name), _absolute(name, str(self.work.config.file.parent))]
        paths = [place for place in places if place in self.by_path][:1]
        paths = paths or [path for path in self.by_path if path.endswith(f"/{name}")]
        if action == "list" and paths:
            return [entry for path in paths for entry in self.by_path[path]]
        if len(paths) > 1:
            raise ConfigError(f"{name!r} is the name of several files: {some(paths)}. Give the whole path.")
        if paths:
            seen = self.by_path[paths[0]]
            retracted = self.ledger.retracted_contents() if action == "restore" else {}
            return ([entry for entry in seen if entry.content_id in retracted] or seen)[-1:]
        if len(name) >= _ID_CHARS and (entries := [e for e in self.entries if e.content_id.startswith(name)]):
            if len(ids := {entry.content_id for entry in entries}) > 1:
                raise ConfigError(f"{name!r} begins the ids of several files: {some(sorted(ids))}. Give a whole one.")
            return entries
        patterns = [f"{place}{end}".replace("[", "[[]") for place in places for end in ("", "/*")] if name else []
        paths = [path for path in self.by_path if any(fnmatchcase(path, pattern) for pattern in patterns)]
        return [entry for path in paths for entry in self.by_path[path]]

    def rows(self, entries: list[Entry]) -> list[_Row]:
        out_of_use = set(self.ledger.out_of_use())

        def status(entry: Entry) -> str:
            if entry.status != "read":
                return entry.status
            if entry.read_id in out_of_use:
                return "retracted" if entry.read_id in self.ledger.retracted else "superseded"
            return "refused" if entry.refused_rows and not entry.rows else "read"

        return [_Row(self.work, entry, status(entry)) for entry in entries]


def _absolute(path: str, folder: str = "") -> str:
    """Without asking the disk, where the file may no longer be."""
    return path.rstrip("/") if storage.is_remote(path) else os.path.normpath(Path.cwd() / folder / path)


def _chosen(domains: list[_Files], options: Namespace) -> dict[_Files, list[Entry]]:
    if options.other_clock:
        return {files: on_another_clock(files.work, files.ledger) for files in domains}
    if not options.names:
        return {files: files.entries for files in domains}
    chosen: dict[_Files, list[Entry]] = {files: [] for files in domains}
    for name in options.names:
        matches = {files: entries for files in domains if (entries := files.named(name, options.action))}
        if not matches:
            known = dict.fromkeys(path.rpartition("/")[2] for files in domains for path in files.by_path)
            hint = nearest(name.rpartition("/")[2], known)
            raise ConfigError(f"No run has seen a file {name!r}, and nothing was changed. {hint}")
        if options.action != "list" and len(matches) > 1:
            holders = " and ".join(files.work.name for files in matches)
            raise ConfigError(f"{name!r} is in the domains {holders}. Name one with --domain.")
        for files, entries in matches.items():
            if options.action != "list" and all(entry.status == "refused" for entry in entries):
                raise ConfigError(
                    f"{name!r} was refused, and gave no readings. For what lay there before, give its id from "
                    "`kpiwatch files`. Nothing was changed."
                )
            chosen[files] += entries
    return {files: list(dict.fromkeys(entries)) for files, entries in chosen.items()}


def _change(chosen: dict[_Files, list[Entry]], action: str) -> None:
    planned = {}
    for files, entries in chosen.items():
        content_ids = dict.fromkeys(entry.content_id for entry in entries)
        if action == "retract":
            planned[files.work.name] = files.work, retractions.reads_to_retract(files.ledger, content_ids)
        else:
            planned[files.work.name] = files.work, retractions.reads_to_restore(files.work, files.ledger, content_ids)
    changes = [(work, reads) for work, reads in planned.values() if reads]
    for work, reads in changes:
        (retractions.retract if action == "retract" else retractions.restore)(work, reads)
        done = "retracted" if action == "retract" else "restored"
        for read in {read.content_id: read for read in reads}.values():
            print(printable(f"{work.name}: {done} {read.content_id[:_ID_CHARS]}, {read.path}"))
        deleted = FinalDays.load(work).without_readings
        if any(read.oldest_at and read.oldest_at // 1_000_000 // DAY_S in deleted for read in reads):
            print(f"{work.name}: days whose readings `keep` has deleted are final. They stay as they are.")
    state = "in use" if action == "retract" else "retracted"
    print("The next run brings the later tables in line." if changes else f"No such file is {state}. Nothing changed.")


def _print_list(rows: list[_Row], works: list[Work], form: str) -> None:
    newest = {(row.work.name, row.entry.path): row for row in rows}.values()
    needs_a_look = {row.entry for row in newest if row.entry.problem and row.status in ("read", "refused")}
    rows = sorted(rows, key=lambda row: (row.entry in needs_a_look, row.entry.read_at))[::-1]
    if form != "table":
        stored = to_rows([row.entry for row in rows]).to_pylist()
        exported = ({"domain": r.work.name} | own | {"status": r.status} for r, own in zip(rows, stored, strict=True))
        print_rows(form, ["domain", *FILES.schema.names], exported)
    elif not any(work.table(FILES).exists for work in works):
        print(f"No file has been read into {works[0].config.lake} yet. Run `kpiwatch run`.")
    else:
        print(_table(rows[:_SHOWN], len(works) > 1) if rows else "No files.")
        if len(rows) > _SHOWN:
            print(f"… and {len(rows) - _SHOWN:,} more. `--format csv` lists them all.")


def _table(rows: list[_Row], with_domain: bool) -> str:
    def when(row: _Row, instant_us: int | None) -> str:
        return local(instant_us and instant_us // 1_000_000, row.work.domain.timezone)

    columns: dict[str, list[object]] = {
        "ID": [row.entry.content_id[:_ID_CHARS] for row in rows],
        "DOMAIN": [row.work.name * with_domain for row in rows],
        "STATUS": [row.status for row in rows],
        "ROWS": [f"{row.entry.rows:,}" if row.entry.rows is not None else "" for row in rows],
        "REFUSED": [f"{row.entry.refused_rows:,}" if row.entry.refused_rows else "" for row in rows],
        "FROM": [when(row, row.entry.oldest_at) for row in rows],
        "TO": [when(row, row.entry.newest_at) for row in rows],
        "FILE": [row.entry.path.removeprefix(f"{row.work.config.file.parent}/") for row in rows],
        "WHY": [row.entry.problem or "" for row in rows],
    }
    return aligned(list(zip(*([title, *cells] for title, cells in columns.items() if any(cells)), strict=True)))
