"""A simulated network in which each case that must, or must not, alarm happens to a cell of its own."""

from dataclasses import replace
from datetime import date

import numpy as np

from ml.simulation import COUNTERS, simulate
from pipelines.config.days import day_number, to_date
from tests.support import GRID, Folder, at, hours

# A Monday. The clocks go forward on day 27.
FIRST = day_number(date(2025, 3, 3))
DAYS, UNTIL, HOLIDAY = range(FIRST, FIRST + 42), 21, 37
TRAFFIC = [index for index, name in enumerate(COUNTERS) if name != "availability"]
KPIS = {
    "rrc_success": {"formula": "rrc_succ / rrc_att", "bad": "low"},
    "drop_rate": {"formula": "100 * erab_drop / erab_succ", "bad": "high"},
    "availability": {"bad": "low"},
}
# By case: the kind of fault, its strength, its day, and its first and last hours.
FAULTS = {
    # First, so that it strikes a busy cell: in a rural one it is within the noise.
    "broken relation": ("broken_relation", 1, 30, 8, 17),
    "dead": ("dead", 1, 22, 10, 14),
    "sleeping": ("sleeping", 1, 23, 9, 13),
    "drop": ("traffic_drop", 1, 24, 10, 14),
    "spike": ("spike", 1, 25, 11, 13),
    "slow degradation": ("slow_degradation", 1, 28, 0, 48),
    "stuck counter": ("stuck_counter", 1, 29, 8, 16),
    "failing setups": ("setup_failures", 0.5, 30, 10, 13),
    "silent": ("silent", 1, 31, 12, 15),
}
_CASES = (
    *FAULTS,
    *(f"{case}, also in training" for case in FAULTS),
    *("smaller after larger", "sleeps", "sleeps unreported", "three attempts", "constant steps", "improves"),
    *(
        "maintenance",
        "new",
        "sporadic",
        "new level",
        "long dead",
        "long bad",
        "chronic",
        "dead for good",
        "bad for good",
    ),
)
NE = {case: f"S{index // 3 + 1:04}-{index % 3 + 1}" for index, case in enumerate(_CASES)}


def during(day, first, stop):
    return at(FIRST + day, first), at(FIRST + day, stop)


def network_of_cases(seed):
    network, rng = simulate(GRID, DAYS, sites=16, seed=seed), np.random.default_rng(seed)
    values, row = network.values.copy(), {case: network.nes.index(ne) for case, ne in NE.items()}
    local_hour = GRID.second_of_day(network.bins) // 3600
    # The holiday is the Sunday before over again.
    values[:, HOLIDAY * 24 + 1 : HOLIDAY * 24 + 25] = values[:, (HOLIDAY - 3) * 24 + 1 : (HOLIDAY - 3) * 24 + 25]

    asleep = (local_hour >= rng.integers(0, 2, len(DAYS)).repeat(24) + 2) & (local_hour < 6)
    values[row["sleeps"], np.flatnonzero(asleep)[:, None], TRAFFIC] = 0
    values[row["sleeps unreported"], (local_hour >= 1) & (local_hour < 6)] = np.nan
    values[row["three attempts"], :, :2] = rng.integers(1, 6, (len(local_hour), 1))
    values[row["three attempts"], [23 * 24 + 4, 30 * 24 + 15], :2] = 3, 2
    values[row["constant steps"], 24 * 24 + 9 : 24 * 24 + 12, -1] = 99.9
    better = values[row["improves"], 24 * 24 + 8 : 24 * 24 + 20]
    better[:, 1], better[:, 4] = better[:, 0], 0
    values[row["new"], : 25 * 24 + 7] = np.nan
    values[row["sporadic"], rng.random(len(local_hour)) < 0.7] = np.nan
    values[row["new level"], 23 * 24 + 10 :, 7:9] *= 4
    values[row["chronic"], :, 1] = (0.9 * values[row["chronic"], :, 1]).round()
    network = replace(network, values=values)

    plan = [(case, *fault) for case, fault in FAULTS.items()]
    for case, (kind, strength, day, first, stop) in FAULTS.items():
        plan += [(f"{case}, also in training", kind, strength, on, first, stop) for on in (8, 18, day)]
    plan += [
        ("smaller after larger", "dead", 1, 28, 6, 20),
        ("smaller after larger", "traffic_drop", 0.9, 29, 10, 14),
        ("maintenance", "dead", 1, 24, 10, 14),
        ("long dead", "dead", 1, 22, 10, 15 * 24),
        ("long bad", "setup_failures", 0.3, 22, 10, 16 * 24),
        ("dead for good", "sleeping", 1, 22, 10, 20 * 24),
        ("bad for good", "setup_failures", 0.3, 22, 10, 20 * 24),
    ]
    for case, kind, strength, day, first, stop in plan:
        network = network.with_fault(kind, [NE[case]], hours(FIRST + day, first, stop), strength)
    return network


def folder_of_cases(path, network, days=None):
    settings = {"train": {"until": str(to_date(FIRST + UNTIL))}, "model": {"steps": 200}, "traffic": "dl_volume"}
    folder = Folder.of_network(path, network, days, kpis=KPIS, maintenance="works.csv", **settings)
    start, end = during(24, 10, 14)
    (folder.path / "works.csv").write_text(f"ne,start,end\n{NE['maintenance']},{start.isoformat()},{end.isoformat()}\n")
    return folder
