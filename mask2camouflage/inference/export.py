"""Writing a model as one self-describing file: safetensors or ONNX."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from yacs.config import CfgNode

from ..config import describe
from ..errors import InputError, require
from ..io.own_files import OwnFiles
from ..io.weights import Weights, describe_format, load_whole, write_weights
from ..modeling.build import downloaded_keys
from ..modeling.fast.forms import fast_form
from ..modeling.network import Network
from ..modeling.trunks import Trunk
from .loading import load_network, network_for, resolve_model
from .onnx_model import OnnxNetwork
from .pipeline import build_resizer
from .preprocess import padded_shape

# The mean difference from PyTorch's logits that passes, as a share of their mean size.
FLOAT_TOLERANCE, INT8_TOLERANCE = 2e-3, 0.25
# Free sizes, in units of the padding. At the traced one no map has a side of 1, which tracing would
# take for a constant. The probes' batches and sizes are other ones, down to the smallest.
_TRACED, _PROBED = (8, 10), ((1, 13, 9), (3, 1, 3))


def export_model(
    model: str,
    weights: str | None,
    output: Path,
    int8: bool = False,
    half: bool = False,
    terms: str | None = None,
) -> str:
    """Write `output`, and return a line that says what was checked."""
    if output.suffix not in (".onnx", ".safetensors"):
        raise InputError(f"{output}: the name must end in .onnx or .safetensors")
    if int8 if output.suffix == ".safetensors" else half:
        raise InputError("--int8 is for .onnx files, and --half for .safetensors files")
    cfg, loaded = resolve_model(model, weights)
    if output.resolve() == loaded.path.resolve():
        raise InputError(f"{output}: is the model itself; choose another --output")
    _own_files(output).check(output.name)
    loaded.terms = loaded.terms if terms is None else terms
    if output.suffix == ".onnx":
        return _export_onnx(cfg, loaded, output, int8)
    return _export_safetensors(cfg, loaded, output, half)


def _own_files(output: Path) -> OwnFiles:
    return OwnFiles(output.parent, "export")


def _export_safetensors(cfg: CfgNode, weights: Weights, output: Path, half: bool) -> str:
    network = network_for(cfg, weights)
    downloaded = downloaded_keys(cfg, network)
    by_name = {key: x.clone() for key, x in network.state_dict().items() if key in downloaded}
    load_whole(network, weights, by_name)
    tensors = {
        # Running variances can leave float16's range, and vectors take little room anyway.
        key: tensor.half() if half and tensor.ndim > 1 else tensor
        for key, tensor in network.state_dict().items()
        if key not in by_name or not torch.equal(tensor, by_name[key])
    }
    with _own_files(output).writing(output.name) as scratch:
        write_weights(scratch, tensors, describe(cfg), weights.terms)
    return (
        f"the trunk {cfg.MODEL.TRUNK.NAME} is downloaded by name"
        if by_name
        else "it holds the whole network"
    )


def _probe(batch: int, shape: tuple[int, int]) -> Tensor:
    """Smooth blobs with some grain: nearer to a photo than noise is."""
    generator = torch.Generator().manual_seed(0)
    blobs = F.interpolate(torch.randn(batch, 3, 9, 9, generator=generator), shape, mode="bicubic")
    return blobs + 0.2 * torch.randn(blobs.shape, generator=generator)


def _export_onnx(cfg: CfgNode, weights: Weights, output: Path, int8: bool) -> str:
    for module in ("onnxscript", "onnxruntime"):
        require(module, "exporting to ONNX")
    import onnx

    cfg.MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP = "portable"
    network = fast_form(load_network(cfg, weights))
    multiple, square = network.size_divisibility, build_resizer(cfg).square
    if not (
        square or all(x.traces_at_free_size for x in network.modules() if isinstance(x, Trunk))
    ):
        raise InputError(
            f"{weights.path}: the trunk {cfg.MODEL.TRUNK.NAME} cannot be traced at a free size. "
            "Export it with a config that sets INPUT.SQUARE_SIZE"
        )
    axes: dict[int, Any] = {0: torch.export.Dim.DYNAMIC}
    if square:
        traced = padded_shape([(square, square)], multiple)
        probes = [_probe(1, traced), _probe(3, traced)]
    else:
        axes |= {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
        traced = (_TRACED[0] * multiple, _TRACED[1] * multiple)
        probes = [_probe(n, (rows * multiple, columns * multiple)) for n, rows, columns in _PROBED]

    with _quietly(), torch.no_grad():
        names = list(network(probes[0]))
        try:
            program: Any = torch.onnx.export(
                network,
                (_probe(2, traced),),
                input_names=["images"],
                output_names=names,
                dynamic_shapes=(axes,),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            advice = "" if square else ". A config that sets INPUT.SQUARE_SIZE may help"
            raise InputError(f"{weights.path}: has no ONNX form ({cause}){advice}") from error
    graph = program.model_proto
    for node in graph.graph.node:  # Stack traces, with this machine's paths.
        del node.metadata_props[:]
    description = describe_format(describe(cfg), weights.terms) | {
        "size_divisibility": str(multiple)
    }
    onnx.helper.set_model_props(graph, description)
    with _own_files(output).writing(output.name) as scratch:
        onnx.save(graph, scratch)
        if int8:
            _quantise(scratch)
        difference = _difference(network, OnnxNetwork(scratch, "cpu"), probes)
        if not difference <= (INT8_TOLERANCE if int8 else FLOAT_TOLERANCE):
            raise InputError(
                f"{output}: not written, as its logits differ from PyTorch's by {difference:.1%}"
            )
    return f"its logits differ from PyTorch's by {difference:.3%} on average, on batches of 1 and 3"


def _quantise(path: Path) -> None:
    """8-bit matrix products in the transformer layers, with activations scaled as they come."""
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    # Folds each weight's transposition, behind which the quantiser would not see it.
    quant_pre_process(path, path, skip_symbolic_shape=True)
    with _quietly():
        quantize_dynamic(path, path, ["MatMul"], per_channel=True)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters' remarks mean nothing to a user. The comparison with PyTorch is the verdict."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


@torch.no_grad()
def _difference(network: Network, exported: OnnxNetwork, probes: list[Tensor]) -> float:
    shares = []
    for images in probes:
        expected, actual = network(images), exported(images)
        shares += [(actual[name] - x).abs().mean() / x.abs().mean() for name, x in expected.items()]
    return float(torch.stack(shares).max())
