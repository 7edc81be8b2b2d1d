"""Classes pair by name."""

import pytest

from mask2camouflage import InputError
from mask2camouflage.data.classes import class_mapping, joint_classes

MOTH, OWL, THING = [1, "moth"], [2, "owl"], [0, "foreground"]


@pytest.mark.parametrize(
    ("sets", "joint"),
    [
        ([[THING], [MOTH], []], [MOTH]),
        ([[THING], [[1, "camouflaged"]]], [THING]),
        ([[MOTH], [[1, "owl"]]], [MOTH, OWL]),
        ([[MOTH, OWL], [[1, "Owl"], [2, "cod"]]], [MOTH, OWL, [3, "cod"]]),
    ],
)
def test_the_classes_of_several_sets(sets, joint):
    assert joint_classes(sets) == joint


def test_position_never_pairs_classes():
    assert class_mapping([MOTH, OWL], [[1, "OWL"], [2, "cod"]], "set") == [-1, 0]
    assert class_mapping([THING], [MOTH], "set") == [0]
    with pytest.raises(InputError, match=r"set: none of its classes \['cod', 'eel'\]"):
        class_mapping([MOTH, OWL], [[1, "cod"], [2, "eel"]], "set")
