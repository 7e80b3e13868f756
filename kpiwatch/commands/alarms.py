from argparse import Namespace
from collections.abc import Iterator, Sequence

import pyarrow as pa

from kpiwatch.export import print_rows
from kpiwatch.selection import chosen_domains, local_instant
from kpiwatch.table import titled
from pipelines.alarms.listing import AlarmList, ListedAlarm, ListedIncident, Wanted, ranked_alarms, ranked_incidents
from pipelines.config.errors import ConfigError, nearest
from pipelines.config.text import lasting, local
from pipelines.feedback.verdicts import PAST_TENSE, nes_by_parent
from pipelines.ingest.elements import Elements
from pipelines.lake.records import Alarm, Incident
from pipelines.lake.tables import ALARMS
from pipelines.runtime.work import Work

Listed = ListedAlarm | ListedIncident

_SHOWN = 30


def main(options: Namespace) -> int:
    works = chosen_domains(options)
    asked = list(zip(map(AlarmList, works), _wanted(works, options), strict=True))
    rows: Sequence[Listed]
    if options.incidents:
        rows = ranked_incidents(incident for domain, wanted in asked for incident in domain.incidents(wanted))
        stored = Incident.to_table(rows)
    else:
        rows = ranked_alarms(alarm for domain, wanted in asked for alarm in domain.alarms(wanted))
        stored = Alarm.to_table(rows)
    if options.format != "table":
        _export(options.format, rows, stored)
    elif not any(work.table(ALARMS).exists for work in works):
        print(f"Nothing has been scored in {works[0].config.lake} yet. Run `kpiwatch run`.")
    elif not rows:
        print("No incidents." if options.incidents else "No alarms.")
    else:
        print(_table(rows[:_SHOWN], works))
        if len(rows) > _SHOWN:
            print(f"… and {len(rows) - _SHOWN:,} more. `--format csv` lists them all.")
    return 0


def _wanted(works: list[Work], options: Namespace) -> Iterator[Wanted]:
    nes = {work.name: Elements.load(work).first_bin if options.ne else {} for work in works}
    under = {work.name: nes_by_parent(work) if options.parent else {} for work in works}
    for flag, names, by_domain in ("--ne", options.ne, nes), ("--parent", options.parent, under):
        known = dict.fromkeys(name for own in by_domain.values() for name in own)
        if unknown := [name for name in names if name not in known]:
            raise ConfigError(f"{flag}: there is no {unknown[0]!r}. {nearest(unknown[0], known)}")
    for work in works:
        start_s = local_instant(work, "--from", options.first) if options.first else None
        stop_s = local_instant(work, "--to", options.last, whole_day=True) if options.last else None
        if start_s and stop_s and stop_s <= start_s:
            raise ConfigError(f"--from {options.first} is after --to {options.last}. Swap them.")
        chosen = {*options.ne, *(ne for parent in options.parent for ne in under[work.name].get(parent, ()))}
        states = options.state or Wanted.states
        yield Wanted(start_s, stop_s, chosen if options.ne or options.parent else None, options.severity, states)


def _table(rows: Sequence[Listed], works: list[Work]) -> str:
    zones = {work.name: work.domain.timezone for work in works}
    return titled([_cells(row, zones) for row in rows])


def _cells(row: Listed, zones: dict[str, str]) -> dict[str, object]:
    """By title. `zones` has each domain's."""
    domain = row.domain if len(zones) > 1 else ""
    subject: dict[str, object]
    if isinstance(row, ListedAlarm):
        subject = {"ALARM": row.alarm_id, "DOMAIN": domain, "NE": row.ne}
    else:
        subject = {"INCIDENT": row.incident_id, "DOMAIN": domain, "NES": row.ne_count}
    return subject | {
        "SEVERITY": row.severity,
        "STATE": row.state,
        "STARTED": local(row.started_at, zones[row.domain]),
        "LASTED": lasting(row.last_abnormal_at - row.started_at),
        "VERDICT": PAST_TENSE.get(row.verdict or "", ""),
        "CAUSE": row.cause if row.cause and row.harm is not None else "",
        "WHAT": row.summary,
    }


def _export(form: str, rows: Sequence[Listed], stored: pa.Table) -> None:
    """`stored` has the same rows as their table has them."""
    stored = stored.add_column(0, "domain", pa.array([row.domain for row in rows], pa.string()))
    stored = stored.append_column("verdict", pa.array([row.verdict for row in rows], pa.string()))
    print_rows(form, stored.column_names, stored.to_pylist())
