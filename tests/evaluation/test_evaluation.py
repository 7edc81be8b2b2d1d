"""The metrics, and `mask2camouflage evaluate`."""

import csv
import json
import pickle

import numpy as np
import py_sod_metrics as sod
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import (
    command,
    save,
    shared,
)

from mask2camouflage.data.loading import load
from mask2camouflage.evaluation.binary import score_map
from mask2camouflage.evaluation.evaluators import BinaryEvaluator
from mask2camouflage.evaluation.metrics import BINARY
from mask2camouflage.io import rle


def evaluated(capsys, *arguments):
    capsys.readouterr()
    command("evaluate", *arguments, "--json")
    return json.loads(capsys.readouterr().out)


def test_the_matlab_toolboxs_values(capsys):
    scores = evaluated(capsys, shared("data/metrics/predictions"), shared("data/metrics/GT"))
    expected = [0.960, 0.956, 0.023, 0.983, 0.972, 0.985, 0.978, 0.960, 0.982]
    assert {name: round(value, 3) for name, value in scores.items()} == dict(
        zip(BINARY, expected, strict=True)
    )


@pytest.mark.filterwarnings("ignore:This class")
def test_the_evaluator_is_pysodmetrics_in_constant_memory():
    rng, evaluator, sizes = np.random.default_rng(0), BinaryEvaluator(), set()
    metrics = [sod.Smeasure(), sod.WeightedFmeasure(), sod.MAE(), sod.Emeasure(), sod.Fmeasure()]
    for _ in range(8):
        truth = rng.random((20, 30)) > 0.7
        foreground = (0.3 * truth + 0.6 * rng.random((20, 30))).astype(np.float32)
        record = {"height": 20, "width": 30, "annotations": [{"segmentation": rle.encode(truth)}]}
        evaluator.process([record], [{"foreground": torch.from_numpy(foreground)}])
        sizes.add(len(pickle.dumps(evaluator)))
        for metric in metrics:
            metric.step((foreground * 255).astype(np.uint8), truth.astype(np.uint8) * 255)
    r = {key: value for metric in metrics for key, value in metric.get_results().items()}
    curves = [
        value
        for key in ("em", "fm")
        for value in (r[key]["adp"], r[key]["curve"].mean(), r[key]["curve"].max())
    ]
    assert list(evaluator.evaluate()["binary"].values()) == pytest.approx(
        [r["sm"], r["wfm"], r["mae"], *curves]
    )
    assert max(sizes) - min(sizes) < 200


@given(st.sampled_from([(1, 1), (1, 9), (8, 9)]), st.sampled_from([0, 255, None]))
@pytest.mark.parametrize("kind", ["black", "white", "first pixel", "last pixel"])
def test_no_metric_is_nan(kind, shape, level):
    truth = np.full(shape, kind == "white")
    if "pixel" in kind:
        truth.flat[0 if "first" in kind else -1] = True
    prediction = (
        np.random.default_rng(0).integers(256, size=shape)
        if level is None
        else np.full(shape, level)
    )
    assert all(
        0 <= value <= 1.2
        for value in score_map(prediction.astype(np.uint8), truth).summary().values()
    )


def test_maps_with_a_report(tmp_path, capsys):
    truth = np.zeros((40, 60), bool)
    truth[10:30, 20:40] = True
    for name, prediction in {"=SUM(1)": ~truth, "é b": truth}.items():
        save(tmp_path / "GT" / f"{name}.png", truth)
        save(tmp_path / "maps" / f"{name}.png", Image.fromarray(prediction).resize((120, 80)))
    scores = evaluated(capsys, tmp_path / "maps", tmp_path / "GT", "--output", tmp_path / "report")
    assert scores["MAE"] == pytest.approx(0.5)
    with (tmp_path / "report" / "per_image.csv").open(encoding="utf-8-sig") as file:
        assert {row["image"]: float(row["MAE"]) for row in csv.DictReader(file)} == {
            "'=SUM(1).png": 1,
            "é b.png": 0,
        }
    for picture in ("worst.jpg", "precision_recall.png"):
        assert np.asarray(Image.open(tmp_path / "report" / picture)).std() > 10
    (tmp_path / "maps" / "é b.png").unlink()
    with pytest.raises(SystemExit, match="no prediction for 1 of 2 photos: é b"):
        command("evaluate", tmp_path / "maps", tmp_path / "GT")


def test_coco_results(scenes, tmp_path, capsys):
    perfect = [
        annotation | {"score": 0.9, "category_id": 0, "file_name": record["file_name"]}
        for record in load(str(scenes)).records()
        for annotation in record["annotations"]
    ]
    file = tmp_path / "results.json"
    file.write_text(json.dumps(perfect))
    assert evaluated(capsys, file, scenes) == pytest.approx({"AP": 100, "AP50": 100, "AP75": 100})
    assert evaluated(capsys, file, scenes / "instances")["AP"] == pytest.approx(100)
    some = [record for record in perfect if record["image_id"] != 1]
    file.write_text(json.dumps(some))
    with pytest.raises(SystemExit, match="no prediction for 1 of 4 photos: scene_0000"):
        command("evaluate", file, scenes)
    scores = evaluated(capsys, file, scenes, "--allow-empty", "--output", tmp_path)
    assert scores["AP"] == pytest.approx(100 * len(some) / len(perfect), abs=1)
    assert "scene_0000.png,0.0," in (tmp_path / "per_image.csv").read_text()
    file.write_text('[{"image_id": "scene_0000"}]')
    with pytest.raises(SystemExit, match="not COCO results"):
        command("evaluate", file, scenes, "--allow-empty")


def test_predict_then_evaluate_gives_the_trainers_scores(
    overfitted, tiny_weights, scenes, tmp_path, capsys
):
    command(
        "predict",
        scenes / "images",
        "--model",
        tiny_weights,
        "--threshold",
        0,
        "--output",
        tmp_path,
    )
    assert evaluated(capsys, tmp_path, scenes) == pytest.approx(overfitted[1]["binary"], abs=1e-4)
    (saved,) = overfitted[0].glob("inference/*/coco_instances_results.json")
    command("data", "convert", scenes, "--output", truth := tmp_path / "truth.json")
    for file in (tmp_path / "predictions.json", saved):
        assert evaluated(capsys, file, truth)["AP"] == pytest.approx(overfitted[1]["segm"]["AP"])
