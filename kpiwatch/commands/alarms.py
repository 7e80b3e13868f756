import csv
import json
import sys
from argparse import Namespace
from datetime import datetime
from typing import Any

from kpiwatch.selection import chosen_domains
from ml.alarms.severity import SEVERITIES
from pipelines.alarms.records import Record
from pipelines.lake.tables import ALARMS
from pipelines.text import aligned, inert, local
from pipelines.work import Work

_SHOWN = 30


def main(options: Namespace) -> int:
    works = chosen_domains(options)
    alarms = ranked_alarms(works)
    if options.format == "json":
        json.dump(alarms, sys.stdout, indent=1, default=datetime.isoformat)
        print()
    elif options.format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(["domain", *ALARMS.schema.names])
        writer.writerows([_cell(value) for value in alarm.values()] for alarm in alarms)
    elif not any(work.table(ALARMS).exists for work in works):
        print(f"Nothing has been scored in {works[0].config.lake} yet. Run `kpiwatch run`.")
    else:
        print(alarm_table(alarms[:_SHOWN], works) if alarms else "No alarms.")
        if len(alarms) > _SHOWN:
            print(f"… and {len(alarms) - _SHOWN:,} more. `--format csv` lists them all.")
    return 0


def ranked_alarms(works: list[Work]) -> list[Record]:
    """Without the withdrawn ones: active first, then by severity, then the newest."""
    alarms = [{"domain": work.name} | row for work in works for row in work.table(ALARMS).records()]
    return sorted(
        (alarm for alarm in alarms if alarm["state"] != "withdrawn"),
        key=lambda a: (a["state"] != "active", SEVERITIES.index(a["severity"]), -a["started_at"].timestamp(), a["ne"]),
    )


def alarm_table(alarms: list[Record], works: list[Work]) -> str:
    zones = {work.name: work.domain.timezone for work in works}
    rows = [["ALARM", "DOMAIN", "NE", "SEVERITY", "STARTED", "LASTED", "WHAT"]]
    for alarm in alarms:
        started = local(int(alarm["started_at"].timestamp()), zones[alarm["domain"]])
        minutes = int((alarm["last_abnormal_at"] - alarm["started_at"]).total_seconds()) // 60
        lasted = f"{minutes // 60}:{minutes % 60:02}{' active' if alarm['state'] == 'active' else ''}"
        rows.append(
            [alarm["alarm_id"], alarm["domain"], alarm["ne"], alarm["severity"], started, lasted, alarm["summary"]]
        )
    return aligned(rows if len(works) > 1 else [[row[0], *row[2:]] for row in rows])


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return inert(" ".join(map(str, value)))
    if isinstance(value, datetime):
        return value.isoformat()
    return inert(value) if isinstance(value, str) else value
