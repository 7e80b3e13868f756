from argparse import Namespace
from dataclasses import replace

from kpiwatch.selection import chosen_domains, local_instant, one_domain
from pipelines.config.errors import ConfigError, nearest
from pipelines.config.text import aligned, local, printable
from pipelines.feedback.verdicts import FOREVER_S, about_alarm, add_verdicts, stays_by_parent
from pipelines.ingest.elements import Elements
from pipelines.lake.records import VerdictRow, read_standing
from pipelines.lake.tables import ALARMS, COUNTERS, SCORES, VERDICTS
from pipelines.runtime.work import Work


def main(options: Namespace) -> int:
    if options.kind == "list":
        print(_listing(chosen_domains(options)))
        return 0
    works = [one_domain(options)] if options.kind == "undo" else chosen_domains(options)
    known = {work.name: _verdicts_by_subject(work, options) for work in works}
    for subject in options.subjects:
        domains = [name for name, subjects in known.items() if subject in subjects]
        if not domains:
            hint = nearest(subject, [name for subjects in known.values() for name in subjects])
            raise ConfigError(f"There is no {subject!r} to {options.kind}, and nothing was recorded. {hint}")
        if len(domains) > 1:
            raise ConfigError(f"{subject!r} is in the domains {' and '.join(domains)}. Name one with --domain.")
    for work in works:
        rows = [row for subject in dict.fromkeys(options.subjects) for row in known[work.name].get(subject, ())]
        for row in add_verdicts(work, [replace(row, note=options.note) for row in rows]):
            print(printable(f"{work.name}: verdict {row.verdict_id}, {row.kind} {row.alarm_id or row.ne}"))
    return 0


def _verdicts_by_subject(work: Work, options: Namespace) -> dict[str, list[VerdictRow]]:
    """For each thing that this kind of verdict can name, what would be recorded."""
    if options.kind == "undo":
        return _undoing(work)
    if "first" in options:
        return _of_nes(work, options)
    return _of_alarms(work, options)


def _of_alarms(work: Work, options: Namespace) -> dict[str, list[VerdictRow]]:
    by_id: dict[str, list[VerdictRow]] = {}
    # Harm raises alarms before there is a model, and ahead of the scores.
    judged_s = work.table(SCORES).snapshot.stop_s or work.table(COUNTERS).snapshot.stop_s
    for alarm in read_standing(work.table(ALARMS)):
        verdict = about_alarm(alarm, options.kind, max(judged_s, alarm.last_abnormal_at))
        for name in (alarm.alarm_id, alarm.incident_id):
            by_id.setdefault(name, []).append(verdict)
    return by_id


def _of_nes(work: Work, options: Namespace) -> dict[str, list[VerdictRow]]:
    elements = Elements.load(work)
    if options.first:
        start_s = local_instant(work, "--from", options.first)
    else:
        start_s = int(work.grid.start_s(elements.due.stop))
    end_s = local_instant(work, "--to", options.last) if "last" in options else None
    if end_s is not None and end_s <= start_s:
        raise ConfigError(f"--to {options.last} is not after --from {options.first}. Give the end of the last bin.")
    under = stays_by_parent(work)
    for parent in under.keys() & options.subjects:
        if not any(stay.start_s < (end_s or FOREVER_S) and start_s < stay.end_s for stay in under[parent]):
            raise ConfigError(f"The inventory had no NE under {parent!r} then, and nothing was recorded. Name the NEs.")
    names = (*elements.first_bin, *under)
    return {ne: [VerdictRow(kind=options.kind, ne=ne, started_at=start_s, ended_at=end_s)] for ne in names}


def _undoing(work: Work) -> dict[str, list[VerdictRow]]:
    rows = (row for row in VerdictRow.read(work.table(VERDICTS)) if row.kind != "undo")
    return {str(row.verdict_id): [replace(row, kind="undo", undoes=row.verdict_id)] for row in rows}


def _listing(works: list[Work]) -> str:
    lines = []
    for work in works:
        for row in sorted(VerdictRow.read(work.table(VERDICTS)), key=lambda row: row.verdict_id):
            subject = row.undoes or row.alarm_id or ""
            start, end = local(row.started_at, work.domain.timezone), local(row.ended_at, work.domain.timezone)
            lines.append([work.name, row.verdict_id, row.kind, subject, row.ne, start, end, row.note or ""])
    if not lines:
        return "No verdicts."
    return aligned([["DOMAIN", "NUMBER", "VERDICT", "OF", "NE", "FROM", "TO", "NOTE"], *lines])
