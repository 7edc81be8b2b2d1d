import numpy as np
from PIL import Image
from support import StandIn, staged

from mask2camouflage.app.outlining import outline


def outlined(box, *animals):
    predictor = StandIn()
    found = outline(predictor, Image.fromarray(staged(*animals, size=(120, 160))), box)
    assert predictor.threshold == 0.5
    return found and found[0]


def test_the_box_chooses_and_not_the_score():
    expected = np.zeros((120, 160), bool)
    expected[50:70, 90:110] = True
    mask = outlined((87, 48, 113, 73), (90, 50, 20, 0.04), (68, 50, 20, 0.95))
    assert np.array_equal(mask, expected)


def test_a_hasty_box_cuts_nothing_off_but_a_neighbour_is():
    assert outlined((41, 41, 59, 59), (40, 40, 20, 0.3)).sum() == 400
    joined = outlined((40, 40, 60, 60), (40, 40, 20, 0.3), (60, 40, 20, 0.3))
    assert joined[40:60, 40:60].all() and not joined[:, 62:].any()


def test_a_box_at_the_corner_works():
    assert outlined((140, 100, 160, 120), (144, 104, 16, 0.3))[104:, 144:].all()


def test_neither_a_speck_nor_a_neighbour_is_taken_for_the_animal():
    assert outlined((40, 40, 80, 80), (60, 60, 4, 0.9), (76, 40, 30, 0.9)) is None
