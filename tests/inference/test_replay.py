import contextlib
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from mask2camouflage.inference import replay
from mask2camouflage.inference.replay import MOST_CAPTURES, PLAIN_CALLS, Replayed, padded_count

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class StandIn:
    """As a pool's graphs do, a replay writes to fixed tensors and spoils the others' outputs."""

    def __init__(self, fault=None):
        self.fault, self.outputs, self.pools, self.replays = fault, [], 0, 0

    def __call__(self, device):
        self.pools += 1
        return self

    def capture(self, work):
        if self.fault:
            raise self.fault
        assert not torch.is_autocast_cache_enabled()
        half = torch.is_autocast_enabled("cpu")
        outputs = work()
        self.outputs += outputs.values()

        def again():
            self.replays += 1
            for tensor in self.outputs:
                tensor.fill_(torch.nan)
            with torch.autocast("cpu", enabled=half):
                for name, tensor in work().items():
                    outputs[name].copy_(tensor)
            time.sleep(0)  # Lets another thread in.

        return again, outputs

    def turn(self):
        return contextlib.nullcontext()

    def finish(self):
        pass


def network(images):
    return {"product": images @ images.mT, "sum": images.sum(1)}


def batch(count, side=4, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(9, (count, 3, side, side), generator=generator).float()


def recurring(replayed, images):
    with torch.no_grad():
        return [replayed(images) for _ in range(PLAIN_CALLS + 1)][-1]


def test_batches_are_padded_by_at_most_a_half():
    assert sorted({padded_count(n) for n in range(1, 33)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]
    assert all(n <= padded_count(n) < 1.5 * n for n in range(1, 300))


def test_results_are_the_networks_and_outlast_later_calls_from_any_thread():
    graphs = StandIn()
    replayed = Replayed(network, graphs)
    batches = [batch(1 + seed % 8, 4 + seed % 3, seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(replayed), batches))
    torch.testing.assert_close(results, [network(images) for images in batches])
    assert graphs.pools == 1
    assert graphs.replays == len(batches) - PLAIN_CALLS * len(replayed.recordings)


def test_only_so_many_shapes_are_captured_and_only_those_that_recur():
    replayed = Replayed(network, StandIn())
    with torch.no_grad():
        for side in range(50, 60):
            replayed(batch(1, side))
    assert not replayed.recordings
    for side in range(1, MOST_CAPTURES + 5):
        torch.testing.assert_close(recurring(replayed, batch(1, side)), network(batch(1, side)))
    assert len(replayed.recordings) == MOST_CAPTURES


def test_the_callers_precision_and_gradient_mode_hold():
    replayed = Replayed(network, StandIn())
    with torch.inference_mode(), torch.autocast("cpu"):
        assert recurring(replayed, batch(2))["product"].dtype == torch.bfloat16
    with torch.autocast("cpu"):
        assert recurring(replayed, batch(2))["product"].dtype == torch.bfloat16
    assert recurring(replayed, batch(2))["product"].dtype == torch.float32
    assert len(replayed.recordings) == 2
    assert replayed(batch(2).requires_grad_())["sum"].requires_grad


@pytest.mark.parametrize("fault", [RuntimeError("refused"), torch.OutOfMemoryError()])
def test_a_failed_capture_falls_back_and_is_not_tried_again(fault):
    graphs = StandIn(fault)
    replayed = Replayed(network, graphs)
    for _ in range(3):
        torch.testing.assert_close(recurring(replayed, batch(2)), network(batch(2)))
    assert graphs.pools == 1
    graphs.fault = None
    recurring(replayed, batch(1))  # A smaller batch may still fit.
    assert len(replayed.recordings) == isinstance(fault, torch.OutOfMemoryError)


def test_graphs_give_their_memory_to_a_batch_that_needs_it():
    def hungry(images):
        if len(images) > (4 if replayed.recordings else 8):
            raise torch.OutOfMemoryError
        return network(images)

    graphs = StandIn()
    replayed = Replayed(hungry, graphs)
    recurring(replayed, batch(1))
    with torch.no_grad():
        torch.testing.assert_close(replayed(batch(8)), network(batch(8)))
        with pytest.raises(torch.OutOfMemoryError):
            replayed(batch(9))
    recurring(replayed, batch(1))
    assert (graphs.pools, len(replayed.recordings)) == (2, 1)


@pytest.fixture
def on_meta(monkeypatch):
    """Autocast knows no meta device."""
    monkeypatch.setattr(replay.torch, "is_autocast_enabled", lambda kind: False)
    autocast = torch.autocast
    monkeypatch.setattr(replay.torch, "autocast", lambda _, *a, **k: autocast("cpu", *a, **k))
    return batch(1).to("meta")


def test_a_network_that_needs_the_host_is_never_captured(on_meta):
    graphs = StandIn()
    recurring(Replayed(lambda x: {"sum": x + torch.ones(4).to("meta")}, graphs), on_meta)
    assert graphs.pools == 0


def test_a_constant_that_a_cache_drops_stays_for_the_graph(on_meta):
    cache = [torch.ones(4, device="meta")]
    replayed = Replayed(lambda x: {"sum": x + cache[0]}, StandIn())
    recurring(replayed, on_meta)
    constant = weakref.ref(cache.pop())
    assert constant() is not None


@needs_cuda
@pytest.mark.parametrize("half", [False, True])
def test_real_graphs_equal_plain_calls_on_any_threads_stream(half):
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, padding=1), torch.nn.Linear(16, 16))
    layers.cuda()
    replayed = Replayed(lambda images: {"out": layers(images)})

    def check(seed):
        with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
            images = batch(1 + seed % 6, 16, seed).cuda()
            with torch.autocast("cuda", enabled=half):
                found, plain = replayed(images)["out"].cpu(), layers(images).cpu()
        torch.testing.assert_close(found, plain, atol=0.02, rtol=0.01)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(60)))
    assert len(replayed.recordings) == 5


@needs_cuda
@pytest.mark.parametrize("trip", [lambda x: x.sum().item(), lambda x: x.new_tensor([2.0])])
def test_a_real_round_trip_leaves_the_device_usable(trip):
    replayed = Replayed(lambda images: {"out": images * trip(images)})
    images = batch(2).cuda()
    assert recurring(replayed, images)["out"].equal(images * trip(images))
    assert not replayed.recordings
    assert torch.rand(2, device="cuda").isfinite().all()
