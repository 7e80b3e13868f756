"""How well the default settings detect, beside plain peers: `python -m benchmarks.detection`.

A kept lake keeps its model and scores, so give a new --lakes folder after changing the code.
"""

import argparse
import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.paper_metrics import paper_metrics, to_mask
from benchmarks.peers import PUBLISHED, cached_peers
from benchmarks.sets import DataSet, add_lakes_option, lakes_of, load_set, run_domain
from benchmarks.telco import load_telco
from ml.series.grid import DAY_S
from ml.settings import DETECTOR_NAMES
from pipelines.alarms.thresholds import in_force
from pipelines.config.errors import KpiwatchError
from pipelines.feedback.labels import Label
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.records import Alarm, read_standing
from pipelines.lake.tables import ALARMS
from pipelines.report.evaluation import Evaluation, evaluate
from pipelines.runtime.work import Work

SETS = ("asd", "smd", "services", "core", "lte-faults", "roaming", "roaming-labelled", "lte")
_RANDOM_SHARE = 0.01


@dataclass(frozen=True)
class Run:
    data: DataSet
    work: Work
    judged: Evaluation
    alarms: list[Alarm]
    """Those that stand, earliest first."""
    events: list[Label]
    """Those in the judged days, their KPIs spelled as alarms spell them."""


def run(folder, data, **settings):
    print(f"running {folder.name}", file=sys.stderr)
    work = run_domain(folder, data.domain | settings)
    judged = evaluate(work, data.events)
    alarms = read_standing(work.table(ALARMS))
    alarms.sort(key=lambda alarm: alarm.started_at)
    return Run(data, work, judged, alarms, _within(work, judged, data.events))


def _within(work, judged, events):
    column = CounterNames.load(work).column
    return [
        replace(event, kpis=tuple(map(column, event.kpis)))
        for event in events
        if judged.start_s < event.end_s and event.start_s < judged.stop_s and event.ne not in judged.unknown_nes
    ]


def _overlapping(alarms, event):
    return [a for a in alarms if a.ne == event.ne and a.overlaps(event.start_s, event.end_s)]


def blamed_rightly(alarms, events):
    """Per detected event with known KPIs, whether its earliest alarm names one of them first."""
    return [
        any(kpi in event.kpis for kpi in own[0].kpis[:1])
        for event in events
        if event.kpis and (own := _overlapping(alarms, event))
    ]


def cleared_in_time(alarms, events, column, within_s):
    """Per event, whether it has alarms and the last one's `column` lies that near its end, on either side."""
    return [
        any(
            abs((getattr(alarm, column) or math.inf) - event.end_s) <= within_s
            for alarm in _overlapping(alarms, event)[-1:]
        )
        for event in events
    ]


def false_alarms_per_day(result):
    """Without labels, every alarm that starts in the judged days is false."""
    judged = result.judged
    if result.data.events:
        return judged.alarms.false_alarms_per_day
    return sum(a.started_at >= judged.start_s for a in result.alarms) * DAY_S / (judged.stop_s - judged.start_s)


def _share(hits):
    return f"{np.mean(hits):.0%} of {len(hits)}" if len(hits) else None


def auc_pr_column(result, peers):
    return {f"`{name}`": value for name, value in result.judged.auc_pr.items()} | {
        name: peer["auc_pr"] for name, peer in peers.items()
    }


def f1_column(result, peers):
    return {"kpiwatch": f"{result.judged.alarms.f1:.3f} ({false_alarms_per_day(result):.1f})"} | {
        name: "{f1:.3f} ({false_alarms_per_day:.1f}; {rule})".format(**peer) for name, peer in peers.items()
    }


def alarm_column(result):
    quality, thresholds = result.judged.alarms, in_force(result.work)
    column = {
        "false alarms a day": f"{false_alarms_per_day(result):.1f}",
        "budget": f"{thresholds[max(thresholds)].budget:g}",
    }
    if result.events:
        column |= {
            "events detected": f"{quality.detected} of {quality.events}",
            "time precision": quality.precision,
            "an affected KPI named first": _share(blamed_rightly(result.alarms, result.events)),
        }
    if "labels" in result.data.domain:
        delays_s = np.append(quality.seconds_to_detect, [np.inf] * (quality.events - quality.detected))
        column |= {f"raised within {minutes} minutes": _share(delays_s <= 60 * minutes) for minutes in (5, 10, 15)}
        # `cleared_at` is dated back to the last abnormal bin; `settled_at` is when a user sees the alarm clear.
        for name in ("cleared_at", "settled_at"):
            hits = cleared_in_time(result.alarms, result.events, name, 900)
            column[f"`{name}` within 15 minutes of the end"] = _share(hits)
    return column


