"""Where a look's time goes on the CPU, beside the time that its products need at the full rate."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from workloads import Setting

from mask2camouflage.inference.pipeline import build_resizer
from mask2camouflage.inference.preprocess import padded_shape
from mask2camouflage.inspection.counting import counting
from mask2camouflage.modeling.build import build_network
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.modeling.fast.precision import half_precision, uses_int8
from mask2camouflage.modeling.network import Network
from mask2camouflage.ops.dense import linear
from mask2camouflage.ops.int8 import TOP, NormalInt8Linear
from mask2camouflage.ops.memory import reuse_freed_memory

REPEATS, SIDE, CPU = 5, 2048, torch.device("cpu")


def seconds(work: Callable[[], object]) -> float:
    work()
    start = time.perf_counter()
    for _ in range(REPEATS):
        work()
    return (time.perf_counter() - start) / REPEATS


def _packed_convolution(_: Any, weight: Any, *__: Any, out_shape: Any, **___: Any) -> int:
    return int(2 * prod(out_shape) * prod(weight[1:]))


def _int8_product(x: Any, *_: Any, out_shape: Any, **__: Any) -> int:
    return int(2 * prod(out_shape) * x[-1])


def full_rates(dtype: torch.dtype, int8: bool) -> dict[str, float]:
    """GMAC/s of a large matrix product."""
    a = torch.randn(SIDE, SIDE)
    products = {"floating point": partial(linear, a.to(dtype), a.to(dtype))}
    if int8:
        layer, x = NormalInt8Linear(a, a[0]), torch.randint(TOP, a.shape, dtype=torch.uint8)
        products["int8"] = partial(layer.product, x, 1.0, 0, None, dtype, False)
    return {name: SIDE**3 / seconds(product) / 1e9 for name, product in products.items()}


def calls_by_part(network: Network, images: Tensor) -> dict[str, list[Callable[[], object]]]:
    """Each call that a pass makes of a part, to be repeated alone."""
    parts = {"trunk": [network.backbone.trunk], "fusion": list(network.backbone.fusions)}
    head = {name: [part] for name, part in network.head.named_children()}
    parts |= head if "pixel_decoder" in head else {"head": [network.head]}
    calls: dict[str, list[Callable[[], object]]] = defaultdict(list)

    def note(name: str, module: nn.Module, args: Any, kwargs: Any) -> None:
        calls[name].append(partial(module, *args, **kwargs))

    hooks = [
        module.register_forward_pre_hook(partial(note, name), with_kwargs=True)
        for name, modules in parts.items()
        for module in modules
    ]
    network(images)
    for hook in hooks:
        hook.remove()
    return calls


def gigamacs(calls: list[Callable[[], object]]) -> dict[str, float]:
    int8 = torch.ops.onednn.qlinear_pointwise
    formulas = {int8: _int8_product, torch.ops.mkldnn._convolution_pointwise: _packed_convolution}
    with counting(formulas) as count:
        for call in calls:
            call()
    work: dict[str, float] = defaultdict(float)
    for operator, flops in count.counter.get_flop_counts()["Global"].items():
        work["int8" if operator is int8 else "floating point"] += flops / 2e9
    return work


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="R50")
    cfg = Setting("cpu", 413, 550, 1, "auto", Path()).config(parser.parse_args().model)
    reuse_freed_memory()
    network, half = (
        fast_form(build_network(cfg), cfg.TEST.PRECISION),
        half_precision(cfg.TEST.PRECISION, CPU),
    )
    shape = padded_shape([build_resizer(cfg).shape(413, 550)], network.size_divisibility)
    images = torch.randn(1, 3, *shape).contiguous(memory_format=torch.channels_last)
    rates = full_rates(half or torch.float32, uses_int8(cfg.TEST.PRECISION, CPU))
    print(
        "GMAC/s of a large product:", ", ".join(f"{x:.0f} in {name}" for name, x in rates.items())
    )

    print("| part | GMAC | seconds | at the full rate |\n|---|---|---|---|")
    with torch.autocast("cpu", half, enabled=bool(half)):
        for name, calls in calls_by_part(network, images).items():
            spent, work = sum(map(seconds, calls)), gigamacs(calls)
            least = sum(amount / rates[kind] for kind, amount in work.items())
            print(f"| {name} | {sum(work.values()):.1f} | {spent:.3f} | {least:.3f} |")


if __name__ == "__main__":
    main()
