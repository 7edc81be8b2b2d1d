"""Starting from weights with other classes, more queries or another part."""

import logging

import pytest
import torch
from engine.runs import QUICK, SMALL_VIT, final, line, make_config, make_trainer
from hypothesis import given
from hypothesis import strategies as st
from support import PHOTO, train_net
from torch.testing import assert_close

from mask2camouflage import InputError, Predictor, model_zoo
from mask2camouflage.engine import starting_weights
from mask2camouflage.engine.starting_weights import carried_classifier
from mask2camouflage.engine.trainer import Trainer
from mask2camouflage.io.weights import read_weights, write_weights


def classes(names):
    return [[number, name] for number, name in enumerate(names, 1)]


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(starting_weights.logger, "handlers", [caplog.handler])
    caplog.set_level(logging.WARNING)
    return caplog


@given(st.lists(st.sampled_from("abcde"), min_size=1, unique=True))
def test_one_class_is_shared_out_and_objects_stay_as_likely(names):
    weight, bias, queries = torch.randn(2, 8), torch.randn(2), torch.randn(5, 8)
    before = (queries @ weight.T + bias).softmax(1)
    weight, bias = carried_classifier(weight, bias, classes("a"), classes(names))
    after = (queries @ weight.T + bias).softmax(1)
    assert_close(after[:, :-1], before[:, :1].expand(-1, len(names)) / len(names))


def test_rows_follow_their_names_and_a_new_name_inherits_no_class():
    weight, bias = torch.tensor([[1.0], [3], [7]]), torch.tensor([10.0, 30, 70])
    swapped = carried_classifier(weight, bias, classes("ab"), classes("ba"))
    assert [x.flatten().tolist() for x in swapped] == [[3, 1, 7], [30, 10, 70]]
    renamed = carried_classifier(weight, bias, classes("ab"), classes("xy"))
    assert [x.flatten().tolist() for x in renamed] == [[2, 2, 7], [20, 20, 70]]


def test_more_queries_find_the_same_objects(tiny_weights, scenes, tmp_path):
    options = ["MODEL.WEIGHTS", str(tiny_weights), "MODEL.MASK2CAMOUFLAGE.QUERIES", 25]
    make_trainer(scenes, tmp_path, *options).checkpointer.save("model_final")
    table = final(tmp_path).tensors["head.query_decoder.query_position.weight"]
    assert len(table.unique(dim=0)) == 25
    before, after = (Predictor(x)(PHOTO) for x in (tiny_weights, tmp_path / "model_final.pth"))
    assert len(after) == len(before) == 2
    assert (after.masks.any(0) == before.masks.any(0)).mean() > 0.97


def test_an_added_part_is_named_and_the_rest_is_loaded(tiny_weights, scenes, tmp_path, said):
    options = ["MODEL.MASK2CAMOUFLAGE.DECODER_LAYERS", 3, "MODEL.MASK2CAMOUFLAGE.GCA", False]
    trainer = make_trainer(scenes, tmp_path, "MODEL.WEIGHTS", str(tiny_weights), *options)
    assert "start anew: head.query_decoder.layers.2." in said.text
    assert "not used: head.query_decoder.layers.0.cross_attention.background, " in said.text
    state, saved = trainer.model.state_dict(), read_weights(tiny_weights).tensors
    assert all(state[key].equal(saved[key]) for key in state if ".layers.2." not in key)


def test_another_transformer_does_not_get_the_files_adapters(scenes, tmp_path, said):
    train_net(
        *line(
            scenes,
            tmp_path,
            *SMALL_VIT,
            *QUICK,
            "SOLVER.MAX_ITER",
            2,
            "DATALOADER.NUM_WORKERS",
            0,
            config="dinov2_small",
        )
    )
    start, key = final(tmp_path), "backbone.trunk.net.blocks.0.attn.qkv.adapter_up"
    options = [*SMALL_VIT, "MODEL.WEIGHTS", str(start.path), "MODEL.TRUNK.NAME", "test_vit2"]
    cfg = make_config(
        scenes, tmp_path / "b", *options, config=model_zoo.get_config_file("dinov2_small")
    )
    state = Trainer(cfg).model.state_dict()
    assert start.tensors[key].any() and not state[key].any()
    assert "test_vit2 starts anew" in said.text
    assert state["head.pixel_decoder.embed.weight"].equal(
        start.tensors["head.pixel_decoder.embed.weight"]
    )


@pytest.mark.parametrize(("kept", "cause"), [("head.", "leaves unset"), ("?", "nothing that fits")])
def test_a_trunk_is_never_left_at_random(kept, cause, tiny_weights, scenes, tmp_path):
    weights = read_weights(tiny_weights)
    part = {key: x for key, x in weights.tensors.items() if key.startswith(kept)}
    write_weights(tmp_path / "part.safetensors", part, weights.config, "")
    with pytest.raises(InputError, match=cause):
        make_trainer(scenes, tmp_path, "MODEL.WEIGHTS", str(tmp_path / "part.safetensors"))
