import gc
import os

import pytest

from tests.support import UNSEEN, Folder, healthy, hours

# Tests run side by side, and threads that share a core spend it waiting for each other.
os.environ["OMP_NUM_THREADS"] = "1"
# With torch and Dagster loaded, a full collection takes a second.
gc.set_threshold(20_000, 20, 50)
# These take minutes each. If one began last, the other worker would sit idle.
_LONG = {
    "test_wheel",
    "test_faults",
    "test_manual",
    "test_ui",
    "test_any_history",
    "test_promises",
    "test_feed",
    "test_keep",
}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in _LONG)


@pytest.fixture(scope="session")
def faulty():
    """A site dead across midnight, and a cell silent for four hours."""
    network = healthy()
    network = network.with_fault("dead", network.nes[:3], hours(UNSEEN[1], 21, 27))
    return network.with_fault("silent", ["S0003-1"], hours(UNSEEN[3], 9, 13))


@pytest.fixture(scope="session")
def finished(faulty, tmp_path_factory):
    """One backfill over all the days. Tests that change it take a copy."""
    folder = Folder.of_network(tmp_path_factory.mktemp("finished"), faulty)
    folder.run()
    return folder
