import numpy as np

from ml.detectors.vocabulary import Vocabulary

INVENTORY = [
    {
        "name": f"cell-{ne}",
        "cell_id": str(1000 + ne),
        "latitude": "n/a" if ne == 0 else f"{59 + ne / 100:.2f}",
        "azimuth": str(ne % 18 * 20),
        "band": ("800", "1800", "2600")[ne % 3],
        "vendor": "ab"[ne % 2],
        "country": "NO",
    }
    for ne in range(60)
]


def test_it_tells_categories_from_reals_and_ignores_ids_and_constants():
    vocabulary = Vocabulary.fit(INVENTORY * 5)
    assert list(vocabulary.categories) == ["band", "vendor"]
    assert list(vocabulary.reals) == ["azimuth", "latitude"]


def test_what_it_never_saw_is_zero():
    strangers = [{}, {"band": "3500", "latitude": "north", "azimuth": "inf", "owner": "x"}]
    codes, reals = Vocabulary.fit(INVENTORY).encode(strangers)
    np.testing.assert_array_equal(codes, np.zeros((2, 2)))
    np.testing.assert_array_equal(reals, np.zeros((2, 2)))
