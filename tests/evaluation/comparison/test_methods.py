"""`compare` finds results where the field keeps them, and never scores a part as the whole."""

import json
from pathlib import Path

import pytest
from compared import WRONG, WRONG_MAE, finds, maps, printed, rows
from drawn import FIRST, SECOND, coco, mask_set, photo, write
from support import TINY, StandIn, run_job, save, staged, train_net

from mask2camouflage.commands import compare
from mask2camouflage.evaluation.comparison.methods import find_methods
from mask2camouflage.io import rle

CAMO, FISH = {"a": FIRST, "b": FIRST}, {"a": SECOND, "c": SECOND}
TRUTH = ("--truth", "TestDataset/CAMO", "Fish/test")


@pytest.fixture(autouse=True)
def sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mask_set(tmp_path / "TestDataset/CAMO", CAMO, "instances")
    mask_set(tmp_path / "Fish/test", FISH, "instances", seed=5)


@pytest.mark.parametrize(
    ("camo", "fish", "given"),
    [
        ("M/CAMO", "M/Fish", "M"),
        ("M/TE-CAMO", "M/fish/test", "M"),
        ("M/camo_test", "M/M_Fish", "M"),
        ("M/M/results/CAMO", "M/M/results/Fish", "M"),
        ("CAMO_out/M/png", "fish_out/M/png", "M={set}_out/M/png"),
    ],
)
def test_maps_in_a_folder_for_each_set(camo, fish, given, capsys):
    maps(Path(camo), CAMO), maps(Path(fish), FISH)
    maps(Path(camo).with_name("TR-CAMO"), FISH)
    row = rows(capsys, given, *TRUTH)["M"]
    assert (row["CAMO sample MAE"], row["Fish MAE"]) == ("0.000", "0.000")
    assert "Fish AP" not in row


@pytest.mark.parametrize(
    "place",
    ["M/{}.json", "M/{}/results.segm.json", "M/inference/{}_test/coco_instances_results.json"],
)
def test_a_coco_file_for_each_set(place, capsys):
    finds(Path(place.format("camo")), CAMO), finds(Path(place.format("fish")), FISH)
    write(Path(place.format("camo")).with_name("camo_metrics.json"), {"AP": 3})
    write(Path("M/model_final.pth"), "another project's weights")
    row = rows(capsys, "M", *TRUTH)["M"]
    assert (row["CAMO sample AP"], row["Fish AP"]) == ("100.0", "100.0")


def test_methods_with_maps_or_instances_or_both_or_one_set(capsys):
    maps(Path("both/CAMO"), CAMO), finds(Path("both/CAMO.json"), CAMO)
    maps(Path("flat"), {"a": WRONG, "b": WRONG})
    finds(Path("coco/Fish.json"), FISH)
    maps(Path("both/Fish"), FISH)
    table = rows(capsys, "both", "coco", *TRUTH)
    columns = ("CAMO sample AP", "CAMO sample MAE", "Fish AP", "Fish MAE")
    assert [table["both"][key] for key in columns] == ["100.0", "0.000", "", "0.000"]
    assert [table["coco"][key] for key in columns] == ["", "", "100.0", ""]
    assert "coco on CAMO: No results." in printed(capsys, "both", "coco", *TRUTH)
    assert rows(capsys, "flat", *TRUTH[:2])["flat"]["CAMO sample MAE"] == WRONG_MAE


def test_one_sets_results_are_not_taken_for_anothers(capsys):
    for folder in ("M/CAMO", "flat"):
        maps(Path(folder), CAMO | FISH)
    row = rows(capsys, "M/CAMO", *TRUTH)["M"]
    assert "CAMO sample S" in row and "Fish S" not in row
    with pytest.raises(SystemExit, match="names do not tell whether"):
        printed(capsys, "flat", *TRUTH)


