"""A network that cannot tell classes apart does not name its finds as one of them."""

import json

import pytest
from engine.runs import SMALL_VIT
from pycocotools import mask as coco_mask
from support import save, train_net

from mask2camouflage import Predictor
from mask2camouflage.data.synthetic import make_scene


def write_set(folder, names):
    photo, labels = make_scene(0, 64, 64, objects=1)
    code = coco_mask.encode((labels > 0).astype("uint8", order="F"))
    outline = {"segmentation": code | {"counts": code["counts"].decode()}}
    content = {"images": [], "annotations": [], "categories": []}
    for n, name in enumerate(names, 1):
        save(folder / f"{n}.png", photo // n)
        content["images"].append({"id": n, "file_name": f"{n}.png", "height": 64, "width": 64})
        content["annotations"].append({"id": n, "image_id": n, "category_id": n} | outline)
        content["categories"].append({"id": n, "name": name})
    (folder / "set.json").write_text(json.dumps(content))
    return folder / "set.json"


@pytest.mark.parametrize(("names", "given"), [(["owl"], "owl"), (["moth", "owl"], "camouflaged")])
def test_stanet_names_finds_only_by_a_lone_class(names, given, tmp_path):
    data = write_set(tmp_path / "set", names)
    options = [*SMALL_VIT, "MODEL.STANET.TFA", False, "SOLVER.MAX_ITER", 1]
    options += ["OUTPUT_DIR", tmp_path / "run"]
    sets = ("--train-data", data, "--test-data", data)
    (scores,) = train_net("--config-file", "stanet/dinov2_small", *sets, *options).values()
    assert "AP" in scores["segm"] and "AP-owl" not in scores["segm"]
    assert Predictor(tmp_path / "run/model_final.safetensors").categories == [(1, given)]
