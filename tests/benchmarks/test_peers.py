import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from benchmarks import peers
from benchmarks.sets import load_set
from tests.support import needs_data


def test_nearest_neighbour_gives_the_least_distance():
    values = np.random.default_rng(0).random((500, 7))
    expected = cdist(values[300:], values[:300]).min(axis=1)
    assert peers.nearest_neighbour(values, None, 300, None) == pytest.approx(expected)


@needs_data("asd")
def test_peers_give_the_published_figures_and_are_computed_once(tmp_path, monkeypatch):
    data = load_set("asd")
    until_s = int(pd.Timestamp(data.domain["train"]["until"]).timestamp())
    arguments = (tmp_path, data.domain["source"]["path"], data.events, 300, until_s)
    results = peers.cached_peers(*arguments)
    published = {"seasonal z": (0.370, 0.67), "PCA": (0.355, 0.57), "1-NN": (0.381, 0.57)}
    for name, figures in published.items():
        assert (results[name]["auc_pr"], results[name]["f1"]) == pytest.approx(figures, abs=0.012), name
    monkeypatch.setattr(peers, "judge_peers", None)
    assert peers.cached_peers(*arguments) == results
