"""Predictor, the predict command and the demo."""

import io
import json
import os
import pickle
import runpy
import shutil
import struct
import zlib
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import ROOT, TINY, command, run_python, train_net
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from safetensors.torch import load_file, save_file
from test_data import save, snapshot, turned

from mask2camouflage import InputError, Predictor
from mask2camouflage.config import prediction_config, read_config
from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.inference.pipeline import Pipeline, Prepared
from mask2camouflage.inference.postprocess import Postprocessor
from mask2camouflage.io import rle
from mask2camouflage.io.photos import read_header, read_photo
from mask2camouflage.io.video import Video, video_writer
from mask2camouflage.survey import job

PHOTO, LABELS = make_scene(0, 64, 64)  # The first of the scenes that the tiny model has learned.
WIDE = PHOTO[:40]


@pytest.fixture(scope="module")
def predictor(tiny_weights):
    return Predictor(tiny_weights)


def assert_same(first, second):
    assert np.array_equal(first.masks, second.masks) and np.array_equal(first.boxes, second.boxes)
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-4)
    np.testing.assert_allclose(first.foreground, second.foreground, atol=1e-3)


def test_thresholds_change_the_count(tiny_weights, predictor):
    counts = [len(Predictor(tiny_weights, threshold=threshold)(PHOTO)) for threshold in (0, 0.5, 1)]
    assert counts[0] > counts[1] == len(predictor(PHOTO)) == 2 and counts[2] == 0
    many = Predictor(tiny_weights, threshold=0, options=["TEST.DETECTIONS_PER_IMAGE", 100])
    assert len(many(PHOTO)) == counts[0]
    with pytest.raises(InputError, match="between 0 and 1"):
        Predictor(tiny_weights, threshold=50)


def test_a_result(predictor):
    result = predictor(PHOTO)
    assert result.masks.dtype == bool and result.masks.shape == (2, 64, 64)
    assert result.scores[0] >= result.scores[1] and result.classes.tolist() == [0, 0]
    assert ((result.foreground > 0.5) == (LABELS > 0)).mean() > 0.97
    for mask, box, record in zip(result.masks, result.boxes, result.to_coco(7), strict=True):
        rows, columns = np.nonzero(mask)
        assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert np.array_equal(rle.decode(record["segmentation"]), mask) and record["image_id"] == 7
    assert np.array_equal(result.to_instances().pred_masks, result.masks)
    assert np.array_equal(Image.open(io.BytesIO(result._repr_png_())), result.draw())
    assert (np.asarray(result.draw()) != PHOTO).any(2)[LABELS > 0].mean() > 0.9


GREY = np.asarray(Image.fromarray(WIDE).convert("L"))
SEE_THROUGH = np.dstack([WIDE, np.where(LABELS[:40] > 0, 0, 255).astype(np.uint8)])
PALETTE = Image.fromarray(WIDE).quantize()


