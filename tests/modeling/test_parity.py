"""Our network and converter against recorded outputs of the authors' network."""

import csv
import zlib

import numpy as np
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.modeling import build_model
from support import (
    shared,
)

from mask2camouflage import Predictor, model_zoo
from mask2camouflage.modeling.fast.forms import fast_form, plain_form


@pytest.fixture(scope="module")
def authors_checkpoint(tmp_path_factory):
    tensors = {}
    with (shared("parity") / "tensors.csv").open() as table:
        for row in csv.DictReader(table):
            shape = [int(side) for side in row["shape"].split("x")]
            noise = np.random.RandomState(zlib.crc32(row["name"].encode())).standard_normal(shape)
            tensors[row["name"]] = torch.from_numpy(
                noise * float(row["std"]) + float(row["mean"])
            ).float()
    path = tmp_path_factory.mktemp("authors") / "model_final.pth"
    torch.save({"model": tensors, "iteration": 99999}, path)
    return path


@pytest.fixture(scope="module", params=["fast", "fixed", "plain", "detectron2 trunk"])
def model(request, authors_checkpoint):
    cfg = model_zoo.get_config("mask2camouflage/R50.yaml")
    cfg.MODEL.WEIGHTS, cfg.MODEL.DEVICE = str(authors_checkpoint), "cpu"
    if request.param == "detectron2 trunk":
        cfg.MODEL.TRUNK.NAME = "build_resnet_backbone"
        cfg.MODEL.RESNETS.STRIDE_IN_1X1 = False
        cfg.MODEL.RESNETS.OUT_FEATURES = ["res2", "res3", "res4", "res5"]
    model = build_model(cfg).eval()
    DetectionCheckpointer(model).load(cfg.MODEL.WEIGHTS)
    forms = {"plain": plain_form, "fixed": fast_form}
    return forms.get(request.param, lambda model: model)(model)


@pytest.mark.parametrize("name", ["landscape", "narrow"])
@torch.no_grad()
def test_every_stage_matches(model, name):
    recorded = np.load(shared("parity") / f"{name}.npz")
    image = torch.from_numpy(recorded["image"]).permute(2, 0, 1)
    batch = model.pipeline.batch([image])
    features = model.backbone(batch)
    for level, x in features.items():
        expected = recorded[f"fam_{level}"]
        np.testing.assert_allclose(x[0, :8], expected, atol=1e-4 * np.abs(expected).max())
    pixels = model.head.pixel_decoder(list(features.values()), batch)
    np.testing.assert_allclose(pixels.embeddings[0, :8], recorded["mask_features"], atol=1e-3)
    classes, masks = model.head.query_decoder(pixels, every_layer=True)
    np.testing.assert_allclose(classes[:, 0], recorded["class_logits"], atol=1e-3)
    np.testing.assert_allclose(masks[:, 0], recorded["mask_logits"], atol=2e-3)

    height, width = recorded["output_size"].tolist()
    found = model([{"image": image, "height": height, "width": width}])[0]["instances"]
    np.testing.assert_allclose(found.scores, recorded["scores"], atol=1e-3)
    assert (found.pred_masks.numpy() == recorded["masks"]).mean() >= 0.999


def test_predictor_loads_the_authors_checkpoint(authors_checkpoint):
    recorded = np.load(shared("parity") / "narrow.npz")
    predictor = Predictor(
        "mask2camouflage/R50",
        authors_checkpoint,
        threshold=0,
        device="cpu",
        options=["INPUT.MIN_SIZE_TEST", 0],
    )
    result = predictor(recorded["image"])
    np.testing.assert_allclose(result.scores, recorded["scores"], atol=1e-3)
    assert (result.masks == recorded["masks"]).mean() >= 0.999
