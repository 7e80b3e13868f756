"""Whether the faults planted in the operators' exports are found, and called by their names."""

from dataclasses import dataclass

from benchmarks.triage.operators import DAY_S, SETS, epoch_s, read_export
from benchmarks.triage.planting import Planted, plant
from benchmarks.triage.runs import run_export

# Faults of each cause in one copy: as many as leave the export mostly healthy.
EACH = {"zte-hourly": 1, "zte-quiet": 2, "five-cells": 4, "huawei-2g": 3, "huawei-3g": 3, "zte-year": 5}
# A run costs by the day, and a year of them says no more about a fault of a day or two.
_MOST_DAYS = 70


@dataclass(frozen=True)
class Finding:
    name: str
    fault: Planted
    called: str | None
    """The cause of the incident that holds it; None if none does."""

    @property
    def is_right(self):
        return self.called == self.fault.cause


def judge_planted(folder, name, seed, with_model):
    export = read_export(name)
    times = epoch_s(export["Time"])
    export = export[times < times.min() + _MOST_DAYS * DAY_S]
    # Sets of one vendor would otherwise get the same strengths.
    rows, faults = plant(export, SETS[name], EACH[name], [seed, list(SETS).index(name)])
    listed = run_export(folder, rows, with_model)
    findings = []
    for fault in faults:
        incidents = listed.incidents_on(fault.nes, fault.start_s, fault.end_s)
        findings.append(Finding(name, fault, incidents[0].cause if incidents else None))
    return findings
