"""Whether the list is one that an engineer would act on: `python -m benchmarks.triage [real] [planted] [simulated]`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.triage.operators import SETS
from benchmarks.triage.planted import judge_planted
from benchmarks.triage.planting import EFFECTS
from benchmarks.triage.real import judge_real
from benchmarks.triage.simulated import judge_causes, judge_lasting, judge_quiet
from pipelines.config.text import aligned, local


def show(title, rows):
    print(f"\n{title}\n{aligned(rows)}", flush=True)


def show_incidents(title, incidents, others):
    rows = [
        [i.rank, "other" if i in others else "outage", local(i.started_at, "UTC"), i.cause, i.severity, i.summary]
        for i in incidents
    ]
    show(title, rows)


def real(folder, options):
    rows = [["set", "outage bins", "in an alarm", "availability first", "others above an outage", "others", "a day"]]
    for name in options.sets or SETS:
        result = judge_real(folder / name, name, options.with_model)
        alarmed, above = result.outage_bins - len(result.missed), len(result.above_an_outage)
        outages = [result.outage_bins, alarmed, result.availability_first, above]
        rows.append([name, *outages, len(result.others), f"{result.others_a_day:.2f}"])
        if options.list:
            show_incidents(name, result.incidents, result.others)
            for outage in result.missed:
                print(f"missed: {outage}")
    show("Real exports. Targets: all in an alarm, 90% availability first, none above, hourly sets 1 a day", rows)


def planted(folder, options):
    names = options.sets or list(SETS)
    findings = [
        finding
        for name in names
        for seed in options.seeds or [0]
        for finding in judge_planted(folder / f"{name}-{seed}", name, seed, options.with_model)
    ]

    def tally(names, causes):
        some = [finding for finding in findings if finding.name in names and finding.fault.cause in causes]
        found, right = sum(f.called is not None for f in some), sum(f.is_right for f in some)
        return f"{right}/{found}/{len(some)}" if some else ""

    columns = [*([cause] for cause in EFFECTS), EFFECTS]
    rows = [[name, *(tally([name], causes) for causes in columns)] for name in names]
    show(
        "Planted in real exports: right cause/found/planted. Targets: all found, 90% right",
        [["set", *EFFECTS, "all"], *rows, ["all", *(tally(names, causes) for causes in columns)]],
    )
    rows = [["set", "planted", "on", "from", "to", "strength", "called"]]
    for finding in findings:
        if options.list or not finding.is_right:
            fault = finding.fault
            nes = fault.nes[0] + "'s site" * (len(fault.nes) > 1)
            times = [local(edge, "UTC") for edge in (fault.start_s, fault.end_s)]
            rows.append([finding.name, fault.cause, nes, *times, f"{fault.strength:.2f}", finding.called or "MISSED"])
    show("Each fault" if options.list else "Missed or misnamed", rows)


def simulated(folder, options):
    for seed in options.seeds or [0]:
        rows = [["fault", "cells", "true cause", "incidents", "right", "truly lost", "lost_traffic", "error"]]
        for case in judge_causes(folder / f"causes-{seed}", seed, options.with_model):
            fault, called = case.fault, " ".join(str(incident.cause) for incident in case.incidents)
            lost = [f"{fault.lost_traffic:.0f}", f"{case.lost_traffic:.0f}"]
            verdicts = ["yes" if case.is_right else "NO", *lost, f"{case.error:+.0%}" if case.is_outage else ""]
            rows.append([fault.kind, f"{fault.nes[0]} ({len(fault.nes)})", fault.cause, called, *verdicts])
        show(f"Simulated causes, seed {seed}. Target: an outage's lost_traffic within 15%", rows)

        lasting = judge_lasting(folder / f"lasting-{seed}", seed, options.with_model)
        rows = [[name, f"{share:.0%}"] for name, share in lasting.in_alarm.items()]
        show("Simulated lasting faults: bins in an alarm in the third week. Target: 90%", rows)

        quiet = judge_quiet(folder / f"quiet-{seed}", seed, options.with_model)
        rows = [
            ["alarms on cells that sleep by design", lasting.night_alarms, "target 0"],
            ["incidents in three weeks without a fault", len(quiet), "target 5 at most"],
        ]
        show("Simulated health", rows)
        if options.list:
            show_incidents("Without a fault", quiet, quiet)


PARTS = {"real": real, "planted": planted, "simulated": simulated}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--set", dest="sets", action="append", choices=SETS, help="repeatable; default: all")
    parser.add_argument("--seed", dest="seeds", action="append", type=int, help="repeatable; default: 0")
    parser.add_argument("--without-model", dest="with_model", action="store_false", help="train nothing")
    parser.add_argument("--list", action="store_true", help="print every incident and planted fault")
    parser.add_argument("--keep", type=Path, help="leave the folders here, replacing those of an earlier run")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as temporary:
        for part in options.parts or PARTS:
            PARTS[part]((options.keep or Path(temporary)).absolute() / part, options)
