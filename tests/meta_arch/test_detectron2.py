"""Our configs and models under Detectron2's stock tools."""

import pickle

import numpy as np
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data import build_detection_train_loader
from detectron2.engine import DefaultPredictor
from detectron2.modeling import build_backbone, build_model
from detectron2.utils.events import EventStorage
from support import (
    PHOTO,
    TINY,
    run_python,
    train_net,
)

from mask2camouflage import InputError, Predictor, add_mask2camouflage_config, model_zoo
from mask2camouflage.config import detectron2_config
from mask2camouflage.data.catalog import register, training_records
from mask2camouflage.data.mappers import TrainingMapper
from mask2camouflage.engine.checkpoint import fetch_weights
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.io.weights import read_weights
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.network import Network

CPU = ["MODEL.DEVICE", "cpu"]


@pytest.mark.parametrize(
    "order", ["mask2camouflage, detectron2.engine", "detectron2.engine, mask2camouflage"]
)
def test_importing_registers(order):
    done = run_python(
        "-c",
        f"import {order}; from detectron2 import data, modeling as m; "
        "print('STANet' in m.META_ARCH_REGISTRY, 'build_fam_backbone' in m.BACKBONE_REGISTRY, "
        "'Mask2CamouflageHead' in m.SEM_SEG_HEADS_REGISTRY, 'nc4k_test' in data.DatasetCatalog)",
    )
    assert done.stdout.split() == ["True"] * 4


@pytest.mark.parametrize("name", model_zoo.names())
def test_every_config_takes_a_step_at_batch_1(name, scenes, tmp_path):
    cfg = get_cfg()
    add_mask2camouflage_config(cfg)
    cfg.merge_from_file(model_zoo.get_config_file(name))
    assert cfg == model_zoo.get_config(name)
    side = 56 if cfg.MODEL.TRUNK.BLOCKS else 64
    cfg.merge_from_list(
        [*CPU, "MODEL.WEIGHTS", "", "MODEL.TRUNK.PRETRAINED", False, "INPUT.TRAIN_SIZE", side]
    )
    cfg.merge_from_list(["SOLVER.IMS_PER_BATCH", 1, "DATALOADER.NUM_WORKERS", 0, "SEED", 0])
    cfg.DATASETS.TRAIN, cfg.DATASETS.TEST, cfg.OUTPUT_DIR = (str(scenes),), (), str(tmp_path)
    trainer = Trainer(cfg)
    before = {p: p.clone() for p in trainer.model.head.parameters()}
    with EventStorage() as trainer.storage:
        trainer.run_step()
    moved = [not p.equal(old) for p, old in before.items() if p.grad.any()]
    assert sum(moved) > len(before) / 2
    # A parameter with no gradient would stall a run on several GPUs.
    assert [
        key for key, p in trainer.model.named_parameters() if p.requires_grad and p.grad is None
    ] == []


def test_the_released_network_has_the_papers_size():
    cfg = model_zoo.get_config("mask2camouflage/R50.yaml")
    cfg.merge_from_list([*CPU, "MODEL.TRUNK.PRETRAINED", False])
    unused = 6 * (100 * 200 + 100) + 2 * (256 * 256 + 256)
    assert sum(p.numel() for p in build_model(cfg).parameters()) + unused == 65_544_106


def test_default_predictor_gives_our_results(overfitted):
    cfg = detectron2_config(TINY, ["MODEL.WEIGHTS", str(overfitted[0] / "model_final.pth")])
    photo = np.pad(PHOTO, ((0, 0), (0, 13), (0, 0)))
    theirs = DefaultPredictor(cfg)(photo[:, :, ::-1])["instances"].to("cpu")
    ours = Predictor(cfg.MODEL.WEIGHTS, threshold=0)(photo)
    np.testing.assert_allclose(theirs.scores, ours.scores, atol=1e-4)
    assert (theirs.pred_masks.numpy() == ours.masks).mean() > 0.9999


def test_detectron2s_score_threshold_takes_effect(overfitted):
    cfg = detectron2_config(TINY, ["MODEL.WEIGHTS", str(overfitted[0] / "model_final.pth")])
    everything = DefaultPredictor(cfg)(PHOTO[:, :, ::-1])["instances"].scores
    cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = 0.5
    kept = DefaultPredictor(cfg)(PHOTO[:, :, ::-1])["instances"].scores
    assert len(kept) == (everything > 0.5).sum() < len(everything)


def test_a_crowd_is_told_under_detectron2s_tools_too(tiny_weights):
    for limit, crowded in ((10, False), (1, True)):
        options = ["MODEL.WEIGHTS", f"mask2camouflage://{tiny_weights}"]
        cfg = detectron2_config(TINY, [*options, "TEST.DETECTIONS_PER_IMAGE", limit])
        assert DefaultPredictor(cfg)(PHOTO[:, :, ::-1])["crowded"] is crowded


def test_unset_weights_are_an_error_at_prediction_and_evaluation(overfitted, scenes, tmp_path):
    state = read_weights(overfitted[0] / "model_final.pth").tensors
    torch.save(
        {"model": {key: x for key, x in state.items() if "backbone" in key}}, tmp_path / "part.pth"
    )
    for weights in ("", str(tmp_path / "part.pth")):
        with pytest.raises(InputError, match="would be noise"):
            DefaultPredictor(detectron2_config(TINY, ["MODEL.WEIGHTS", weights]))(PHOTO)
        with pytest.raises(InputError, match="trained weights"):
            train_net(
                "--config-file",
                TINY,
                "--eval-only",
                "--test-data",
                scenes,
                "MODEL.WEIGHTS",
                weights,
                "OUTPUT_DIR",
                tmp_path,
            )


