"""`evaluate` pairs the right things, reads maps in any form, and says what a score rests on."""

import json

import cv2
import numpy as np
import pytest
import torch
from detectron2.structures import Boxes, Instances
from drawn import FIRST, SECOND, box, coco, mask_set, photo, write
from support import command, run_job, save, snapshot, staged

from mask2camouflage import InputError
from mask2camouflage.data.catalog import get_records
from mask2camouflage.evaluation.evaluators import MaskEvaluator
from mask2camouflage.evaluation.saved_results import evaluate
from mask2camouflage.io import rle
from mask2camouflage.survey.decisions import Decisions

MASKS = {"img1": FIRST, "img2": SECOND, "img10": box(55, 5)}
SOFT = cv2.GaussianBlur(FIRST * np.uint8(255), (0, 0), 1)
WHITE = np.full_like(SOFT, 255)


def found(mask, **more):
    return {"category_id": 1, "score": 0.9, "segmentation": rle.encode(mask)} | more


def scores(predictions, truth, **options):
    return evaluate(predictions, str(truth), **options).summary


@pytest.mark.parametrize(
    "form",
    [
        np.dstack([WHITE] * 3 + [SOFT]),
        np.dstack([WHITE * 0] * 3 + [SOFT]),
        np.dstack([SOFT] * 3 + [WHITE * (SOFT > 0)]),
        np.dstack([SOFT, WHITE * 0, WHITE * 0]),
        SOFT.astype(np.uint16),
        SOFT.astype(np.uint16) * 257,
        SOFT.astype(np.float32) / 255,
    ],
)
def test_a_map_scores_the_same_in_any_form(form, tmp_path):
    truth = mask_set(tmp_path / "set", {"a": FIRST})
    save(tmp_path / "plain/a.png", SOFT)
    save(tmp_path / "other/a.tif", form)
    assert scores(tmp_path / "other", truth) == scores(tmp_path / "plain", truth)


@pytest.mark.parametrize(
    ("form", "message"),
    [(cv2.applyColorMap(SOFT, cv2.COLORMAP_JET), "heat map"), (SOFT - np.float32(99), "logits")],
)
def test_what_is_no_map_is_refused(form, message, tmp_path):
    save(tmp_path / "maps/a.tif", form)
    with pytest.raises(InputError, match=message):
        scores(tmp_path / "maps", mask_set(tmp_path / "set", {"a": FIRST}))


def test_a_map_in_another_subfolder_is_not_taken(tmp_path):
    save(tmp_path / "maps/pond/a.png", FIRST)
    with pytest.raises(InputError, match="no prediction"):
        scores(tmp_path / "maps", mask_set(tmp_path / "set", {"wood/a": FIRST}))


def test_json_beside_masks_with_a_photo_absent(tmp_path):
    mask_set(tmp_path, {"a": FIRST, "b": FIRST})
    write(tmp_path / "truth.json", coco(["a.jpg", "b.jpg"], [{}, {"image_id": 2}]))
    (tmp_path / "images/b.jpg").unlink()
    assert scores(tmp_path / "masks", tmp_path)["MAE"] == 0


def test_ids_are_never_guessed(tmp_path):
    truth, file = mask_set(tmp_path / "set", MASKS), tmp_path / "found.json"
    numbered = [found(mask, image_id=n) for n, mask in enumerate(MASKS.values(), 1)]
    with pytest.raises(InputError, match="no ids to pair"):
        scores(write(file, numbered), truth)
    named = [found(mask, image_id=name) for name, mask in MASKS.items()]
    assert scores(write(file, named), truth)["AP"] == pytest.approx(100)
    numbers = mask_set(tmp_path / "numbers", dict(enumerate(MASKS.values(), 1)))
    assert scores(write(file, numbered), numbers)["AP"] == pytest.approx(100)


@pytest.fixture
def two_classes(tmp_path):
    photo(tmp_path / "set/a.jpg")
    rows = [found(FIRST), found(SECOND, category_id=2)]
    return write(tmp_path / "set/truth.json", coco(["a.jpg"], rows, ["moth", "frog"]))


@pytest.mark.parametrize(
    ("classes", "ids", "ap"),
    [(["frog", "Moth"], (2, 1), 100), (["frog", "moth"], (1, 2), 0), (["moth", "cod"], (1, 2), 50)],
)
def test_names_pair_the_classes(classes, ids, ap, two_classes, tmp_path):
    rows = [found(FIRST, category_id=ids[0]), found(SECOND, category_id=ids[1])]
    file = write(tmp_path / "found.json", coco(["a.jpg"], rows, classes))
    report = evaluate(file, str(two_classes))
    assert report.summary["AP"] == pytest.approx(ap)
    assert any("['frog']" in note for note in report.notes) == ("cod" in classes)


def test_predictions_without_classes_are_scored_without(two_classes, tmp_path):
    content = coco(["a.jpg"], [found(FIRST), found(SECOND)], ["camouflaged"])
    report = evaluate(write(tmp_path / "found.json", content), str(two_classes))
    assert report.summary["AP"] == pytest.approx(100) and "classes as one" in report.notes[0]
    assert run_evaluator(two_classes, [[FIRST, SECOND]], tmp_path)["segm"]["AP"] == pytest.approx(
        100
    )


