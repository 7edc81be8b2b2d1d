from contextlib import contextmanager
from itertools import islice

import pytest
import torch
from engine.runs import make_trainer
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mask2camouflage.data.packing import Packed
from mask2camouflage.data.training_stream import training_batches
from mask2camouflage.engine.settings import changed

FORMS = [
    lambda x: x,
    lambda x: x.permute(list(reversed(range(x.ndim)))),
    lambda x: x.flatten()[1::2],
    lambda x: x.expand(2, *x.shape),
]
tensors = st.builds(
    lambda shape, dtype, form: form(torch.randint(3, shape).to(dtype)),
    st.lists(st.integers(0, 4), max_size=3),
    st.sampled_from([torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float32]),
    st.sampled_from(FORMS),
)


@given(st.lists(tensors, max_size=12))
def test_any_tensors_come_back_from_one_block(content):
    packed = Packed.of({"name": "a.jpg", "tensors": content})
    back = packed.unpacked()
    assert back["name"] == "a.jpg"
    assert_close(back["tensors"], content, atol=0, rtol=0)
    assert all(x.untyped_storage() is packed.block.untyped_storage() for x in back["tensors"])


def test_a_worker_gives_the_same_batches_in_one_block(scenes, tmp_path):
    def contents(workers):
        options = ["DATALOADER.NUM_WORKERS", workers, "INPUT.TRAIN_SIZE", 33]
        loader = make_trainer(scenes, tmp_path, *options).data_loader
        records = [record for batch in islice(loader, 2) for record in batch]
        loader.close()
        return [
            x
            for r in records
            for x in (r["image"], r["foreground"], r["instances"].gt_masks.tensor)
        ]

    packed = contents(1)
    assert_close(packed, contents(0), check_stride=True)
    assert len({x.untyped_storage().data_ptr() for x in packed}) == 2


@pytest.mark.filterwarnings("ignore:'pin_memory' argument")
def test_the_loader_starts_on_the_gpu_that_it_feeds(scenes, tmp_path, monkeypatch):
    chosen = []

    @contextmanager
    def device_index(index):
        chosen.append(index)
        yield

    trainer = make_trainer(scenes, tmp_path)
    cfg = changed(trainer.cfg, "MODEL.DEVICE", "cuda:1", "DATALOADER.NUM_WORKERS", 1)
    monkeypatch.setattr(torch.accelerator, "device_index", device_index)
    loader = training_batches(cfg, trainer.records, seed=0)
    next(loader)
    loader.close()
    assert chosen == [1]