@pytest.mark.parametrize(
    ("name", "stored", "options", "shown"),
    [
        ("grey.png", GREY, {}, np.dstack([GREY] * 3)),
        ("deep.png", GREY.astype(np.uint16) * 257, {}, np.dstack([GREY] * 3)),
        ("deep.tif", GREY.astype(np.uint16) * 257, {}, np.dstack([GREY] * 3)),
        ("palette.png", PALETTE, {}, np.asarray(PALETTE.convert("RGB"))),
        ("alpha.png", SEE_THROUGH, {}, np.where(LABELS[:40, :, None] > 0, 255, WIDE)),
        ("print.jpg", Image.fromarray(WIDE).convert("CMYK"), {"quality": 100}, WIDE),
        (
            "inks.jpg",
            Image.fromarray(WIDE).convert("CMYK"),
            {"quality": 100, "icc_profile": b"?"},
            WIDE,
        ),
        ("web.webp", WIDE, {"lossless": True}, WIDE),
        ("CAMERA.JPG", WIDE, {"quality": 100, "subsampling": 0}, WIDE),
        ("turned.jpg", np.rot90(WIDE), {"quality": 100, "subsampling": 0, **turned(6)}, WIDE),
        ("turned.png", np.rot90(WIDE), turned(6), WIDE),
        ("turned.tiff", np.rot90(WIDE), turned(6), WIDE),
        ("dot.png", WIDE[:1, :1], {}, WIDE[:1, :1]),
        ("strip.png", np.zeros((30, 4000, 3), np.uint8), {}, np.zeros((30, 4000, 3))),
    ],
)
def test_photos_are_read_as_a_viewer_shows_them(name, stored, options, shown, predictor, tmp_path):
    save(tmp_path / name, stored, **options)
    result = predictor(tmp_path / name)
    assert np.abs(np.asarray(result.photo, int) - shown).max() <= 4
    assert (
        result.foreground.shape
        == result.masks.shape[1:]
        == read_header(tmp_path / name)[:2]
        == shown.shape[:2]
    )
    assert_same(result, predictor(Image.open(tmp_path / name)))
    assert result.draw().size == result.photo.size


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_photo_past_the_limit_is_refused_before_decoding(side, tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(InputError, match=r"huge\.png: larger than the limit of 160 megapixels"):
        read_photo(tmp_path / "huge.png")


@pytest.mark.parametrize(
    "bad",
    [PHOTO.transpose(2, 0, 1), PHOTO.astype(float), PHOTO[:0], b"bytes", None, [3], "gone.jpg"],
)
def test_what_is_no_photo_is_refused(bad, predictor):
    with pytest.raises(InputError):
        predictor(bad)


def test_a_list_gives_the_results_of_one_by_one(tiny_weights):
    predictor = Predictor(tiny_weights, threshold=0.01)
    photos = [PHOTO, WIDE, PHOTO[:, ::-1], PHOTO[:, :20], PHOTO[:60]]
    singly = [predictor(photo) for photo in photos]
    predictor.batch_size = 4  # As on a GPU.
    for together, alone in zip(predictor(photos), singly, strict=True):
        assert_same(together, alone)
    assert predictor([]) == []


@given(st.integers(1, 1500), st.integers(1, 1500))
def test_masks_are_the_two_resizes_of_the_logits_at_any_size(height, width):
    logits = torch.randn(3, 8, 8) * 4
    outputs = {"class_logits": torch.tensor([[9.0, 0], [1, 0], [-1, 0]]), "mask_logits": logits}
    found = Postprocessor(10, False, False)(outputs, (32, 32), (30, 21), (height, width), 0)
    cropped = F.interpolate(logits[None], (32, 32), mode="bilinear")[..., :30, :21]
    expected = F.interpolate(cropped, (height, width), mode="bilinear")[0] > 0
    expected = expected[expected.flatten(1).any(1)]
    assert (
        found.masks.shape == expected.shape
        and (found.masks != expected).sum() <= 1e-4 * expected.numel()
    )


def test_a_24_megapixel_photo_makes_no_float_mask_at_full_size():
    outputs = {"class_logits": torch.zeros(3, 2), "mask_logits": torch.randn(3, 8, 8)}
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        found = Postprocessor(10, False, False)(outputs, (32, 32), (32, 32), (4000, 6000), 0)
    large = sorted(
        e.self_cpu_memory_usage for e in profile.events() if e.self_cpu_memory_usage > 20e6
    )
    assert large == [found.masks.numel(), 4 * found.foreground.numel()]


def test_the_second_look_sharpens_a_small_object_in_its_place():
    def find_white(images):
        """A network that sees at a quarter of the resolution."""
        logits = 20 * F.avg_pool2d(images[:, :1], 4)
        return {
            "class_logits": torch.tensor([[[3.0, 0]]]).expand(len(images), 1, 2),
            "mask_logits": logits,
        }

    truth = np.zeros((300, 500), bool)
    truth[243:290, 61:112] = True
    photo, errors = Image.fromarray(truth).convert("RGB"), []
    for share in (0, 0.4):
        options = ["INPUT.SQUARE_SIZE", 64, "TEST.SECOND_LOOK", share]
        pipeline = Pipeline(prediction_config(read_config(TINY), options), 32)
        (found,) = pipeline.detect(
            find_white, [Prepared(photo, pipeline.resize(photo))], [truth.shape], 0.3
        )
        errors.append((found.masks[0].numpy() != truth).sum())
    assert errors[1] < errors[0] / 2 and found.boxes[0].tolist() == pytest.approx(
        [61, 243, 112, 290], abs=3
    )
    assert ((found.foreground > 0.5).numpy() != truth).sum() < errors[0]


def test_distant_animals_in_one_query_come_back_as_two():
    logits = torch.full((1, 32, 32), -9.0)
    logits[0, :8, :8] = logits[0, 24:, 26:] = 9
    outputs = {"class_logits": torch.tensor([[3.0, 0]]), "mask_logits": logits}
    found = Postprocessor(10, False, True, True)(outputs, (32, 32), (32, 32), (32, 32), 0.3)
    assert sorted(found.boxes.tolist()) == [[0, 0, 8, 8], [26, 24, 32, 32]]


def test_one_object_is_not_shown_twice():
    logits = torch.full((3, 8, 8), -9.0)
    logits[0, :4, :4] = logits[1, :4, :3] = logits[2, 5:, 5:] = 9
    outputs = {
        "class_logits": torch.tensor([[3.0, 2.9, 0], [2, -5, 0], [-5, 1, 0]]),
        "mask_logits": logits,
    }
    found = Postprocessor(10, False, False)(outputs, (8, 8), (8, 8), (8, 8), 0.3)
    assert sorted(found.boxes.tolist()) == [[0, 0, 3, 4], [5, 5, 8, 8]]


def test_weights_that_are_not_this_networks_are_an_error(tiny_weights, predictor, tmp_path):
    tensors, file = load_file(tiny_weights), tmp_path / "weights.pth"
    wrong = {
        "leaves unset": [{}, {key: x for key, x in tensors.items() if "trunk" in key}],
        "has no place for": [tensors | {"roi_heads.weight": torch.ones(1)}],
        "other shapes": [tensors | {"head.query_decoder.norm.bias": torch.ones(1)}],
        "NaN": [{key: x * torch.nan for key, x in tensors.items()}],
    }
    for message, states in wrong.items():
        for state in states:
            torch.save({"model": state}, file)
            with pytest.raises(InputError, match=f"weights.pth.*{message}"):
                Predictor(TINY, file)
    for content in (b"", tiny_weights.read_bytes()[:999]):
        for suffix in (".pth", ".pkl", ".safetensors"):
            file.with_suffix(suffix).write_bytes(content)
            with pytest.raises(InputError, match="cannot be read as weights"):
                Predictor(TINY, file.with_suffix(suffix))
    with pytest.raises(InputError, match="without trained weights"):
        Predictor("mask2camouflage/R50")
    torch.save({f"module.{key}": x for key, x in tensors.items()}, file)
    assert_same(Predictor(TINY, file)(PHOTO), predictor(PHOTO))
    with pytest.raises(InputError, match="does not describe its network"):
        Predictor(file)
    save_file(tensors, tmp_path / "later.safetensors", {"format_version": "2"})
    with pytest.raises(InputError, match="Upgrade"):
        Predictor(tmp_path / "later.safetensors")


def test_no_file_runs_code(tmp_path):
    marker = tmp_path / "ran"

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    torch.save({"model": MakesAFolder()}, tmp_path / "a.pth")
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"model": MakesAFolder()}))
    (tmp_path / "a.yaml").write_text(f"MODEL: !!python/object/apply:os.mkdir ['{marker}']")
    for model, weights in (
        (TINY, tmp_path / "a.pth"),
        (TINY, tmp_path / "a.pkl"),
        (tmp_path / "a.yaml", None),
    ):
        with pytest.raises(InputError, match="cannot be read"):
            Predictor(model, weights)
        with pytest.raises(InputError, match="cannot be read"):
            train_net(
                "--config-file",
                model,
                "--eval-only",
                "MODEL.WEIGHTS",
                weights,
                "OUTPUT_DIR",
                tmp_path,
            )
    assert not marker.exists()


