import json
import math
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from kpiwatch.selection import one_domain
from pipelines.config.days import to_datetime
from pipelines.config.errors import ConfigError, some
from pipelines.config.text import aligned, printable
from pipelines.config.values import locate
from pipelines.feedback.labels import read_labels
from pipelines.feedback.verdicts import judgements, read_verdicts, with_known_faults
from pipelines.report.evaluation import Evaluation, evaluate


def main(options: Namespace) -> int:
    work = one_domain(options)
    try:
        uri = locate(options.labels, Path.cwd()) if options.labels else work.domain.labels
    except ValueError as error:
        raise ConfigError(f"LABELS: {error}.") from None
    labels = with_known_faults(work, read_labels(uri, work.domain.timezone) if uri else ())
    said = Counter(row.kind for row in judgements(work))
    verdicts = {
        "confirmed": said["confirm"],
        "dismissed": said["dismiss"],
        "missed": len(read_verdicts(work, "missed")),
    }
    if not uri and not any(verdicts.values()):
        raise ConfigError("Name a table of labels (kpiwatch evaluate outages.csv), or give verdicts: kpiwatch label.")
    result = evaluate(work, labels)
    if options.format == "json":
        print(json.dumps(_without_nan(figures(result)) | {"verdicts": verdicts}, indent=1))
    else:
        print(_text(result))
        if any(verdicts.values()):
            counts = ", ".join(f"{count} {kind}" for kind, count in verdicts.items())
            print(f"\nVerdicts: {counts}. Confirmed and missed are faults; any other unlabelled alarm is false.")
    return 0


def figures(result: Evaluation) -> dict[str, Any]:
    alarms, minutes = result.alarms, result.alarms.seconds_to_detect / 60
    return {
        "from": to_datetime(result.start_s).isoformat(),
        "until": to_datetime(result.stop_s).isoformat(),
        "in_sample": result.in_sample,
        "auc_pr": result.auc_pr,
        "pooled_auc_pr": result.pooled_auc_pr,
        "events": alarms.events,
        "detected": alarms.detected,
        "alarm_f1": alarms.f1,
        "recall": alarms.recall,
        "time_precision": alarms.precision,
        "false_alarms": alarms.false_alarms,
        "false_alarms_per_day": alarms.false_alarms_per_day,
        "median_minutes_to_detect": float(np.median(minutes)) if len(minutes) else math.nan,
        "most_minutes_to_detect": float(minutes.max()) if len(minutes) else math.nan,
    }


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nan(item) for name, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value


def _text(result: Evaluation) -> str:
    got = figures(result)
    seen = "the model learned from these days; set `train.until` for a fair test" if result.in_sample else "unseen days"
    scores = [[name, f"{auc:.3f}", f"{result.pooled_auc_pr[name]:.3f}"] for name, auc in result.auc_pr.items()]
    alarms = [
        ["Alarm F1", f"{got['alarm_f1']:.3f}"],
        ["Recall", f"{got['recall']:.3f} ({got['detected']} of {got['events']} events)"],
        ["Time precision", f"{got['time_precision']:.3f}"],
        ["False alarms", f"{got['false_alarms']} ({got['false_alarms_per_day']:.1f} a day)"],
        [
            "Time to detect",
            f"median {got['median_minutes_to_detect']:g} min, most {got['most_minutes_to_detect']:g} min",
        ],
    ]
    ranking = aligned([["", "AUC-PR", "pooled"], *scores]) if scores else "There are no scores yet, only alarms."
    if not got["events"]:
        ranking, alarms = "No known fault lies in that time.", [row for row in alarms if row[0] == "False alarms"]
    elif not got["detected"]:
        alarms.pop()
    parts = [
        f"{to_datetime(result.start_s):%Y-%m-%d %H:%M} to {to_datetime(result.stop_s):%Y-%m-%d %H:%M} UTC ({seen})",
        ranking,
        aligned(alarms),
    ]
    if result.unknown_nes:
        parts.append(printable(f"Left out, because they have no scores: {some(result.unknown_nes)}."))
    return "\n\n".join(parts)