def test_the_stock_loader_feeds_our_model(scenes):
    register(str(scenes))
    cfg = detectron2_config(
        TINY, ["INPUT.MIN_SIZE_TRAIN", "(64,)", "DATASETS.TRAIN", [str(scenes)]]
    )
    model = build_model(cfg)
    losses = model(next(iter(build_detection_train_loader(cfg))))
    sum(losses.values()).backward()
    assert model.head.query_decoder.classifier.weight.grad.any()
    assert model.head.pixel_decoder.embed.weight.grad.any()


def test_the_fam_backbone_serves_mask_rcnn(scenes):
    cfg = detectron2_config(
        TINY,
        ["MODEL.META_ARCHITECTURE", "GeneralizedRCNN", "MODEL.ROI_HEADS.NAME", "StandardROIHeads"],
    )
    cfg.merge_from_list(
        ["MODEL.ROI_BOX_HEAD.NAME", "FastRCNNConvFCHead", "MODEL.ROI_BOX_HEAD.NUM_FC", 1]
    )
    cfg.merge_from_list(
        ["MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION", 2, "MODEL.ROI_HEADS.NUM_CLASSES", 1]
    )
    model = build_model(cfg)
    with EventStorage():
        sum(model([TrainingMapper(cfg)(training_records([str(scenes)])[0][0])]).values()).backward()
    assert model.backbone.fusions[2].gate.weight.grad.any()


RESNET = ["MODEL.RESNETS.DEPTH", 18, "MODEL.RESNETS.RES2_OUT_CHANNELS", 64]
RESNET += ["MODEL.RESNETS.OUT_FEATURES", ["res2", "res3", "res4", "res5"]]


def test_a_detectron2_fpn_is_a_trunk():
    options = [
        "MODEL.TRUNK.NAME",
        "build_resnet_fpn_backbone",
        "MODEL.FPN.IN_FEATURES",
        ["res4", "res5"],
    ]
    backbone = build_backbone(detectron2_config(TINY, RESNET + options))
    assert {name: x.shape[2] for name, x in backbone(torch.randn(1, 3, 128, 128)).items()} == {
        "p4": 8,
        "p5": 4,
        "p6": 2,
    }


@pytest.mark.parametrize("trunk", ["build_resnet_backbone", "resnet18"])
def test_detectron2s_pkl_weights_start_a_run(trunk, scenes, tmp_path):
    source = build_backbone(
        detectron2_config(TINY, [*RESNET, "MODEL.BACKBONE.NAME", "build_resnet_backbone"])
    )
    arrays = {
        key: np.abs(np.random.randn(*x.shape)).astype("f4")
        for key, x in source.state_dict().items()
    }
    content = {
        "model": arrays | {"stem.fc.bias": np.ones(3)},
        "__author__": "torchvision",
        "matching_heuristics": True,
    }
    (tmp_path / "R-18.pkl").write_bytes(pickle.dumps(content, protocol=2))
    options = [
        "MODEL.TRUNK.NAME",
        trunk,
        "MODEL.WEIGHTS",
        str(tmp_path / "R-18.pkl"),
        "OUTPUT_DIR",
        str(tmp_path),
    ]
    trainer = Trainer(
        detectron2_config(
            TINY, [*RESNET, *options, "DATASETS.TRAIN", [str(scenes)], "DATASETS.TEST", []]
        )
    )
    loaded = {x.flatten()[0].item() for x in trainer.model.backbone.trunk.state_dict().values()}
    assert {array.flat[0].item() for array in arrays.values()} <= loaded


def test_caffe2_names_in_a_pkl_are_converted(tmp_path):
    blobs = {
        "conv1_w": np.ones(2),
        "res2_0_branch2a_bn_s": np.ones(2),
        "conv1_w_momentum": np.ones(2),
    }
    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps({"blobs": blobs}))
    assert set(fetch_weights(str(tmp_path / "R-50.pkl")).tensors) == {
        "stem.conv1.weight",
        "res2.0.conv1.norm.weight",
    }


# On its main branch, Detectron2 passes the path through `urlparse`, which may drop two slashes.
@pytest.mark.parametrize("slashes", ["//", ""])
def test_the_stock_checkpointer_round_trip(slashes, overfitted, tmp_path):
    model = build_model(detectron2_config(TINY))
    checkpointer = DetectionCheckpointer(model, str(tmp_path))
    checkpointer.load(f"mask2camouflage:{slashes}{overfitted[0]}/model_final.safetensors")
    checkpointer.save("stock")
    assert len(Predictor(TINY, tmp_path / "stock.pth")(PHOTO)) == 2


@pytest.mark.parametrize("name", ["tiny", "stanet/R18_reduced", "dinov2_small"])
@pytest.mark.parametrize("training", [False, True])
def test_torch_compile_meets_no_graph_break(name, training):
    options = [*CPU, "MODEL.WEIGHTS", "", "MODEL.TRUNK.PRETRAINED", False]
    if name == "dinov2_small":
        options += [
            "MODEL.TRUNK.BLOCKS",
            [1, 2],
            "MODEL.TRUNK.TUNED_BLOCKS",
            1,
            "MODEL.VIEWS.DROPOUT",
            0,
        ]
    model = build_model(
        detectron2_config(TINY if name == "tiny" else model_zoo.get_config_file(name), options)
    )
    model = model.train() if training else fast_form(model)
    images = torch.randn(2, 3, *[2 * model.backbone.size_divisibility] * 2)
    torch.compiler.reset()
    compiled = torch.compile(Network.outputs, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(model, images), model.outputs(images), atol=5e-3, rtol=5e-3)