def test_a_messy_folder(tiny_weights, predictor, tmp_path, capsys):
    for name in ("a.jpg", "a.png", "cut.jpg", "deeper/a.png"):
        save(tmp_path / name, PHOTO)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:900])
    (tmp_path / ".DS_Store").write_bytes(b"x")
    before = snapshot(tmp_path)
    for _ in range(2):  # Its own output is not input the second time.
        with pytest.raises(SystemExit, match="1 of 4 files"):
            command("predict", tmp_path, "--model", tiny_weights, "--output", tmp_path)
        assert "cut.jpg: cannot be read" in capsys.readouterr().err
    assert snapshot(tmp_path).items() >= before.items()
    assert sorted(path.name for path in (tmp_path / "overlays").rglob("*.jpg")) == [
        "a.jpg",
        "a_jpg.jpg",
        "a_png.jpg",
    ]
    coco, expected = COCO(tmp_path / "predictions.json"), predictor(PHOTO)
    assert [image["file_name"] for image in coco.imgs.values()] == [
        "a.jpg",
        "a.png",
        "deeper/a.png",
    ]
    assert np.array_equal(
        [rle.decode(row["segmentation"]) for row in coco.imgToAnns[2]], expected.masks
    )
    assert np.array_equal(
        np.asarray(Image.open(tmp_path / "masks" / "a_png.png")) == 1, expected.masks[0]
    )


def test_files_already_in_the_output_folder_are_kept(tiny_weights, tmp_path):
    for name in ("day1/a.png", "day2/a.png", "out/masks/a.png"):
        save(tmp_path / name, PHOTO)
    for day in ("day1", "day2"):
        command(
            "predict",
            tmp_path / day,
            "--model",
            tiny_weights,
            "--output",
            tmp_path / "out",
            "--polygons",
        )
    assert np.array_equal(Image.open(tmp_path / "out/masks/a.png"), PHOTO)
    assert len(list((tmp_path / "out/masks").iterdir())) == 3
    coco = json.loads((tmp_path / "out/predictions.json").read_text())
    assert [image["file_name"] for image in coco["images"]] == ["day1/a.png", "day2/a.png"]
    outline = rle.from_segmentation(coco["annotations"][0]["segmentation"], 64, 64)
    assert rle.geometry(outline)["area"] == pytest.approx(coco["annotations"][0]["area"], rel=0.3)


