"""A set is known by its name, however it was downloaded."""

import pytest
from drawn import FIRST, mask_set, write

from mask2camouflage.data.public_sets import LAYOUTS
from mask2camouflage.evaluation.saved_results import evaluate
from mask2camouflage.evaluation.set_names import closeness, set_name


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout.names == "*"])
def test_every_public_layout_gives_the_sets_name(layout, tmp_path):
    name, split = layout.dataset.split("_")
    expected = name.upper() + " train" * (split == "train")
    assert set_name(layout.dataset).title == expected
    assert set_name(str(tmp_path / layout.photos.replace("[23]", "3"))).title == expected


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("TestDataset/NC4K/GT", "NC4K"),
        ("COD10K-v3/Test/GT_Object", "COD10K"),
        ("annotations/test2026.json", "COD10K"),
        ("Fish/test", "Fish"),
        ("Fish/train", "Fish train"),
        ("moths/valid/_annotations.coco.json", "moths"),
        ("camo_moths", "camo_moths"),
        ("CAMO++", "CAMO++"),
        ("site_2", "site_2"),
    ],
)
def test_a_path_gives_the_sets_name(path, title, tmp_path):
    if path.endswith(".json"):
        write(tmp_path / path, "")
    assert set_name(str(tmp_path / path)).title == title


def test_entries_that_are_about_a_set():
    ranks = [closeness(name, "CAMO") for name in ("camo", "TE-CAMO", "SINet_CAMO", "TR-CAMO")]
    assert ranks == [3, 2, 1, 0]
    assert not closeness("camouflage", "CAMO") and not closeness("site_1", "site_2")
    assert closeness("home_me_data_Fish_test", "Fish") and not closeness("Fish_train", "Fish")


def test_evaluate_says_that_a_sample_is_one(tmp_path):
    truth = mask_set(tmp_path / "NC4K", {"a": FIRST})
    assert "sample, not the full benchmark" in evaluate(truth / "masks", str(truth)).notes[0]
