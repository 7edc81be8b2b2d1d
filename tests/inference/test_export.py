"""ONNX and safetensors exports."""

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file
from support import (
    PHOTO,
    TINY,
    command,
    randomise,
)

from mask2camouflage import InputError, Predictor, model_zoo
from mask2camouflage.config import describe, prediction_config, read_config
from mask2camouflage.config.zoo import weights_file
from mask2camouflage.data.synthetic import SAMPLE_SEED, make_scene
from mask2camouflage.inference import export
from mask2camouflage.io.weights import write_weights
from mask2camouflage.modeling.build import build_network


def assert_agree(first, second, photos):
    for photo in photos:
        a, b = (Predictor(model, threshold=0.1, device="cpu")(photo) for model in (first, second))
        np.testing.assert_allclose(a.scores, b.scores, atol=5e-3)
        np.testing.assert_allclose(a.foreground, b.foreground, atol=2e-2)
        assert (a.masks != b.masks).sum() <= 1e-3 * a.masks.size


def assert_standard(path, free_axes):
    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""} and not model.functions
    axes = model.graph.input[0].type.tensor_type.shape.dim
    assert [index for index, axis in enumerate(axes) if axis.dim_param] == free_axes
    assert b"site-packages" not in path.read_bytes()


def test_mask2camouflage_with_a_free_size(tiny_weights, tmp_path):
    command("export", tiny_weights, "--output", tmp_path / "model.onnx")
    assert_standard(tmp_path / "model.onnx", [0, 2, 3])
    assert_agree(tiny_weights, tmp_path / "model.onnx", [PHOTO, PHOTO[:40], PHOTO[:, :9]])
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["model.onnx"]


@pytest.fixture(scope="module")
def stanet(tmp_path_factory):
    options = ["MODEL.TRUNK.NAME", "test_resnet", "MODEL.VIEWS.WIDTH", 8, "INPUT.SQUARE_SIZE", 64]
    options += ["MODEL.TRUNK.PRETRAINED", False]
    cfg = prediction_config(read_config(model_zoo.get_config_file("stanet/R18_reduced")), options)
    path = tmp_path_factory.mktemp("stanet") / "stanet.safetensors"
    write_weights(path, randomise(build_network(cfg), 0.5).state_dict(), describe(cfg), "")
    return path


def test_stanet(stanet, tmp_path):
    command("export", stanet, "--output", tmp_path / "model.onnx")
    assert_standard(tmp_path / "model.onnx", [0])
    assert_agree(stanet, tmp_path / "model.onnx", [PHOTO[:40]])


def test_the_default_model_in_int8(tmp_path):
    command("export", "dinov2_small", "--output", tmp_path / "model.onnx", "--int8")
    assert_standard(tmp_path / "model.onnx", [0])
    assert (tmp_path / "model.onnx").stat().st_size < 45e6
    photo = make_scene(SAMPLE_SEED)[0]
    a, b = (Predictor(model)(photo).foreground > 0.5 for model in (None, tmp_path / "model.onnx"))
    assert (a & b).sum() / (a | b).sum() > 0.9


def test_a_file_that_differs_from_pytorch_is_not_written(tiny_weights, tmp_path, monkeypatch):
    class Mean(torch.nn.Module):
        """Traces in a moment, where a real network takes most of a minute."""

        size_divisibility = 32

        def forward(self, images):
            return {"foreground_logits": images.mean(1, keepdim=True)}

    monkeypatch.setattr(export, "load_network", lambda *_: Mean())
    run = export.OnnxNetwork.__call__
    monkeypatch.setattr(
        export.OnnxNetwork, "__call__", lambda *a: {k: x * 1.02 for k, x in run(*a).items()}
    )
    with pytest.raises(SystemExit, match="not written"):
        command("export", tiny_weights, "--output", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_bare_checkpoint_becomes_a_file_that_needs_no_config(tiny_weights, tmp_path):
    torch.save({"model": load_file(tiny_weights)}, tmp_path / "bare.pth")
    command(
        "export",
        TINY,
        "--weights",
        tmp_path / "bare.pth",
        "--output",
        tmp_path / "a.safetensors",
        "--half",
    )
    assert_agree(tiny_weights, tmp_path / "a.safetensors", [PHOTO])
    with pytest.raises(SystemExit, match="the model itself"):
        command("export", tiny_weights, "--output", tiny_weights)


@pytest.mark.parametrize("name", ["a.onnx", "a.safetensors"])
def test_someone_elses_file_is_kept(name, tiny_weights, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SystemExit, match=f"{name}: exists"):
        command("export", tiny_weights, "--output", tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


def test_our_own_export_is_replaced_until_it_is_changed(tiny_weights, tmp_path):
    output = tmp_path / "new" / "a.safetensors"
    command("export", tiny_weights, "--output", output)
    size = output.stat().st_size
    command("export", tiny_weights, "--output", output, "--half")
    assert output.stat().st_size < size
    output.write_bytes(output.read_bytes() + b" ")
    with pytest.raises(SystemExit, match="changed since"):
        command("export", tiny_weights, "--output", output)


def test_fixed_adapters_are_exported_small_and_whole(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "_BASE_: mask2camouflage://dinov2_small\nMODEL: {TRUNK: {TUNED_BLOCKS: 0}}"
    )
    command("export", tmp_path / "a.yaml", "--output", tmp_path / "a.safetensors")
    shipped = load_file(weights_file("mask2camouflage://dinov2_small"))
    exported = load_file(tmp_path / "a.safetensors")
    assert set(exported) == set(shipped)
    assert all(exported[key].equal(x.to(exported[key].dtype)) for key, x in shipped.items())


def test_a_file_that_is_no_onnx_model(tmp_path):
    (tmp_path / "a.onnx").write_text("text")
    with pytest.raises(InputError, match=r"a\.onnx: cannot be read"):
        Predictor(tmp_path / "a.onnx")
