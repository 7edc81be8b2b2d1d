"""Looking closer, and merging the looks, with a network whose sight is known."""

import itertools

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from support import TINY, assert_same

from mask2camouflage import InputError
from mask2camouflage.config import prediction_config, read_config
from mask2camouflage.inference.boxes import Box
from mask2camouflage.inference.pipeline import Pipeline

SIDE, QUERIES = 128, 10


class Blobs:
    """Finds the ten largest bright blobs, at half the resolution, and none under 4 cells long.

    It names the second class for whatever fills much of the picture.
    """

    def __init__(self):
        self.seen = []

    def __call__(self, images):
        rows = [self.look(image) for image in images]
        return {name: torch.stack([row[name] for row in rows]) for name in rows[0]}

    def look(self, image):
        self.seen.append(image)
        logits = (10 * (F.avg_pool2d(image[:1], 2)[0] - 0.1)).clamp(-12, 12)
        count, labels, blobs, _ = cv2.connectedComponentsWithStats((logits > 0).byte().numpy())
        visible = [n for n in range(1, count) if blobs[n, 2:4].max() >= 4]
        masks = torch.full((QUERIES, *logits.shape), -12.0)
        classes = torch.tensor([-6.0, -6, 0]).repeat(QUERIES, 1)
        for query, n in enumerate(sorted(visible, key=lambda n: -blobs[n, 4])[:QUERIES]):
            near = torch.from_numpy(cv2.dilate((labels == n).view(np.uint8), np.ones((3, 3))) > 0)
            masks[query][near] = logits[near]
            classes[query, int(blobs[n, 2:4].max() > 0.25 * len(logits))] = 5
        return {"class_logits": classes, "mask_logits": masks}


def pipeline_with(**keys):
    options = ["INPUT.SQUARE_SIZE", SIDE, "TEST.DETECTIONS_PER_IMAGE", 100]
    options += [part for key, value in keys.items() for part in (f"TEST.{key}", value)]
    return Pipeline(prediction_config(read_config(TINY), options), 32)


def detect(truth, threshold=0.5, network=None, size=None, **keys):
    pipeline = pipeline_with(**keys)
    photo, network = Image.fromarray(truth).convert("RGB"), network or Blobs()
    item = pipeline.resize.prepare(photo)
    (found,) = pipeline.detect(network, [item], [size or truth.shape], threshold)
    return found, network


def scene(width, height, *boxes):
    truth = np.zeros((height, width), bool)
    for left, top, right, bottom in boxes:
        truth[top:bottom, left:right] = True
    return truth


def assert_boxes(found, boxes, within):
    assert len(found.boxes) == len(boxes)
    for box in boxes:
        assert np.abs(found.boxes - box).max(1).min() <= within


def test_the_second_look_sharpens_a_small_object_and_keeps_its_class():
    truth = scene(500, 300, box := (61, 223, 112, 270))
    plain, closer = (detect(truth, SECOND_LOOK=share)[0] for share in (0, 0.4))
    errors = [(found.masks[0] != truth).sum() for found in (plain, closer)]
    assert errors[1] < errors[0] / 2 and closer.classes.tolist() == plain.classes.tolist() == [0]
    assert_boxes(closer, [box], 2)
    assert ((closer.foreground > 0.5) != truth).sum() < errors[0]


def test_the_second_look_leaves_what_lies_outside_its_window():
    class Doubting(Blobs):
        def look(self, image):
            outputs = super().look(image)
            if len(self.seen) == 1:
                outputs["class_logits"][1, 0] = -0.3
            return outputs

    boxes = [(20, 20, 80, 70), (400, 230, 450, 270)]
    found, network = detect(scene(500, 300, *boxes), 0.3, Doubting(), SECOND_LOOK=0.4)
    assert len(network.seen) == 2 and found.foreground[250, 425] > 0.4
    assert_boxes(found, boxes, 8)


def test_a_second_look_that_cuts_its_object_is_taken_again_and_wider():
    class Partial(Blobs):
        def look(self, image):
            if not self.seen:
                image = image.clone()
                image[..., 56:] = -2
            return super().look(image)

    truth = scene(500, 300, box := (150, 120, 285, 170))
    found, network = detect(truth, network=Partial(), SECOND_LOOK=0.4)
    assert len(network.seen) == 3
    assert_boxes(found, [box], 3)


@pytest.mark.parametrize(("scores_are_iou", "looks"), [(True, 1), (False, 2)])
def test_a_mask_beyond_doubt_gets_no_second_look(scores_are_iou, looks):
    truth = scene(500, 300, (61, 223, 112, 270))
    found, network = detect(truth, SECOND_LOOK=0.4, EXPECTED_IOU_SCORES=scores_are_iou)
    assert len(network.seen) == looks and found.scores[0] > 0.94


