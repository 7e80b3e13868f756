import numpy as np
import pytest
from tsfresh.feature_extraction import feature_calculators

from pipelines.config.errors import ConfigError
from tests.support import DAYS, Folder, healthy


def test_auto_gives_forty_features_for_each_reported_bin(finished):
    features, counters = finished.table("features"), finished.table("counters")
    assert len(features.columns) == 3 + 40
    assert features[["ne", "time"]].equals(counters[["ne", "time"]])


def test_named_features_equal_tsfresh_across_midnight(tmp_path):
    named = ["mean_users", "skewness_users", {"statistic": "autocorrelation", "counter": "users", "lag": 2}]
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:2], features=named, feature_window=10)
    folder.run(through="features")
    users = folder.table("counters").query("ne == 'S0001-2'").users.to_numpy()
    row = folder.table("features").query("ne == 'S0001-2'").iloc[27]
    window = users[18:28]
    expected = [window.mean(), feature_calculators.skewness(window), feature_calculators.autocorrelation(window, 2)]
    np.testing.assert_allclose(
        row[["mean_users", "skewness_users", "autocorrelation_users_lag_2"]].astype(float), expected
    )


@pytest.mark.parametrize(
    ("features", "message"),
    [("faro", "needs the counters 'n_cr_pdp'"), (["mean_user"], "features.1.*users"), (["users", "users"], "twice")],
)
def test_features_that_cannot_be_built(tmp_path, features, message):
    with pytest.raises(ConfigError, match=message):
        Folder.of_network(tmp_path, healthy(1), DAYS[:1], features=features).run(through="features")
