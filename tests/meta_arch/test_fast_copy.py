import copy

import pytest
import torch
from detectron2.modeling import build_model
from support import PHOTO, TINY

from mask2camouflage.config import detectron2_config
from mask2camouflage.meta_arch.models import Mask2Camouflage

RECORDS = [{"image": torch.from_numpy(PHOTO).permute(2, 0, 1)}]


@pytest.fixture
def model():
    model = build_model(detectron2_config(TINY, ["TEST.PRECISION", "auto"])).eval()
    model.unloaded_keys = set()
    return model


def foreground(model):
    return model(RECORDS)[0]["foreground"]


def test_the_copy_is_kept_until_the_weights_change_even_behind_torchs_back(model):
    before, held = foreground(model), model.fast_copy.held
    assert foreground(model).equal(before) and model.fast_copy.held is held
    model.head.query_decoder.classifier.bias.data[0] += 2
    after = foreground(model)
    assert after.mean() > before.mean() + 0.01 and after.equal(foreground(copy.deepcopy(model)))
    assert model.train().fast_copy.held is None


def test_a_users_hook_is_given_its_own_module(model):
    seen = []
    model.head.register_forward_hook(lambda module, *_: seen.append(module))
    foreground(model)
    assert seen == [model.head]


def test_the_copy_follows_a_changed_setting_and_a_swapped_layer(model):
    decoder, seen = model.head.query_decoder, [foreground(model)]
    decoder.norm.eps = 10.0
    seen.append(foreground(model))
    decoder.mask_mlp[1] = torch.nn.Tanh().eval()
    seen.append(foreground(model))
    assert not seen[0].equal(seen[1]) and not seen[1].equal(seen[2])
    assert seen[2].equal(foreground(copy.deepcopy(model)))


def test_a_model_may_be_made_in_inference_mode(model):
    with torch.inference_mode():
        assert foreground(copy.deepcopy(model)).equal(foreground(model))


def test_a_subclasss_outputs_run_on_the_model_itself(model):
    class Keeping(Mask2Camouflage):
        def outputs(self, images):
            self.kept = super().outputs(images)
            return self.kept

    model.__class__ = Keeping
    foreground(model)
    assert "mask_logits" in model.kept


def test_dropout_that_is_left_on_stays_on(model):
    model.backbone.dropout.train().p = 0.5
    assert not foreground(model).equal(foreground(model))
