from argparse import Namespace
from collections.abc import Iterator

from kpiwatch.export import print_rows
from kpiwatch.selection import chosen_domains, local_instant
from pipelines.alarms.listing import Wanted, listed_alarms, listed_incidents
from pipelines.config.errors import ConfigError, nearest
from pipelines.config.text import aligned, lasting, local
from pipelines.feedback.verdicts import PAST_TENSE, nes_by_parent
from pipelines.ingest.elements import Elements
from pipelines.lake.records import Record, to_table
from pipelines.lake.tables import ALARMS, INCIDENTS, TableSpec
from pipelines.runtime.work import Work

_SHOWN = 30


def main(options: Namespace) -> int:
    works = chosen_domains(options)
    spec, listed = (INCIDENTS, listed_incidents) if options.incidents else (ALARMS, listed_alarms)
    rows = listed(list(_wanted(works, options)))
    if options.format != "table":
        print_rows(options.format, ["domain", *spec.schema.names, "verdict"], _exported(spec, rows))
    elif not any(work.table(ALARMS).exists for work in works):
        print(f"Nothing has been scored in {works[0].config.lake} yet. Run `kpiwatch run`.")
    else:
        print(_table(rows[:_SHOWN], works) if rows else f"No {spec.name}.")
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
        states = options.state or ("active", "cleared")
        yield Wanted(work, start_s, stop_s, chosen if options.ne or options.parent else None, options.severity, states)


def _table(rows: list[Record], works: list[Work]) -> str:
    zones, of_alarms = {work.name: work.domain.timezone for work in works}, "alarm_id" in rows[0]
    columns: dict[str, list[object]] = {
        "ALARM" if of_alarms else "INCIDENT": [row["alarm_id" if of_alarms else "incident_id"] for row in rows],
        "DOMAIN": [row["domain"] * (len(works) > 1) for row in rows],
        "NE" if of_alarms else "NES": [row["ne" if of_alarms else "ne_count"] for row in rows],
        "SEVERITY": [row["severity"] for row in rows],
        "STATE": [row["state"] for row in rows],
        "STARTED": [local(row["started_at"], zones[row["domain"]]) for row in rows],
        "LASTED": [lasting(row["last_abnormal_at"] - row["started_at"]) for row in rows],
        "VERDICT": [PAST_TENSE.get(row["verdict"], "") for row in rows],
        "WHAT": [row["summary"] for row in rows],
    }
    return aligned(list(zip(*([title, *cells] for title, cells in columns.items() if any(cells)), strict=True)))


def _exported(spec: TableSpec, rows: list[Record]) -> list[Record]:
    stored = to_table(spec, rows).to_pylist()
    return [
        {"domain": row["domain"]} | own | {"verdict": row["verdict"]} for row, own in zip(rows, stored, strict=True)
    ]
