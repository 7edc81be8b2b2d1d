"""Reading weight files."""

import os
import pickle

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import PHOTO, TINY, assert_same, train_net

from mask2camouflage import InputError, Predictor
from mask2camouflage.io.weights import read_weights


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


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickled_arrays_are_read(protocol, tmp_path):
    content = {"model": {"a": np.arange(3.0)}, "score": np.float32(2)}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content, protocol))
    weights = read_weights(tmp_path / "a.pkl")
    assert (weights.tensors["a"].tolist(), weights.extras["score"]) == ([0, 1, 2], 2)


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
