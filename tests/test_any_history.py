"""Whatever happened to a lake, and in whatever order, it ends as one built afresh from the same facts.

For the long mode, name how many histories: `KPIWATCH_HISTORIES=40 pytest tests/test_any_history.py`.
"""

import os
import random
import shutil
from dataclasses import replace
from itertools import count

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from deltalake import DeltaTable

from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.simulated import counter_rows
from tests.support import FIRST, GRID, Folder, at, hours

HISTORIES = int(os.environ.get("KPIWATCH_HISTORIES", "2"))
DAYS = range(FIRST, FIRST + 36)
KEPT_DAYS = 30
BY_DAY = ["counters", "features", "normals", "scores", "forecasts"]
COMPUTED = [
    *BY_DAY,
    "elements",
    "feed",
    "profile",
    "feed_faults",
    "harm",
    "drift",
    "alarms",
    "incidents",
    "checks",
    "notes",
]


class Killed(BaseException):
    pass


class History:
    """Does things to a folder, and notes the facts: the files that count, each with its time of modification."""

    def __init__(self, folder, network, rng):
        self.folder, self.network, self.rng = folder, network, rng
        self.clock = count(1_700_000_000, 60)
        self.facts, self.retracted, self.has_keep = {}, {}, False
        self.undelivered = [DAYS[first : first + 4] for first in range(0, len(DAYS), 4)]
        rng.shuffle(self.undelivered)

    def export(self, network, bins):
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(counter_rows(network, bins), sink)
        return sink.getvalue().to_pybytes()

    def deliver(self, name, content, is_fact=True):
        modified = next(self.clock)
        self.folder.write(name, content, modified)
        self.folder.run(through="readings")
        if is_fact:
            self.facts[name] = content, modified

    def arrive(self):
        if self.undelivered:
            days = self.undelivered.pop()
            self.deliver(f"{days[0]}.csv", self.export(self.network, GRID.bins(days)))

    def correct(self):
        bins = hours(self.rng.choice(DAYS), 8, 14)
        worse = self.network.with_fault("dead", [self.rng.choice(self.network.nes)], bins)
        self.deliver(f"correction-{next(self.clock)}.csv", self.export(worse, bins))

    def replace_and_put_back(self):
        name = self.rng.choice([name for name in self.facts if name[0].isdigit()])
        first = int(name.removesuffix(".csv"))
        wrong = replace(self.network, values=self.network.values * self.rng.uniform(2, 3))
        self.deliver(name, self.export(wrong, hours(first, 0, 30)), is_fact=False)
        self.backfill()
        self.deliver(name, self.facts[name][0])

    def retract(self):
        if corrections := [name for name in self.facts if name.startswith("correction")]:
            name = self.rng.choice(corrections)
            assert self.folder.cli("files", "retract", self.folder.path / "exports" / name) == 0
            self.retracted[name] = self.facts.pop(name)

    def restore(self):
        if self.retracted:
            name, self.facts[name] = self.retracted.popitem()
            assert self.folder.cli("files", "restore", self.folder.path / "exports" / name) == 0

    def backfill(self):
        first = self.rng.choice(DAYS)
        self.folder.run(range(first, min(first + self.rng.randint(1, 12), DAYS.stop)))

    def run(self):
        self.folder.run()

    def keep(self):
        tables = self.rng.sample(BY_DAY, self.rng.randint(1, len(BY_DAY)))
        self.has_keep = True
        self.folder.configure(keep=dict.fromkeys(tables, f"{KEPT_DAYS}d")).run()

    def kill(self):
        commit, left = DeltaTable.create_write_transaction, iter(range(self.rng.randint(0, 12)))

        def deadly(*arguments, **options):
            commit(*arguments, **options)
            if next(left, None) is None:
                raise Killed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(DeltaTable, "create_write_transaction", deadly)
            try:
                self.folder.run()
            except Killed:
                return

    def edit_from_outside(self):
        for name in self.rng.sample(["readings", "files", *COMPUTED], 4):
            if not (self.folder.path / "lake/main" / name / "_delta_log").exists():
                continue
            table = self.folder.delta(name)
            columns = [field.name for field in table.schema().fields]
            own = f"ne = '{self.rng.choice(self.network.nes)}'" if "ne" in columns else None
            edit = self.rng.choice(["optimize", "update", "delete", "drop"]) if name in COMPUTED else "optimize"
            if edit == "optimize":
                table.optimize.compact()
            elif edit == "update" and own:
                table.update({"ne": "'someone else'"}, predicate=own)
            elif edit == "drop":
                shutil.rmtree(self.folder.path / "lake/main" / name)
            else:
                table.delete(own)


def folder_for(path, network, finished, has_roles):
    folder = Folder.of_network(path, network, days=range(0), train={"until": "2025-03-28", "days": 11})
    if has_roles:
        roles = {
            "availability": {"role": "availability"},
            "rrc": {"formula": "rrc_succ / rrc_att", "role": "accessibility"},
        }
        folder.configure(kpis=roles, traffic="dl_volume")
    return finished.lend_model(folder).configure({"shard_nes": 2})


def episodes(folder, since):
    alarms = folder.standing()
    columns = ["ne", "started_at", "raised_at", "cleared_at", "severity"]
    return sorted(map(tuple, alarms[alarms.started_at >= since][columns].astype(str).to_numpy()))


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_lake_with_any_history_equals_one_built_afresh(seed, finished, tmp_path):
    network, rng = simulate(GRID, DAYS, 1, seed=0), random.Random(seed)
    network = network.with_fault("dead", network.nes[:1], hours(DAYS[-3], 21, 27))
    has_roles = seed % 4 in (0, 3)
    history = History(folder_for(tmp_path / "lived", network, finished, has_roles), network, rng)
    events = ["arrive"] * 4 + ["correct", "correct", "replace_and_put_back", "retract", "restore", "backfill", "run"]
    events += ["kill", "kill", "edit_from_outside", "edit_from_outside"] + ["keep"] * (seed % 2)
    # The first half leaves gaps, and the second has a lake old enough for `keep`.
    rng.shuffle(events)
    for event in ["arrive", *events[:6], *["arrive"] * len(history.undelivered), *events[6:], "run"]:
        print(event)
        getattr(history, event)()

    lived, afresh = history.folder, folder_for(tmp_path / "afresh", network, finished, has_roles)
    for name, (content, modified) in history.facts.items():
        afresh.write(name, content, modified)
    afresh.run()
    first_kept = to_date(DAYS.stop - KEPT_DAYS)
    for name in ("counters", "features", "scores", "forecasts", "elements"):
        ours, theirs = (f.table(name).select_dtypes(["number", "str", "datetimetz", "bool"]) for f in (lived, afresh))
        if name in lived.domain.get("keep", {}):
            theirs = theirs[theirs.time.dt.date >= first_kept].reset_index(drop=True)
        pd.testing.assert_frame_equal(ours, theirs, check_like=True, rtol=1e-3, atol=1e-4, obj=name)
    # Alarms stand for three weeks after a day that `keep` has emptied.
    since = at(DAYS.stop - KEPT_DAYS + 21 if history.has_keep else DAYS[0], 0)
    assert episodes(lived, since) == episodes(afresh, since) != []
    assert not any(outcome.rows for outcome in lived.run().values())