def test_a_missing_photo_is_an_error(capsys):
    maps(Path("M/CAMO"), CAMO), maps(Path("M/Fish"), {"a": SECOND})
    with pytest.raises(SystemExit, match=r"Fish: no prediction for 1 of 2 photos: c\.jpg"):
        printed(capsys, "M", *TRUTH)
    maps(Path("N/CAMO"), CAMO), maps(Path("N/Fish"), {"other": SECOND})
    with pytest.raises(SystemExit, match="no prediction for 2 of 2"):
        printed(capsys, "N", *TRUTH)
    (record,) = json.loads(finds(Path("bare.json"), {"a": FIRST}).read_text())["annotations"]
    write(Path("bare.json"), [record | {"file_name": "a.jpg"}])
    with pytest.raises(SystemExit, match="--allow-empty"):
        printed(capsys, "bare.json", *TRUTH[:2])
    assert (
        rows(capsys, "bare.json", *TRUTH[:2], "--allow-empty")["bare"]["CAMO sample AP"] == "50.5"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["two"], "CAMO_new and CAMO_old may each hold the results for CAMO"),
        (["cut"], r"CAMO\.json: cannot be read as JSON"),
        (["none"], "holds no maps or COCO results for CAMO or Fish"),
        (["M", "M"], "2 methods are called M"),
        (["M", "results/SINte"], "SINte: no such file or model"),
        (["M", "gone.json"], r"gone\.json: no such file$"),
        (["M/CAMO/a.png"], "For maps, name their folder"),
        (["R50+gone.pth"], r"nor is there gone\.pth"),
        (["M", "--baseline", "N"], "choose from M"),
        (["M", "--metrics", "AP"], "AP and counts need instances"),
        (["M", "--resamples", "-1"], "0 or more"),
        (["M", "--published"], "--truth NC4K=PATH"),
        (["M", "--truth", "CAMO=Fish/test"], "2 sets are called CAMO"),
        (["dinov2_small", "--truth", "bare=Fish/test/instances"], "holds only masks"),
    ],
)
def test_refusals(arguments, message, capsys):
    for folder in ("M/CAMO", "two/CAMO_old", "two/CAMO_new"):
        maps(Path(folder), CAMO)
    write(Path("cut/CAMO.json"), '[{"image_id": 1')
    write(Path("none/log.txt"), "")
    with pytest.raises(SystemExit, match=message):
        printed(capsys, *arguments, *TRUTH)


def test_rows_are_named_by_what_tells_them_apart(capsys):
    given = ["a/run/CAMO", "b/run/CAMO", "lr=0.1", "k=3=a/run", "c/inference/camo.json"]
    for folder in given[:3]:
        maps(Path(folder), CAMO)
    finds(Path(given[-1]), CAMO)
    assert list(rows(capsys, *given, *TRUTH[:2])) == ["a/run", "b/run", "lr=0.1", "k=3", "c"]


@pytest.fixture
def moths():
    """A stand-in finds the first two moths, one of them faintly, and a moth in one empty photo."""
    for name, score in {"a": 0.9, "b": 0.02}.items():
        picture = staged((5, 5, 10, score))
        save(Path(f"moths/images/{name}.png"), picture)
        save(Path(f"moths/instances/{name}.png"), picture[..., 0] == 255)
    save(Path("plants/a.png"), staged((9, 9, 10, 0.8), seed=1))
    save(Path("plants/b.png"), staged(seed=2))
    return "--truth", "moths", "plants"


def test_a_model_runs_once(moths, monkeypatch, capsys):
    model = StandIn()
    monkeypatch.setattr(compare, "predictor_from", lambda args, threshold: model)
    first = rows(capsys, "dinov2_small", *moths)
    expected = {"moths AP": "100.0", "moths MAE": "0.000", "plants false_alarms": "50.0"}
    assert expected.items() <= first["dinov2_small"].items() and len(model.seen) == 4
    assert rows(capsys, "dinov2_small", *moths) == first and len(model.seen) == 4
    (kept,) = Path("output/compare").iterdir()
    assert rows(capsys, f"dinov2_small={kept}", *moths) == first
    model = StandIn(bias=-0.4)
    assert rows(capsys, "dinov2_small", *moths)["dinov2_small"]["plants false_alarms"] == "0.0"


def test_a_photo_that_the_model_cannot_read_is_an_error(moths, monkeypatch, capsys):
    monkeypatch.setattr(compare, "predictor_from", lambda args, threshold: StandIn())
    cut = Path("moths/images/a.png")
    cut.write_bytes(cut.read_bytes()[:900])
    with pytest.raises(SystemExit, match="1 of 2 files could not be read"):
        printed(capsys, "dinov2_small", *moths)