def test_a_second_look_with_a_much_vaguer_mask_leaves_the_first_ones():
    class Vague(Blobs):
        def look(self, image):
            outputs = super().look(image)
            outputs["mask_logits"] *= 1 if len(self.seen) == 1 else 0.02
            return outputs

    truth = scene(500, 300, (61, 223, 112, 270))
    found, network = detect(truth, network=Vague(), SECOND_LOOK=0.4)
    assert len(network.seen) == 2 and np.array_equal(found.masks, detect(truth)[0].masks)


def test_what_a_closer_look_does_not_see_is_not_counted():
    class Glimpsing(Blobs):
        def look(self, image):
            return super().look(image if not self.seen else image * 0 - 2)

    truth = scene(500, 300, (61, 223, 112, 270))
    scores = detect(truth, 0.05, Glimpsing(), SECOND_LOOK=0.4)[0].scores
    assert len(scores) == 1 and scores[0] < 0.5


@given(st.integers(0, 1900), st.integers(0, 1400))
def test_a_small_object_anywhere_in_a_large_photo_comes_back_once_and_whole(left, top):
    truth = scene(2000, 1500, box := (left, top, left + 80, top + 70))
    assert_boxes(detect(truth, CLOSER_LOOKS=True)[0], [box], 6)


def test_without_closer_looks_there_is_one_look():
    found, network = detect(scene(2000, 1500, (500, 500, 580, 570)))
    assert len(network.seen) == 1 and not len(found.masks)


@pytest.mark.parametrize(("boxes", "looks"), [([], 7), ([(900, 700, 2900, 2200)], 1)])
def test_the_work_on_an_empty_photo_is_bounded_and_a_plain_object_ends_it(boxes, looks):
    found, network = detect(scene(4000, 3000, *boxes), CLOSER_LOOKS=True, SECOND_LOOK=0.4)
    assert len(network.seen) == looks and len(found.masks) == len(boxes)


def test_a_stated_length_finds_the_small_beside_the_large():
    boxes = [(100, 100, 800, 600), (380, 700, 420, 730), (1000, 200, 1150, 330)]
    truth = scene(1200, 800, *boxes)
    assert len(detect(truth, CLOSER_LOOKS=True)[0].masks) == 2
    assert_boxes(detect(truth, SMALLEST=40)[0], boxes, 12)


def test_too_much_work_is_refused_before_any_look():
    with pytest.raises(InputError, match=r"takes \d+ looks, and the limit is 2000"):
        detect(scene(3000, 2000), network=pytest.fail, SMALLEST=5)


@pytest.mark.parametrize("upright", [False, True])
def test_a_panorama_is_not_squashed(upright):
    truth = scene(3200, 400, box := (1500, 100, 1700, 300))
    truth, box = (truth.T, [box[n] for n in (1, 0, 3, 2)]) if upright else (truth, box)
    found, network = detect(np.ascontiguousarray(truth), CLOSER_LOOKS=True)
    assert_boxes(found, [box], 6)
    _, _, width, height = cv2.boundingRect((network.seen[0][0] > 0.1).byte().numpy())
    assert max(width, height) <= 2.3 * min(width, height)


def test_a_thin_object_over_several_tiles_comes_back_whole():
    truth = scene(1600, 1200, box := (300, 500, 1000, 530))

    class Late(Blobs):
        def look(self, image):
            return super().look(image if self.seen else image * 0 - 2)

    assert_boxes(detect(truth, network=Late(), SMALLEST=60)[0], [box], 20)


