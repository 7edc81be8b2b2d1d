"""Where a prediction's time goes on the CPU, beside the machine's matrix-product rate."""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode
from workloads import Setting

from mask2camouflage.inference.pipeline import build_resizer
from mask2camouflage.inference.preprocess import padded_shape
from mask2camouflage.modeling.build import build_network
from mask2camouflage.modeling.fast.forms import fast_form
from mask2camouflage.ops.dense import linear
from mask2camouflage.ops.memory import reuse_freed_memory

REPEATS = 5


def seconds(work: Callable[[], object]) -> float:
    work()
    start = time.perf_counter()
    for _ in range(REPEATS):
        work()
    return (time.perf_counter() - start) / REPEATS


def _as_linear(x: Any, weight: Any, *_: Any, out_shape: Any, **__: Any) -> int:
    return int(2 * out_shape.numel() * weight[1:].numel())


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="R50")
    cfg = Setting("cpu", 413, 550, 1, "portable", Path()).config(parser.parse_args().model)
    reuse_freed_memory()
    network = fast_form(build_network(cfg))
    shape = padded_shape([build_resizer(cfg).shape(413, 550)], network.backbone.size_divisibility)
    images = torch.randn(1, 3, *shape).contiguous(memory_format=torch.channels_last)

    a = torch.randn(2048, 2048)
    for name, product in (("torch.mm", torch.mm), ("oneDNN", linear)):
        print(f"{name}: {2048**3 / seconds(partial(product, a, a)) / 1e9:.0f} GMAC/s")

    parts = {"trunk": [network.backbone.trunk], "fusion": list(network.backbone.fusions)}
    head = dict(network.head.named_children())
    parts |= (
        {name: [part] for name, part in head.items()}
        if "pixel_decoder" in head
        else {"head": [network.head]}
    )
    calls: list[tuple[str, Callable[[], object]]] = []
    hooks = [
        module.register_forward_pre_hook(
            lambda module, args, kwargs, name=name: calls.append(
                (name, partial(module, *args, **kwargs))
            ),
            with_kwargs=True,
        )
        for name, modules in parts.items()
        for module in modules
    ]
    network(images)
    for hook in hooks:
        hook.remove()

    spent: dict[str, float] = defaultdict(float)
    work: Counter[str] = Counter()
    for name, call in calls:
        spent[name] += seconds(call)
        with FlopCounterMode(
            display=False, custom_mapping={torch.ops.aten.mkldnn_convolution: _as_linear}
        ) as counter:
            call()
        work[name] += counter.get_total_flops() // 2
    print("| part | GMAC | seconds | GMAC/s |\n|---|---|---|---|")
    for name, duration in spent.items():
        print(
            f"| {name} | {work[name] / 1e9:.1f} | {duration:.3f} "
            f"| {work[name] / 1e9 / duration:.0f} |"
        )


if __name__ == "__main__":
    main()
