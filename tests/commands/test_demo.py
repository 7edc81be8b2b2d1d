"""demo/demo.py."""

import runpy
from unittest import mock

import cv2
import numpy as np
import pytest
from PIL import Image
from support import PHOTO, ROOT, TINY, save

from mask2camouflage.io.video import Video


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
