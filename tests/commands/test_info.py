"""`mask2camouflage info`."""

import re

import onnx
import pytest
from hub import local_hub
from PIL import Image
from support import TINY, WIDE, command, save, snapshot
from torch import nn

from mask2camouflage.config import describe
from mask2camouflage.inspection import timing
from mask2camouflage.inspection.subject import Subject
from mask2camouflage.io.weights import describe_format, read_weights, write_weights
from mask2camouflage.modeling.registries import HEADS


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(timing, "ENOUGH_SECONDS", 0)


@pytest.fixture
def info(capsys):
    def run(*arguments):
        command("info", *arguments)
        return capsys.readouterr().out

    return run


@pytest.fixture
def photo(tmp_path):
    save(tmp_path / "moth é.png", WIDE)
    return tmp_path / "moth é.png"


def table(text):
    rows = re.findall(r"^(\S.*?) +([\d.]+) +([\d.]+)$", text, re.MULTILINE)
    return {name: (float(size), float(work)) for name, size, work in rows}


def test_a_run_and_a_photo(info, overfitted, photo, tmp_path):
    text = info(overfitted[0], "--photo", photo, "-o", tmp_path / "out")
    for said in ("model_final.safetensors", "camouflaged", "longest side 96", "96 x 64"):
        assert said in text
    assert re.search(r"time +\d+ ms for moth é.png \(.*float32; median of 3", text)
    assert list(table(text)) == ["trunk", "FAM", "pixel decoder", "query decoder", "total"]
    for kind in ("features", "attention"):
        assert Image.open(tmp_path / "out" / f"moth é_{kind}.png").width > 1500
    (tmp_path / "out" / "moth é_features.png").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit, match="changed since"):
        info(overfitted[0], "--photo", photo, "-o", tmp_path / "out")
    assert snapshot(tmp_path) == before


def test_sizes_need_no_download(info, tmp_path, monkeypatch):
    with local_hub(monkeypatch, tmp_path) as hub:
        text = info(TINY, "--opts", "MODEL.TRUNK.PRETRAINED", True)
        assert "weights  none" in text and "with random weights" in text
        text = info("--no-time", "--opts", "INPUT.SQUARE_SIZE", 56)
        assert "CC BY-NC 4.0" in text and "56 x 56" in text
    assert not hub.requests


def test_stanet_has_only_its_views_drawn(info, photo, tmp_path):
    options = ["MODEL.TRUNK.NAME", "test_resnet", "MODEL.VIEWS.WIDTH", 8, "INPUT.SQUARE_SIZE", 64]
    subject = Subject.named("stanet/R18_reduced", None, options)
    file = tmp_path / "a.safetensors"
    write_weights(file, subject.untrained().state_dict(), describe(subject.cfg), "a\n\x1b[2Jb")
    text = info(file, "--photo", photo, "-o", tmp_path / "out", "--format", "pdf", "--no-time")
    assert {"transitions", "SFA", "TFA", "CFIU"} < set(table(text)) and "\x1b" not in text
    (figure,) = (tmp_path / "out").glob("*.pdf")
    assert figure.name == "moth é_features.pdf" and b"/Type3" not in figure.read_bytes()


def test_a_users_own_head(info, monkeypatch):
    class Wide(nn.Conv2d):
        def forward(self, features, images):
            return {"foreground_logits": super().forward(images)[:, :1]}

    monkeypatch.setitem(HEADS._builders, "Wide", lambda *_: Wide(3, 1000, 3, padding=1))
    parts = table(info(TINY, "--no-time", "--opts", "MODEL.SEM_SEG_HEAD.NAME", "Wide"))
    assert parts["head"] == (0.03, round(96 * 96 * 27_000 / 1e9, 2))


def test_an_onnx_file(info, tiny_weights, photo, tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        mean (float[b, 3, h, w] images) => (float[b, 1, h, w] foreground_logits)
        { foreground_logits = ReduceMean<axes = [1]>(images) }"""
    )
    fields = describe_format(read_weights(tiny_weights).config, "ours")
    onnx.helper.set_model_props(model, fields | {"size_divisibility": "32"})
    onnx.save(model, file := tmp_path / "a.onnx")
    text = info(tmp_path)
    assert "terms    ours" in text and "ONNX Runtime" in text and "exported from" in text
    assert table(text) == table(info(tiny_weights, "--no-time"))
    with pytest.raises(SystemExit, match="shows only its outputs"):
        info(file, "--photo", photo, "-o", tmp_path / "out")


def test_what_cannot_be_drawn(info, tiny_weights, photo, tmp_path):
    for arguments, message in [
        ((TINY, "--photo", photo), "comes without weights"),
        ((tiny_weights, "--layer", 1), "give --photo"),
        ((tiny_weights, "--photo", photo, "--layer", 3), "has 2 layers"),
        ((tiny_weights, "--photo", tmp_path / "none.jpg"), "none.jpg"),
    ]:
        with pytest.raises(SystemExit, match=message):
            info(*arguments, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
