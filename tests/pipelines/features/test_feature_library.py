import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ml.features.catalogue import candidates
from pipelines.config.errors import NotYetError
from pipelines.features.choice import choose_features, chosen_features
from pipelines.features.sample import Sampler
from pipelines.ingest.elements import Elements
from pipelines.simulated import write_exports
from tests.support import DAYS, REPOSITORY, Folder, at, healthy

# Of five days, the first four are for training.
FIVE = DAYS[:5]


def library(folder):
    return folder.table("feature_library").sort_values(["context_group", "rank"], ignore_index=True)


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    folder = Folder.of_network(tmp_path_factory.mktemp("chosen"), healthy(), FIVE)
    folder.run(through="features")
    return folder


def test_auto_spreads_forty_features_over_the_counters(chosen):
    features = chosen_features(chosen.work())
    assert list(chosen.table("features").columns[3:]) == [feature.column for feature in features]
    assert (len(features), features[-1].column) == (40, "weekday")
    shares = Counter(feature.counter for feature in features)
    assert len(shares) > 0.7 * len(healthy().counters)
    assert max(shares.values()) <= 10


def test_each_group_has_its_ranks_and_typical_values(chosen):
    cells = pd.read_csv(chosen.path / "cells.csv").set_index("ne")
    features = chosen.table("features")
    features = features[features.time < at(FIVE[-1], 0)]
    groups = dict(list(library(chosen).groupby("context_group")))
    assert {"all", *(f"band={band}" for band in cells.band)} <= groups.keys()
    for group, rows in groups.items():
        name, _, text = group.partition("=")
        own = features[features["ne"].isin(cells.index[cells[name].astype(str) == text])] if text else features
        assert list(rows["rank"]) == list(range(1, 41))
        # This fleet is small enough for the sample to hold every window.
        expected = own[rows.feature].quantile([0.05, 0.5, 0.95]).T
        np.testing.assert_allclose(rows[["low", "median", "high"]], expected, rtol=1e-6, atol=1e-9)


def test_shards_and_days_after_training_change_nothing(chosen, tmp_path):
    network = healthy()
    values = network.values.copy()
    values[:, 4 * 24 :] = values[::-1, 4 * 24 :]
    folder = Folder.of_network(tmp_path, replace(network, values=values), FIVE).configure({"shard_nes": 5})
    folder.run(range(FIVE[-1], FIVE.stop), through="feature_library")
    pd.testing.assert_frame_equal(library(folder), library(chosen), check_exact=True)


def test_the_choice_is_kept_until_asked_for_or_the_setting_changes(chosen, tmp_path):
    folder = chosen.copy(tmp_path / "copy")
    write_exports(healthy(), folder.path / "exports", DAYS[5:8])
    assert not folder.run(through="feature_library")["feature_library"].rows
    assert choose_features(folder.work(), again=True).rows
    assert not library(folder).equals(library(chosen))
    choose_features(folder.configure(features=["users", "weekday"]).work())
    assert set(library(folder).feature) == {"users", "weekday"}


def test_only_auto_waits_for_training_days(tmp_path):
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:2])
    with pytest.raises(NotYetError, match="3 days"):
        folder.run(through="feature_library")
    listed = ["weekday", "std_users", "users"]
    assert choose_features(folder.configure(features=listed).work()).rows == 3
    assert not choose_features(folder.work()).rows
    assert library(folder)["median"].isna().all()
    write_exports(healthy(1), folder.path / "exports", DAYS[2:3])
    folder.run(through="feature_library")
    assert library(folder)["median"].notna().all()
    assert [feature.column for feature in chosen_features(folder.work())] == listed


def test_the_sample_is_bounded_and_the_same_however_it_is_read(tmp_path, monkeypatch):
    folder = Folder.of_network(tmp_path, healthy(40), DAYS[:9])
    folder.run(through="feed_faults")
    work, read, draw = folder.work(), [], Sampler.draw
    monkeypatch.setattr(Sampler, "draw", lambda self, nes, features: read.append(nes) or draw(self, nes, features))
    choose_features(work)
    assert len(read[0]) == 32
    assert library(folder).context_group.nunique() <= 17

    sampler, features = Sampler.of_days(work, Elements.load(work), DAYS[:9], 24), candidates(["users"])
    values, _ = sampler.draw(read[0], features)
    assert 2000 < values.shape[1] < 2500
    monkeypatch.setattr("pipelines.features.sample._VALUES_PER_READ", 5000)
    np.testing.assert_array_equal(sampler.draw(read[0], features)[0], values)


def test_importing_it_loads_nothing_slow():
    code = "import sys, pipelines.features.choice; assert not {'torch', 'numba', 'tsfresh'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=REPOSITORY)