def crowd(columns, rows, step):
    corners = [
        (x * step + step // 4, y * step + step // 4) for x in range(columns) for y in range(rows)
    ]
    return [(x, y, x + step // 2, y + step // 2) for x, y in corners]


def test_a_crowd_is_counted_past_the_number_of_queries():
    boxes = crowd(6, 5, 120)
    found, _ = detect(scene(720, 600, *boxes), CLOSER_LOOKS=True)
    assert_boxes(found, boxes, 6)
    assert not found.crowded


def test_a_crowd_that_cannot_be_counted_says_so():
    assert detect(scene(200, 200, *crowd(5, 5, 40)), CLOSER_LOOKS=True)[0].crowded
    assert detect(scene(400, 400, *crowd(2, 2, 200)), DETECTIONS_PER_IMAGE=3)[0].crowded


def test_a_negative_limit_on_detections_is_none():
    found, _ = detect(scene(400, 400, *crowd(2, 2, 200)), DETECTIONS_PER_IMAGE=-1)
    assert len(found.masks) == 4 and not found.crowded


def test_results_follow_a_size_that_is_not_the_photos():
    found, _ = detect(scene(2000, 1500, (500, 500, 580, 570)), size=(750, 500), CLOSER_LOOKS=True)
    assert_boxes(found, [(125, 250, 145, 285)], 3)


def test_looks_in_batches_as_on_a_gpu_give_each_photo_its_own_result(monkeypatch):
    truths = [
        scene(1500, 1000, (500, 500, 560, 550)),
        scene(1, 1),
        scene(4000, 30, (2000, 5, 2060, 25)),
        scene(480, 360, *crowd(4, 3, 120)),
        scene(500, 300, (61, 180, 162, 270)),
    ]
    keys = {"CLOSER_LOOKS": True, "SECOND_LOOK": 0.4}
    alone = [detect(truth, **keys)[0] for truth in truths]
    monkeypatch.setattr("mask2camouflage.inference.batches.CPU_PIXELS", 3 * SIDE**2)
    pipeline, photos = pipeline_with(**keys), [Image.fromarray(x).convert("RGB") for x in truths]
    items = [pipeline.resize.prepare(photo) for photo in photos]
    together = pipeline.detect(Blobs(), items, [truth.shape for truth in truths], 0.5)
    assert [len(found.masks) for found in together] == [1, 0, 1, 12, 1]
    for found, expected in zip(together, alone, strict=True):
        assert_same(found, expected)


def test_an_unknown_precision_is_refused_before_any_work():
    with pytest.raises(InputError, match=r"TEST\.PRECISION"):
        pipeline_with(PRECISION="float16")


def test_scores_do_not_depend_on_the_callers_precision():
    class Whole:
        def __call__(self, images):
            logits = torch.full((1, 1, 8, 8), 2.0)
            classes = torch.tensor([[[3.0, 0]]])
            return {"class_logits": classes, "mask_logits": logits, "foreground_logits": logits}

    truth, keys = scene(700, 700), {"network": Whole(), "EXPECTED_IOU_SCORES": True}
    expected = torch.sigmoid(torch.tensor([3.0, 2.0])).prod().item()
    for half in (torch.float16, torch.bfloat16):
        with torch.autocast("cpu", half):
            assert detect(truth, **keys)[0].scores.tolist() == pytest.approx([expected], abs=1e-4)


class Unsure(Blobs):
    """Each query is less sure than the last, so that scores spread over the whole range."""

    def look(self, image):
        outputs = super().look(image)
        outputs["class_logits"][:, -1] = torch.linspace(2, 7, QUERIES)
        return outputs


SHARES = st.floats(0, 1)


@given(
    st.tuples(st.integers(1, 1700), st.integers(1, 1700)),
    st.lists(st.tuples(SHARES, SHARES, st.floats(0.03, 0.3)), min_size=1, max_size=12),
    st.tuples(st.floats(0.01, 0.5), st.floats(0.5, 0.99)),
    st.booleans(),
)
@example((1, 1), [(0, 0, 0.3)], (0.1, 0.5), True)
@example((4000, 30), [(n / 9, 0, 0.02) for n in range(9)], (0.1, 0.9), True)
@example((700, 500), [(n / 5, n / 5, 0.1) for n in range(5)], (0.1, 0.8), False)
def test_a_higher_threshold_only_leaves_out_finds(size, blobs, thresholds, each_once):
    (width, height), boxes = size, []
    for x, y, share in blobs:
        left, top, side = int(x * (width - 1)), int(y * (height - 1)), int(share * max(size)) + 1
        boxes.append((left, top, left + side, top + side))
    truth = scene(width, height, *boxes)
    keys = {"CLOSER_LOOKS": True, "SECOND_LOOK": 0.4, "DROP_DUPLICATES": each_once}
    low, high = (detect(truth, x, Unsure(), **keys)[0] for x in thresholds)
    passing = low.scores >= thresholds[1]
    for name in ("masks", "scores", "boxes", "classes"):
        assert np.array_equal(getattr(low, name)[passing], getattr(high, name))
    assert np.array_equal(low.foreground, high.foreground)


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(200, 3000))
def test_tiles_cover_the_photo_and_overlap(width, height, side):
    frame = Box(0, 0, width, height)
    tiles = frame.tiles(*frame.grid(side, 0.25), 0.25)
    assert all(tile & frame == tile and tile.length <= side + 1 for tile in tiles)
    spans = sorted({(tile.left, tile.right) for tile in tiles})
    assert spans[0][0] == 0 and spans[-1][1] == width
    for (start, end), (following, _) in itertools.pairwise(spans):
        assert end - following >= 0.25 * (end - start) - 2