def test_an_interrupted_job_continues(tiny_weights, scenes, tmp_path, monkeypatch):
    shutil.copytree(scenes / "images", tmp_path / "in")
    calls, predict = [], Predictor.predict

    def counted(self, batch):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return predict(self, batch)

    monkeypatch.setattr(Predictor, "predict", counted)
    line = (
        "predict",
        tmp_path / "in",
        "--model",
        tiny_weights,
        "--device",
        "cpu",
        "--output",
        tmp_path / "out",
    )
    with pytest.raises(SystemExit):
        command(*line)
    command(*line)
    assert len(calls) == 5 and len(COCO(tmp_path / "out/predictions.json").imgs) == 4
    save(tmp_path / "in/scene_0001.png", WIDE)
    command(*line)
    assert len(calls) == 6
    command(*line, "--threshold", 1)
    assert len(calls) == 10 and not COCO(tmp_path / "out/predictions.json").anns


def test_reading_stays_only_a_little_ahead(predictor):
    drawn = []
    endless = ((drawn.append(n), predictor.prepare(PHOTO)) for n in range(1000))
    results = job.predictions(predictor, endless)
    next(results)
    results.close()
    assert len(drawn) <= 2 * predictor.batch_size


@pytest.fixture
def clip(tmp_path):
    with video_writer(tmp_path / "in" / "clip é.mp4", 10) as append:
        for _ in range(5):
            append(Image.fromarray(PHOTO).resize((256, 256)))
    return tmp_path / "in" / "clip é.mp4"


def test_video(tiny_weights, clip, tmp_path, capsys):
    (clip.parent / "broken.mp4").write_bytes(clip.read_bytes()[:300])
    with pytest.raises(SystemExit, match="1 of 2 files"):
        command("predict", clip.parent, "--model", tiny_weights, "--output", tmp_path / "out")
    assert "broken.mp4: cannot be opened" in capsys.readouterr().err
    drawn = Video(tmp_path / "out/overlays/clip é.mp4")
    assert drawn.rate == 10 and [frame.shape for frame in drawn] == [(256, 256, 3)] * 5
    coco = COCO(tmp_path / "out/predictions.json")
    assert [image["frame"] for image in coco.imgs.values()] == list(range(5)) and coco.anns
    assert len(list((tmp_path / "out/masks/clip é").iterdir())) == 5


def demo(*arguments):
    with mock.patch("sys.argv", ["demo.py", *map(str, arguments)]):
        runpy.run_path(str(ROOT / "demo" / "demo.py"), run_name="__main__")


def test_the_demo_draws_what_python_draws(tiny_weights, predictor, clip, tmp_path):
    save(tmp_path / "a [1].png", PHOTO)
    model = ("--config-file", TINY, "--opts", "MODEL.WEIGHTS", tiny_weights, "MODEL.DEVICE", "cpu")
    demo("--input", tmp_path / "a [1].png", "--output", tmp_path / "drawn.png", *model)
    assert np.array_equal(Image.open(tmp_path / "drawn.png"), predictor(PHOTO).draw())
    demo(
        "--input",
        tmp_path / "a*.png",
        "--output",
        tmp_path / "none.png",
        "--confidence-threshold",
        1,
        *model,
    )
    assert np.array_equal(Image.open(tmp_path / "none.png"), PHOTO)
    demo("--video-input", clip, "--output", tmp_path / "drawn.mp4", *model)
    assert len(list(Video(tmp_path / "drawn.mp4"))) == 5
    with pytest.raises(SystemExit, match="is the input"):
        demo("--input", tmp_path / "drawn.png", "--output", tmp_path / "drawn.png", *model)


def test_the_webcam_path_with_a_file_as_the_camera(tiny_weights, clip, tmp_path, monkeypatch):
    open_file = cv2.VideoCapture
    monkeypatch.setattr(
        cv2, "VideoCapture", lambda source: open_file(str(clip) if source == 0 else source)
    )
    monkeypatch.setattr("signal.signal", lambda *_: None)
    demo("--webcam", "--config-file", tiny_weights, "--output", tmp_path / "camera.mp4")
    assert len(list(Video(tmp_path / "camera.mp4"))) == 5


def test_help_loads_nothing_heavy():
    done = run_python("-X", "importtime", "-m", "mask2camouflage", "predict", "--help")
    assert (
        "--threshold" in done.stdout and "numpy" not in done.stderr and "torch" not in done.stderr
    )
