"""Kinds, running totals, renames, factors and a source's own formulas."""

import numpy as np
import pandas as pd
import pytest

from pipelines.config.errors import ConfigError
from tests.support import Folder

SOURCE = {"path": "exports", "time": "time", "ne": "ne"}


def export(start, step, ne="a", **columns):
    times = pd.date_range(start, periods=len(next(iter(columns.values()))), freq=step)
    return pd.DataFrame({"time": times, "ne": ne} | columns).to_csv(index=False)


def column(folder, name):
    folder.run(through="counters")
    return [None if np.isnan(value) else value for value in folder.table("counters")[name]]


@pytest.mark.parametrize("seed", range(3))
def test_finer_readings_add_up_by_kind(tmp_path, seed):
    kinds = {"mean": "load", "max": "peak", "min": "trough", "last": "state"}
    folder = Folder(tmp_path, source=SOURCE | {"period": "15min", "kinds": kinds})
    rng, names = np.random.default_rng(seed), ["calls", *kinds.values()]
    index = pd.MultiIndex.from_product([["a", "b"], pd.date_range("2025-03-02", periods=200, freq="15min")])
    rows = pd.DataFrame(rng.integers(0, 99, (400, 5)).astype(float), index.set_names(["ne", "time"]), names)
    rows = rows.mask(rng.random(rows.shape) < 0.1).reset_index().sample(frac=0.95, random_state=seed)
    folder.write("a.csv", rows.to_csv(index=False))

    bins = rows.sort_values("time").groupby(["ne", rows.time.dt.floor("h")])
    expected = bins.agg({name: kind for kind, name in kinds.items()}).assign(calls=bins.calls.sum(min_count=4))
    folder.run(through="counters")
    np.testing.assert_allclose(folder.table("counters")[names], expected[names])


def test_an_unfinished_sum_has_no_value_even_if_the_source_declares_no_period(tmp_path):
    folder = Folder(tmp_path)
    folder.write("a.csv", export("2025-03-02 05:00", "15min", calls=[1] * 10))
    assert column(folder, "calls") == [4, 4, None]
    folder.write("b.csv", export("2025-03-02 07:30", "15min", calls=[1] * 2))
    assert column(folder, "calls") == [4, 4, 4]


@pytest.mark.parametrize(
    ("totals", "increments"),
    [
        ([100, 110, 130, 7, 20], [None, 10, 20, 7, 13]),
        ([2**32 - 25, 2**32 - 15, 2**32 - 5, 5, 15], [None, 10, 10, 10, 10]),
        ([3e9, 3e9 + 10, 3e9 + 20, 4, 14], [None, 10, 10, 4, 10]),
        ([1, 2, None, 9, 10], [None, 1, None, None, 1]),
    ],
    ids=["reset", "wrap", "reset below the limit", "gap"],
)
def test_running_totals_become_increments_across_midnight_and_files(tmp_path, totals, increments):
    folder = Folder(tmp_path, source=SOURCE | {"kinds": {"total": "Bytes In"}})
    start = pd.Timestamp("2025-03-02 21:00")
    for hour, total in enumerate(totals):
        folder.write(f"{hour}.csv", export(start + pd.Timedelta(hours=hour), "h", **{"Bytes In": [total], "up": [1]}))
        seen = column(folder, "bytes_in")
    assert seen == increments


def test_an_upgrade_that_renames_and_rescales_keeps_the_history(tmp_path):
    change = {"from": "2025-03-03 01:00", "rename": {"Vol.MB": "Vol.kB"}, "scale": {"Vol.MB": 1000}}
    folder = Folder(tmp_path, source=SOURCE | {"changes": [change]})
    folder.write("old.csv", export("2025-03-02 23:00", "h", **{"Vol.kB": [1000, 2000]}))
    assert column(folder, "vol_kb") == [1000, 2000]
    folder.write("new.csv", export("2025-03-03 01:00", "h", **{"Vol.MB": [3, 4]}))
    assert column(folder, "vol_kb") == [1000, 2000, 3000, 4000]


def test_two_vendors_share_columns(tmp_path):
    sources = [
        SOURCE | {"path": "exports/h", "rename": {"L.Att": "att"}, "kpis": {"success": "L.Succ / att"}},
        SOURCE | {"path": "exports/n", "rename": {"M8013": "att", "SR (%)": "success"}, "scale": {"SR (%)": 0.01}},
    ]
    folder = Folder(tmp_path, source=sources, kpis={"failures": {"formula": "att * (1 - success)"}})
    folder.write("h/a.csv", export("2025-03-02", "h", "h1", **{"L.Att": [8], "L.Succ": [6]}))
    folder.write("n/a.csv", export("2025-03-02", "h", "n1", **{"M8013": [10], "SR (%)": [50]}))
    assert column(folder, "failures") == [2, 5]
    assert set(folder.table("counters")) == {"ne", "time", "day", "att", "l_succ", "success", "failures"}


def test_one_nes_counters_may_come_from_several_sources(tmp_path):
    sources = [SOURCE | {"path": "exports/a"}, SOURCE | {"path": "exports/b"}]
    folder = Folder(tmp_path, source=sources, kpis={"ratio": {"formula": "succ / att"}})
    folder.write("a/1.csv", export("2025-03-02", "h", att=[4, 8]))
    folder.write("b/1.csv", export("2025-03-02 01:00", "h", succ=[2, 3]))
    assert column(folder, "ratio") == [None, 0.25, None]


@pytest.mark.parametrize("setting", [{"rename": {"cals": "x"}}, {"scale": {"cals": 2}}, {"kinds": {"max": "cals"}}])
def test_a_misspelt_counter_is_named(tmp_path, setting):
    folder = Folder(tmp_path, source=SOURCE | setting)
    folder.write("a.csv", export("2025-03-02", "h", calls=[1]))
    with pytest.raises(ConfigError, match=rf"source.{next(iter(setting))}.*Did you mean 'calls'"):
        folder.run(through="counters")


def test_context_in_the_exports_outlives_them_and_yields_to_the_inventory(tmp_path):
    folder = Folder(tmp_path, source=SOURCE | {"context": ["site", "band"]}, context={"path": "cells.csv"})
    (tmp_path / "cells.csv").write_text("ne,band\na,1800\n")
    folder.write("a.csv", export("2025-03-02", "h", calls=[1], site=["007"], band=["800"]))
    folder.run(through="context")
    (tmp_path / "exports/a.csv").unlink()
    folder.run(through="counters")
    assert dict(folder.table("context").attributes[0]) == {"site": "007", "band": "1800"}
    assert set(folder.table("counters")) == {"ne", "time", "day", "calls"}