def paper_column(result):
    grid, judged = result.work.grid, result.judged
    bins = range(*grid.bin_at([judged.start_s, judged.stop_s]))
    alarms = [Label(a.ne, a.started_at, a.last_abnormal_at, a.kpis) for a in result.alarms]
    events = _within(result.work, judged, result.data.kpi_events)
    # Not only the KPIs that alarms name, or the random row would change with them.
    kpis = sorted({*CounterNames.load(result.work).originals, *(kpi for s in alarms + events for kpi in s.kpis)})
    nes = list(Elements.load(result.work).first_bin)
    ours, truth = (to_mask(spells, nes, kpis, grid, bins) for spells in (alarms, events))
    random = np.random.default_rng(0).random(truth.shape, np.float32) < _RANDOM_SHARE
    scores = {"kpiwatch": paper_metrics(ours, truth), "random": paper_metrics(random, truth)}
    return {
        f"{' '.join(key)}: {name}": "{:.2f} / {:.2f} / {:.2f}".format(*own[key])
        for key in scores["kpiwatch"]
        for name, own in scores.items()
    }


def ablation_column(lakes, whole):
    data = whole.data
    variants = {f"without {out}": {"detectors": [n for n in DETECTOR_NAMES if n != out]} for out in DETECTOR_NAMES}
    variants["without context"] = {"model": data.domain.get("model", {}) | {"c_mtad_gat": {"context": False}}}
    judged = {"everything": whole.judged} | {
        name: run(lakes / f"{data.name}-{name.replace(' ', '-')}", data, **settings).judged
        for name, settings in variants.items()
    }
    return {name: f"{_cell(own.auc_pr.get('score'))} / {own.alarms.f1:.3f}" for name, own in judged.items()} | {
        f"`score_c_mtad_gat` alone, {word} context": judged[name].auc_pr.get("score_c_mtad_gat")
        for word, name in {"with": "everything", "without": "without context"}.items()
    }


def ratio_column(name, judged, peers):
    column, published = {}, PUBLISHED.get(name.removesuffix("-labelled"), (math.nan, math.nan))
    measures = [("AUC-PR", "auc_pr", judged.auc_pr.get("score", math.nan)), ("F1", "f1", judged.alarms.f1)]
    for (title, key, ours), figure in zip(measures, published, strict=True):
        measured = max(peer[key] for peer in peers.values())
        column |= {
            f"{title}: best peer, measured": measured,
            f"{title}: best peer, published": figure,
            f"{title}: ours over the higher": ours / np.fmax(measured, figure),
        }
    return column


def geometric_means(ratios):
    """Each public set counts once, so `roaming` gives a line without its labels and one with them."""
    plain = [name for name in PUBLISHED if name in ratios]
    labelled = [*(name for name in plain if name != "roaming"), "roaming-labelled"]
    for names in (plain, labelled):
        if names and names[-1] in ratios:
            auc_pr, f1 = (
                math.prod(ratios[name][f"{title}: ours over the higher"] for name in names) ** (1 / len(names))
                for title in ("AUC-PR", "F1")
            )
            yield f"Geometric mean over {', '.join(names)}: AUC-PR {auc_pr:.3f}, F1 {f1:.3f}."


def _cell(value):
    if isinstance(value, str):
        return value
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"


def table(title, columns):
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[name, *(_cell(column.get(name)) for column in columns.values())] for name in names]
    lines = [f"| {' | '.join(row)} |" for row in (["", *columns], ["---"] * (len(columns) + 1), *rows)]
    return "\n".join([f"## {title}", "", *lines])


def report(lakes, sets, ablations=False):
    """The paragraphs of a Markdown page."""
    results = {data.name: run(lakes / data.name, data) for data in sets}
    labelled = {name: result for name, result in results.items() if result.events}
    peers = {
        name: cached_peers(lakes, r.data.domain["source"]["path"], r.events, r.work.grid.period_s, r.judged.start_s)
        for name, r in labelled.items()
    }
    ratios = {name: ratio_column(name, r.judged, peers[name]) for name, r in labelled.items()}
    tables = {
        "AUC-PR": {name: auc_pr_column(r, peers[name]) for name, r in labelled.items()},
        "Alarm F1 (false alarms a day; a peer's best rule)": {
            name: f1_column(r, peers[name]) for name, r in labelled.items()
        },
        "Alarms": {name: alarm_column(r) for name, r in results.items()},
        f"C-MTAD-GAT's precision / recall / F1 (random flags {_RANDOM_SHARE:.0%} of each KPI's bins)": {
            name: paper_column(r) for name, r in labelled.items()
        },
        "Ablations: AUC-PR / F1": {name: ablation_column(lakes, r) for name, r in labelled.items() if ablations},
        "Against the best peer": ratios,
    }
    return [*(table(title, columns) for title, columns in tables.items() if columns), *geometric_means(ratios)]


def main(arguments=None):
    add_lakes_option(parser := argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--sets", nargs="+", choices=SETS, help="default: all of them, or none with --telco")
    parser.add_argument("--ablations", action="store_true", help="also run without each detector, and without context")
    parser.add_argument("--telco", type=Path, metavar="DIR", help="the folder into which TELCO was unpacked")
    lakes = lakes_of(options := parser.parse_args(arguments))
    names = options.sets or (() if options.telco else SETS)
    try:
        sets = [load_set(name.removesuffix("-labelled"), name.endswith("-labelled")) for name in names]
        if options.telco:
            sets.append(load_telco(options.telco, lakes / "telco"))
        print(*report(lakes, sets, options.ablations), sep="\n\n")
    except (KpiwatchError, FileNotFoundError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