def run_evaluator(name, masks, folder, score=0.9):
    records = get_records(str(name))
    evaluator = MaskEvaluator(str(name), records, [[1, "camouflaged"]], str(folder))
    evaluator.reset()
    for record, own in zip(records, masks, strict=True):
        instances = Instances(
            FIRST.shape,
            pred_masks=torch.tensor(np.array(own, bool).reshape(-1, *FIRST.shape)),
            pred_boxes=Boxes(torch.zeros(len(own), 4)),
            pred_classes=torch.zeros(len(own), dtype=torch.int64),
            scores=torch.full([len(own)], score),
        )
        evaluator.process([record], [{"instances": instances}])
    return evaluator.evaluate()


def test_the_trainers_results_file_pairs_by_name(tmp_path):
    truth = mask_set(tmp_path / "set", MASKS)
    run_evaluator(truth, [[MASKS[name]] for name in sorted(MASKS)], tmp_path)
    moved = truth.rename(tmp_path / "moved")
    assert scores(tmp_path / "coco_instances_results.json", moved)["AP"] == pytest.approx(100)


def test_false_alarms_on_object_free_photos(tmp_path):
    names = [photo(tmp_path / f"plants/{n}.jpg", n).name for n in range(4)]
    masks = [[FIRST, SECOND], [], [], []]
    for score, rate in ((0.9, 25), (0.4, 0)):
        results = run_evaluator(tmp_path / "plants", masks, tmp_path / "a/b/run", score)
        assert results == {"empty": {"photos": 4, "false_alarms": rate}}
    rows = [found(FIRST), found(SECOND), found(FIRST, image_id=2, score=0.4)]
    file = write(tmp_path / "found.json", coco(names, rows))
    assert scores(file, tmp_path / "plants") == {"false_alarms": 25}
    with pytest.raises(InputError, match="photos but no masks"):
        scores(tmp_path / "plants", tmp_path / "plants")
    command("evaluate", file, tmp_path / "plants", "--output", tmp_path / "report")


def test_ap_against_binary_truth_says_so_wherever_it_goes(tmp_path, capsys):
    truth = mask_set(tmp_path / "set", {"a": FIRST})
    file = write(tmp_path / "found.json", coco(["a.jpg"], [found(FIRST)]))
    command("data", "convert", truth, "--output", tmp_path / "converted.json")
    command("evaluate", file, truth, "--output", tmp_path / "report")
    command("evaluate", file, tmp_path / "converted.json", "--json")
    assert capsys.readouterr().out.count("not the papers' AP") == 2
    assert (
        "not the papers' AP"
        in json.loads((tmp_path / "report/scores.json").read_text())["notes"][0]
    )
    assert not evaluate(file, str(mask_set(tmp_path / "exact", {"a": FIRST}, "instances"))).notes


def test_a_box_is_neither_object_nor_background_in_scores(tmp_path):
    names = [photo(tmp_path / f"set/{name}.jpg").name for name in "ab"]
    boxed = {"image_id": 2, "segmentation": [], "bbox": [10, 10, 30, 20]}
    truth = write(tmp_path / "set/truth.json", coco(names, [{}, boxed]))
    inside = FIRST & box(20, 15)
    rows = [found(FIRST, score=0.6), found(inside, image_id=2)]
    assert scores(write(tmp_path / "found.json", coco(names, rows)), truth)["AP"] == pytest.approx(
        100
    )
    save(tmp_path / "maps/a.png", FIRST)
    save(tmp_path / "maps/b.png", inside)
    report = evaluate(tmp_path / "maps", str(truth))
    assert report.summary["MAE"] == 0 and "leave out 1 of 2" in report.notes[0]


def test_a_report_replaces_only_its_own_unchanged_files(tmp_path):
    truth = mask_set(tmp_path / "set", {"a": FIRST})
    arguments = ("evaluate", truth / "masks", truth, "--output", tmp_path / "report")
    command(*arguments)
    command(*arguments)
    write(tmp_path / "report/per_image.csv", "my remarks")
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit, match=r"per_image\.csv: exists"):
        command(*arguments)
    with pytest.raises(SystemExit, match="among the photos or truth"):
        command(*arguments[:-1], truth / "masks")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("output", ["GT", "GT/report"])
def test_no_report_goes_into_a_bare_folder_of_masks(tmp_path, output):
    for folder in ("maps", "GT"):
        save(tmp_path / folder / "a.png", FIRST)
    before = snapshot(tmp_path / "GT")
    with pytest.raises(SystemExit, match="among the photos or truth"):
        command("evaluate", tmp_path / "maps", tmp_path / "GT", "--output", tmp_path / output)
    assert snapshot(tmp_path / "GT") == before


def test_a_score_of_corrected_results_says_so(tmp_path):
    save(tmp_path / "in/a.png", staged((2, 2, 8, 0.9), (30, 2, 8, 0.95)))
    store, fresh = (run_job(tmp_path / name, tmp_path / "in") for name in ("out", "fresh"))
    (entry,), decide = store.entries(), Decisions(store)
    decide.reject(entry.id, store.subjects(entry)[0].id)
    decide.confirm(entry.id)
    command("results", store.folder)
    corrected, own = (
        evaluate(one.folder / "predictions.json", str(store.folder)) for one in (store, fresh)
    )
    assert (corrected.summary["AP"], own.summary["AP"]) == pytest.approx((100, 50))
    assert "not the model's own score" in corrected.notes[0]
    assert own.notes == [
        "Finds under 0.5 are not listed, which lowers AP. Run `predict --threshold 0`."
    ]
