import sys
from argparse import Namespace
from dataclasses import asdict, fields

from kpiwatch.export import print_rows
from kpiwatch.selection import chosen_domains
from kpiwatch.table import titled
from pipelines.config.errors import ConfigError, NotYetError, nearest
from pipelines.config.text import amount, apart, lasting, local, printable
from pipelines.ingest.names import CounterNames
from pipelines.lake.tables import COUNTERS
from pipelines.report.worst import LEAST_HARM, WorstList, WorstNe
from pipelines.runtime.work import Work

_SHOWN = 20


def main(options: Namespace) -> int:
    if options.days < 1:
        raise ConfigError(f"--days {options.days} covers nothing. Give 1 or more.")
    lists, problems = [], []
    for work, by in _asked(chosen_domains(options), options.by):
        try:
            worst = WorstList(work, options.days, by)
            lists.append((worst, worst.ranked()))
        except NotYetError as error:
            problems.append(str(error))
    if not lists:
        raise NotYetError("\n".join(problems))
    for problem in problems:
        print(printable(problem), file=sys.stderr)
    if options.format == "table":
        print(*(_text(worst, rows, options.by) for worst, rows in lists), sep="\n\n")
    else:
        columns = [field.name for field in fields(WorstNe)]
        print_rows(options.format, columns, (asdict(row) for _, rows in lists for row in rows))
    return 0


def _asked(works: list[Work], kpi: str | None) -> list[tuple[Work, str | None]]:
    """The domains that have that KPI, each with its column."""
    known = {work.name: work.table(COUNTERS).open_columns for work in works}
    if kpi is None or not any(known.values()):
        return [(work, None) for work in works]
    columns = [(work, CounterNames.load(work).column(kpi)) for work in works]
    if not any(column in known[work.name] for work, column in columns):
        spelled = [name for work in works for name in map(CounterNames.load(work).display, known[work.name])]
        raise ConfigError(f"--by: there is no counter or KPI {kpi!r}. {nearest(kpi, spelled)}")
    return [(work, column) for work, column in columns if column in known[work.name]]


def _text(worst: WorstList, rows: list[WorstNe], by: str | None) -> str:
    zone, count = worst.work.domain.timezone, len(rows)
    if by:
        order = f"by {by}"
    elif worst.measures_harm:
        order = "by harm, in hours of a typical NE's service"
        rows = [row for row in rows if (row.harm or 0) >= LEAST_HARM]
    else:
        order = "by time in alarm, since no KPI has a role that harm is measured by"
        rows = [row for row in rows if row.alarmed_min]
    during = f"{local(worst.start_s, zone)} to {local(worst.stop_s, zone)}"
    lines = [printable(f"{worst.work.name}, {during}: {count:,} NEs {order}.")]
    lines.append(titled([_cells(row) for row in rows[:_SHOWN]]) if rows else "None stands out.")
    if len(rows) > _SHOWN:
        lines.append(f"… and {len(rows) - _SHOWN:,} more. `--format csv` lists them all.")
    return "\n".join(lines)


def _cells(row: WorstNe) -> dict[str, object]:
    value, fleet = ("", "") if row.value is None or row.fleet_value is None else apart(row.value, row.fleet_value)
    return {
        "NE": row.ne,
        "HARM": _figure(row.harm),
        "TREND": row.trend or "",
        "DOWN": _duration(row.downtime_min),
        "LOST TRAFFIC": _figure(row.lost_traffic),
        "FAILED": _figure(row.failed_attempts),
        "IN ALARM": _duration(row.alarmed_min),
        "KPI": row.kpi or ("(silent)" if row.downtime_min else ""),
        "VALUE": value,
        "FLEET": fleet,
    }


def _figure(value: float | None) -> str:
    return amount(value) if value else ""


def _duration(minutes: float | None) -> str:
    return lasting(60 * round(minutes)) if minutes and round(minutes) else ""
