"""What twenty verdicts do for the following days' alarms: `python -m benchmarks.feedback`.

A simulated engineer takes the first twenty alarms of the unseen days, confirms those that overlap a label and dismisses
the rest. The verdicts apply from the midnight after the last of them ended, and only the days from then on are judged.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.detection import table
from benchmarks.sets import add_lakes_option, lakes_of, load_set, run_set
from ml.series.grid import DAY_S
from pipelines.alarms.drift import update_drift
from pipelines.alarms.update import update_alarms
from pipelines.feedback.verdicts import about_alarm, add_verdicts
from pipelines.lake.records import read_standing
from pipelines.lake.tables import ALARMS, SCORES
from pipelines.models.versions import model_versions
from pipelines.report.evaluation import judge_alarms_between

SETS = ("asd", "smd", "services", "lte-faults", "roaming")
VERDICTS = 20


def with_own_alarms(work, lake):
    """A lake that shares all but what verdicts change."""
    (lake / work.name).mkdir()
    for source in Path(work.uri("")).iterdir():
        own = lake / work.name / source.name
        shutil.copytree(source, own) if source.name in ("alarms", "incidents", "drift") else own.symlink_to(source)
    return replace(work, config=work.config.model_copy(update={"lake": str(lake)}))


def compare(work, events):
    unseen_s, stop_s = (
        model_versions(work)[0].serves_from * DAY_S,
        work.table(SCORES).snapshot.stop_s,
    )
    alarms = (alarm for alarm in read_standing(work.table(ALARMS)) if alarm.started_at >= unseen_s)
    judged = sorted(alarms, key=lambda alarm: alarm.started_at)[:VERDICTS]
    since_s = (max(alarm.last_abnormal_at for alarm in judged) // DAY_S + 1) * DAY_S
    before = judge_alarms_between(work, events, since_s, stop_s)

    def verdict(alarm):
        real = any(e.ne == alarm.ne and alarm.overlaps(e.start_s, e.end_s) for e in events)
        return about_alarm(alarm, "confirm" if real else "dismiss", since_s)

    add_verdicts(work, list(map(verdict, judged)))
    update_drift(work)
    update_alarms(work)
    after = judge_alarms_between(work, events, since_s, stop_s)
    return {
        "days judged": f"{(stop_s - since_s) / DAY_S:.0f}",
        "false alarms a day": f"{before.false_alarms_per_day:.1f} → {after.false_alarms_per_day:.1f}",
        "events detected": f"{before.detected} → {after.detected} of {after.events}",
        "alarm F1": f"{before.f1:.2f} → {after.f1:.2f}",
    }


if __name__ == "__main__":
    add_lakes_option(parser := argparse.ArgumentParser(description=__doc__))
    lakes, columns = lakes_of(options := parser.parse_args()), {}
    for name in SETS:
        with tempfile.TemporaryDirectory() as folder:
            columns[name] = compare(with_own_alarms(run_set(lakes, name), Path(folder)), load_set(name).events)
    print(table(f"Before and after {VERDICTS} verdicts", columns))