def test_a_result_folders_threshold_never_passes_for_a_worse_model(moths, capsys):
    for name, threshold in {"whole": 0, "usual": 0.5, "strict": 0.85}.items():
        run_job(Path(name), Path("moths/images"), Path("plants"), threshold=threshold)
    table = rows(capsys, "whole", "usual", "strict", *moths)
    columns = ("moths AP", "moths MAE", "plants false_alarms")
    assert [[row[column] for column in columns] for row in table.values()] == [
        ["100.0", "0.000", "50.0"],
        ["", "0.000", "50.0"],
        ["", "0.000", ""],
    ]
    text = printed(capsys, "usual", "strict", *moths)
    assert "usual on moths: Finds under 0.5 are not listed, so it gets no AP, AP50" in text
    assert "strict on plants: Finds under 0.85 are not listed, so it gets no false alarms" in text
    with pytest.raises(SystemExit, match="predict --threshold 0"):
        printed(capsys, "usual", *moths, "--metrics", "AP")


def test_a_run_folder_gives_the_trainers_scores(overfitted, scenes, capsys):
    run, scores = overfitted
    weights = ("MODEL.WEIGHTS", run / "model_final.safetensors", "OUTPUT_DIR", "scored")
    train_net("--config-file", TINY, "--eval-only", "--test-data", scenes, *weights)
    given = (f"run={run}", f"named={TINY}+{run / 'model_final.pth'}", "scored")
    table = rows(capsys, *given, "--truth", scenes)
    assert {row["scenes AP"] for row in table.values()} == {f"{scores['segm']['AP']:.1f}"}
    assert float(table["run"]["scenes S"]) == pytest.approx(scores["binary"]["S"], abs=1e-3)


def bare_list(file, *ids):
    found = {"category_id": 1, "score": 0.9, "segmentation": rle.encode(FIRST)}
    return write(Path(file), [found | {"image_id": key} for key in ids])


def test_an_image_id_may_be_a_name_with_its_suffix(capsys):
    bare_list("M.json", "a.JPG", "b")
    assert rows(capsys, "M.json", *TRUTH[:2], "--allow-empty")["M"]["CAMO sample AP"] == "100.0"


def test_one_list_of_ids_is_not_scored_on_two_sets(capsys):
    for site, name in {"north": "x.jpg", "south": "y.jpg"}.items():
        photo(Path(site, name)), write(Path(site, "labels.json"), coco([name], [{}]))
    bare_list("M.json", 1)
    with pytest.raises(SystemExit, match="ids do not tell whether"):
        printed(capsys, "M.json", "--truth", "north", "south")
    row = rows(capsys, "M.json", "--truth", "north", "again=north/labels.json")["M"]
    assert row["north AP"] == row["again AP"] == "100.0"


def test_results_that_no_column_needs_are_not_read(capsys):
    maps(Path("M/CAMO"), {"a": FIRST}), finds(Path("M/CAMO.json"), CAMO)
    maps(Path("N/CAMO"), CAMO), bare_list("N/CAMO.json", 7, 8)
    assert rows(capsys, "M", *TRUTH[:2], "--metrics", "AP")["M"]["CAMO sample AP"] == "100.0"
    assert rows(capsys, "N", *TRUTH[:2], "--metrics", "S")["N"]["CAMO sample S"] == "1.000"


def test_maps_in_a_further_folder_are_pointed_out(capsys):
    maps(Path("M/CAMO/mask"), CAMO), maps(Path("M/CAMO/edge"), CAMO)
    with pytest.raises(SystemExit, match="It has edge/a and mask/a"):
        printed(capsys, "M", *TRUTH)


def test_a_file_of_metrics_may_have_the_sets_name(capsys):
    maps(Path("M/CAMO"), CAMO), write(Path("M/CAMO.json"), {"Smeasure": 0.9})
    assert rows(capsys, "M", *TRUTH)["M"]["CAMO sample S"] == "1.000"


def test_two_checkpoints_of_a_run_get_a_name_each():
    given = [str(write(Path(f"run/model_{kind}.pth"), "")) for kind in ("best", "final")]
    assert [m.name for m in find_methods(given, [])] == ["run/model_best", "run/model_final"]
