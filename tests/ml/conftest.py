import pytest

from tests.ml.fleets import fleet, series_of, train


@pytest.fixture(scope="package")
def model():
    return train(*fleet(0), steps=200)


@pytest.fixture
def series():
    """The last day of NEs that the model never saw."""
    return series_of(*fleet(1, nes=6), days=[11])
