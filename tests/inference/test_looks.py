"""Looking closer, and merging the looks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from support import TINY

from mask2camouflage.config import prediction_config, read_config
from mask2camouflage.inference.pipeline import Pipeline, Prepared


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
