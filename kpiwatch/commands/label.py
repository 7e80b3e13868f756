from argparse import Namespace

from kpiwatch.selection import chosen_domains, local_instant, one_domain
from pipelines.config.errors import ConfigError, nearest
from pipelines.config.text import aligned, local, printable
from pipelines.feedback.verdicts import FOREVER_S, about_alarm, add_verdicts, stays_by_parent
from pipelines.ingest.elements import Elements
from pipelines.lake.records import Record, read_records, read_standing
from pipelines.lake.tables import ALARMS, SCORES, VERDICTS
from pipelines.runtime.work import Work


def main(options: Namespace) -> int:
    if options.kind == "list":
        print(_listing(chosen_domains(options)))
        return 0
    works = [one_domain(options)] if options.kind == "undo" else chosen_domains(options)
    find = _undoing if options.kind == "undo" else _of_nes if "first" in options else _of_alarms
    known = {work.name: find(work, options) for work in works}
    for subject in options.subjects:
        holders = [name for name, subjects in known.items() if subject in subjects]
        if not holders:
            hint = nearest(subject, [name for subjects in known.values() for name in subjects])
            raise ConfigError(f"There is no {subject!r} to {options.kind}, and nothing was recorded. {hint}")
        if len(holders) > 1:
            raise ConfigError(f"{subject!r} is in the domains {' and '.join(holders)}. Name one with --domain.")
    for work in works:
        rows = [row for subject in dict.fromkeys(options.subjects) for row in known[work.name].get(subject, ())]
        for row in add_verdicts(work, [row | {"kind": options.kind, "note": options.note} for row in rows]):
            print(
                printable(f"{work.name}: verdict {row['verdict_id']}, {row['kind']} {row.get('alarm_id') or row['ne']}")
            )
    return 0


def _of_alarms(work: Work, options: Namespace) -> dict[str, list[Record]]:
    by_id: dict[str, list[Record]] = {}
    scored_s = work.table(SCORES).snapshot.stop_s
    for alarm in read_standing(work.table(ALARMS)):
        for name in (alarm["alarm_id"], alarm["incident_id"]):
            by_id.setdefault(name, []).append(about_alarm(alarm, scored_s))
    return by_id


def _of_nes(work: Work, options: Namespace) -> dict[str, list[Record]]:
    elements = Elements.load(work)
    start_s = (
        local_instant(work, "--from", options.first) if options.first else int(work.grid.start_s(elements.due.stop))
    )
    end_s = local_instant(work, "--to", options.last) if "last" in options else None
    if end_s is not None and end_s <= start_s:
        raise ConfigError(f"--to {options.last} is not after --from {options.first}. Give the end of the last bin.")
    under = stays_by_parent(work)
    for parent in under.keys() & options.subjects:
        if not any(stay.start_s < (end_s or FOREVER_S) and start_s < stay.end_s for stay in under[parent]):
            raise ConfigError(f"The inventory had no NE under {parent!r} then, and nothing was recorded. Name the NEs.")
    return {ne: [{"ne": ne, "started_at": start_s, "ended_at": end_s}] for ne in (*elements.first_bin, *under)}


def _undoing(work: Work, options: Namespace) -> dict[str, list[Record]]:
    rows = (row for row in read_records(work.table(VERDICTS)) if row["kind"] != "undo")
    return {str(row["verdict_id"]): [row | {"undoes": row["verdict_id"]}] for row in rows}


def _listing(works: list[Work]) -> str:
    rows = [
        [
            work.name,
            row["verdict_id"],
            row["kind"],
            row["undoes"] or row["alarm_id"] or "",
            row["ne"],
            *times,
            row["note"] or "",
        ]
        for work in works
        for row in sorted(read_records(work.table(VERDICTS)), key=lambda row: row["verdict_id"])
        for times in [[local(row[edge], work.domain.timezone) for edge in ("started_at", "ended_at")]]
    ]
    return (
        aligned([["DOMAIN", "NUMBER", "VERDICT", "OF", "NE", "FROM", "TO", "NOTE"], *rows]) if rows else "No verdicts."
    )
