import pytest
import torch

from tests.ml.fleets import fleet, series_of, train


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    # Networks this small gain nothing from threads, and crawl when those contend with other tests.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="package")
def model(one_thread):
    return train(*fleet(0), steps=200)


@pytest.fixture
def series():
    """The last day of NEs that the model never saw."""
    return series_of(*fleet(1, nes=6), days=[11])
