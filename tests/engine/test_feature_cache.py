"""A frozen trunk's features on disk."""

import os

import pytest
import torch
from engine.runs import fill_disk, first_losses, make_trainer
from support import snapshot

from mask2camouflage import InputError
from mask2camouflage.data.synthetic import write_scenes
from mask2camouflage.engine.feature_cache import FeatureCache, attach_feature_cache
from mask2camouflage.modeling.trunks import Trunk


def test_an_entry_serves_only_the_same_pixels_and_trunk(scenes, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    base = ["MODEL.TRUNK.FROZEN", True, "DATALOADER.FEATURE_CACHE", str(cache), "INPUT.VARIANTS", 2]

    def step(*options, data=scenes, cached=True):
        """The losses, and how many pictures passed the trunk."""
        trainer, passes = make_trainer(data, tmp_path, *base, *options), []
        if cached:
            attach_feature_cache(trainer.cfg, trainer.model, None)
        trainer.model.backbone.trunk.net.register_forward_hook(lambda *_: passes.append(1))
        return first_losses(trainer), len(passes)

    losses, passes = step()
    assert passes == 4 * 3 and step() == (losses, 0)
    assert step(cached=False)[0] == pytest.approx(losses, rel=0.02)
    entry = next(cache.rglob("*.safetensors"))
    entry.write_bytes(entry.read_bytes()[:-10])
    assert step() == (losses, 1)
    write_scenes(tmp_path / "same names", 4, size=64, seed=1)
    assert step(data=tmp_path / "same names")[1] == 12
    for option in [("SEED", 2), ("INPUT.TRAIN_SIZE", 32), ("MODEL.TRUNK.FIRST_STRIDE", 8)]:
        assert step(*option)[1] == 12
    before = snapshot(cache)
    monkeypatch.setattr(
        "mask2camouflage.engine.feature_cache.save_file", lambda _, path: fill_disk(path)
    )
    assert step("SEED", 3)[1] == 12 and snapshot(cache) == before
    with pytest.raises(InputError, match="frozen trunk"):
        make_trainer(scenes, tmp_path, *base, "MODEL.TRUNK.FROZEN", False).train()


class CountingTrunk(Trunk):
    """Each entry takes a little over 100,000 bytes."""

    def __init__(self):
        super().__init__()
        self.channels, self.strides, self.computed = [1], [1], []

    def frozen_features(self, images):
        self.computed.append(int(images))
        return {"0": images.expand(1, 50_000)}


def test_the_least_recently_used_go_but_never_this_runs(tmp_path):
    theirs = tmp_path / "some" / "ab" / "model.safetensors"
    theirs.parent.mkdir(parents=True)
    theirs.write_bytes(bytes(500_000))

    def run(*pictures, limit=350_000):
        """The pictures that had to be computed."""
        for path in tmp_path.rglob("*.safetensors"):  # An hour passes.
            os.utime(path, (0, path.stat().st_mtime - 3600))
        trunk = CountingTrunk()
        features = FeatureCache(trunk, tmp_path, "", limit)(torch.tensor(pictures)[:, None] * 1.0)
        assert features["0"][:, 0].tolist() == list(pictures)
        entries = set(tmp_path.rglob("*.safetensors")) - {theirs}
        assert sum(path.stat().st_size for path in entries) <= limit
        return trunk.computed

    assert run(1) + run(2) + run(3) + run(1) + run(4) == [1, 2, 3, 4]
    assert run(1, 3, 4, 2) == [2]
    assert run(5, 6, 7, 8, 5, 6, 7, 8) == [5, 6, 7, 8, 8]
    assert run(6) + run(6, limit=150_000) == [] and theirs.exists()
