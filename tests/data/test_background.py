"""Which pixels of a mask are background."""

import cv2
import numpy as np
import pytest
from drawn import FIRST, SECOND, assert_masks, mask_set, photo, write
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from support import save

from mask2camouflage import InputError
from mask2camouflage.data.loading import load

PURPLE, YELLOW, WHITE = (68, 1, 84), (253, 231, 36), (255, 255, 255)
NOTHING = np.zeros_like(FIRST)
BAND = (cv2.dilate(FIRST.view(np.uint8), np.ones((5, 5))) > 0) & ~FIRST
COLOURS = st.tuples(*[st.integers(1, 255)] * 3)


def painted(colours, labels=FIRST):
    return np.array(colours, np.uint8)[labels.astype(int)]


def indexed(labels, colours):
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette([level for n in range(256) for level in colours.get(n, (0, 0, 0))])
    return image


@pytest.mark.parametrize(
    "mask",
    [
        painted([PURPLE, YELLOW]),
        painted([1, 2]),
        painted([2, 1]),
        painted([WHITE, (255, 0, 0)]),
        painted([(*PURPLE, 255), (*YELLOW, 255)]),
        indexed(FIRST, {0: PURPLE, 1: YELLOW}),
        indexed(FIRST, {0: WHITE}),
        np.where(FIRST, 1, -1).astype(np.int32),
    ],
)
def test_without_black_the_border_is_the_background(mask, tmp_path, caplog):
    photo(tmp_path / "images/a.jpg")
    save(tmp_path / "masks/a.tif", mask)
    assert_masks(tmp_path, [FIRST])
    assert "the colour along the borders, is read as background" in caplog.text


@given(COLOURS, COLOURS, COLOURS)
def test_the_folder_decides_for_an_empty_mask_and_a_large_object(tmp_path_factory, a, b, c):
    assume(len({a, b, c}) == 3)
    large = np.zeros_like(FIRST)
    large[:, :80] = True
    labels = {"a": FIRST, "b": NOTHING, "c": large, "d": FIRST + 2 * SECOND}
    masks = {name: painted([a, b, c], mask) for name, mask in labels.items()}
    dataset = load(str(mask_set(tmp_path_factory.mktemp("set"), masks, "instances")))
    assert [item["area"] for item in dataset.annotations] == [600, large.sum(), 600, 600]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("white", FIRST), ("255", FIRST), ('"#ffffff"', FIRST), ("black", ~FIRST), ("[0]", ~FIRST)],
)
def test_black_on_white_must_be_stated(statement, expected, tmp_path):
    mask_set(tmp_path, {"a": ~FIRST})
    with pytest.raises(InputError, match=r"masks\.yaml.*`background: white`"):
        load(str(tmp_path))
    write(tmp_path / "masks.yaml", f"background: {statement}")
    assert_masks(tmp_path, [expected])


@pytest.mark.parametrize("text", ["background: #440154", "background: []", "white", "a: [", ""])
def test_a_bad_statement_shows_a_good_one(text, tmp_path):
    write(mask_set(tmp_path, {"a": FIRST}) / "masks.yaml", text)
    with pytest.raises(InputError, match=r"masks\.yaml: needs a line"):
        load(str(tmp_path))


@pytest.mark.parametrize(
    "odd", [~FIRST, painted([PURPLE, YELLOW]), painted([1, 2]), painted([(0, 0, 0, 255), (0,) * 4])]
)
def test_one_mask_unlike_the_rest_is_named(odd, tmp_path):
    with pytest.raises(InputError, match=r"c\.png: .*background is not certain"):
        load(str(mask_set(tmp_path, {"a": FIRST, "b": SECOND, "c": odd})))


def test_full_and_empty_masks_stay_so(tmp_path):
    clear = np.full((*FIRST.shape, 4), (255, 255, 255, 0), np.uint8)
    assert_masks(mask_set(tmp_path, {"a": ~NOTHING, "b": NOTHING, "c": clear}), [~NOTHING])


@pytest.mark.parametrize(
    "mask",
    [
        indexed(FIRST + 255 * BAND, {1: (128, 0, 0), 255: (224, 224, 192)}),
        indexed(FIRST + 255 * SECOND, {1: (128, 0, 0), 255: (224, 224, 192)}),
        painted([(0, 0, 0), (128, 0, 0), (224, 224, 192)], FIRST + 2 * BAND),
        painted([0, 1, 255], FIRST + 2 * BAND),
        painted([(0,) * 3, (1,) * 3, WHITE], FIRST + 2 * BAND),
    ],
)
@pytest.mark.parametrize("kind", ["masks", "instances"])
def test_vocs_void_is_no_object(mask, kind, tmp_path):
    assert_masks(mask_set(tmp_path, {"a": mask}, kind), [FIRST])


def test_an_object_may_have_the_value_255(tmp_path):
    assert_masks(
        mask_set(tmp_path, {"a": painted([0, 1, 255], FIRST + 2 * SECOND)}), [FIRST, SECOND]
    )


def test_a_trimap_must_be_stated(tmp_path):
    mask_set(tmp_path, {"a": painted([0, 255, 128], FIRST + 2 * BAND)}, "instances")
    with pytest.raises(InputError, match="band round its object"):
        load(str(tmp_path))
    write(tmp_path / "masks.yaml", "background: [0, 128]")
    assert_masks(tmp_path, [FIRST])


@pytest.mark.parametrize(
    "colours",
    [[0, 255], [0, 100], [(0, 0, 0), (128, 0, 0)], [PURPLE, YELLOW], [WHITE, (255, 0, 0)]],
)
def test_jpeg_masks(colours, tmp_path):
    photo(tmp_path / "images/a.jpg")
    save(tmp_path / "masks/a.jpg", painted(colours), quality=90)
    assert [item["area"] for item in load(str(tmp_path)).annotations] == pytest.approx([600], abs=6)


@pytest.mark.parametrize(("colours", "message"), [([0, 1], "noise"), ([255, 0], "not certain")])
def test_jpeg_masks_that_cannot_be_trusted(colours, message, tmp_path):
    photo(tmp_path / "images/a.jpg")
    save(tmp_path / "masks/a.jpg", painted(colours), quality=95)
    with pytest.raises(InputError, match=message):
        load(str(tmp_path))
