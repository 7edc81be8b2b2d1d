"""Writing a model as one self-describing file, safetensors or ONNX, or as a folder to share."""

import json
import logging
import re
import shlex
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from yacs.config import CfgNode

from ..config import describe
from ..config.sections import dotted
from ..errors import InputError, require
from ..io.files import is_result_folder
from ..io.model_files import RUN_CONFIG, SHARED_WEIGHTS, model_files_in
from ..io.own_files import OwnFiles
from ..io.scores import scores_of
from ..io.weights import Weights, describe_format, load_whole, write_weights
from ..modeling.build import downloaded_keys
from ..modeling.fast.forms import fast_form
from ..modeling.network import Network
from ..modeling.trunks import Trunk
from .loading import load_network, network_for, resolve_model
from .model_card import NON_COMMERCIAL, Card
from .onnx_model import OnnxNetwork
from .pipeline import build_resizer
from .preprocess import padded_shape

# The mean difference from PyTorch's logits that passes, as a share of their mean size.
FLOAT_TOLERANCE, INT8_TOLERANCE = 2e-3, 0.25
# Free sizes, in units of the padding. At the traced one no map has a side of 1, which tracing would
# take for a constant. The probes' batches and sizes are other ones, down to the smallest.
_TRACED, _PROBED = (8, 10), ((1, 13, 9), (3, 1, 3))
CARD = "README.md"
_FILE_ENDING = re.compile(r"\.[a-zA-Z]+")  # "moths-v1.2" may be a folder's name, "moths.pth" not.
_ABSOLUTE_PATH = re.compile(r'"(/\w|~|\\\\|[A-Za-z]:[\\/]|file:)')  # In JSON.


def export_model(
    model: str,
    weights: str | None,
    output: Path,
    int8: bool = False,
    half: bool = False,
    terms: str | None = None,
    scores: Sequence[Path] = (),
) -> str:
    """Write `output`, and return a line that says what was checked."""
    is_file = output.suffix in (".onnx", ".safetensors")
    if not (is_file or output.is_dir()) and _FILE_ENDING.fullmatch(output.suffix):
        raise InputError(f"{output}: the name must end in .onnx or .safetensors, or be a folder's")
    if half if output.suffix == ".onnx" else int8:
        raise InputError("--int8 is for .onnx files, and --half for .safetensors files and folders")
    if scores and is_file:
        raise InputError("--scores is for the model card, which only a folder has")
    cfg, loaded = resolve_model(model, weights)
    file = output if is_file else output / SHARED_WEIGHTS
    if file.resolve() == loaded.path.resolve():
        raise InputError(f"{output}: is the model itself; choose another --output")
    _own_files(file).check(file.name)
    loaded.terms = _new_terms(loaded.terms, terms)
    if output.suffix == ".onnx":
        return _export_onnx(cfg, loaded, output, int8)
    if not is_file:
        return _export_folder(cfg, loaded, output, half, scores)
    return _export_safetensors(cfg, loaded, output, half)


def _own_files(output: Path) -> OwnFiles:
    return OwnFiles(output.parent, "export")


def _new_terms(old: str, given: str | None) -> str:
    if given is None:
        return old
    if NON_COMMERCIAL not in old or old in given:
        return given
    inherited = old[old.index(NON_COMMERCIAL) :]
    return f"{given.rstrip('. ')}. It derives from weights for {inherited}" if given else inherited


def _with_own_tensors(cfg: CfgNode, weights: Weights) -> tuple[Network, dict[str, Tensor]]:
    """The loaded network, and those of its tensors that no download would bring."""
    network = network_for(cfg, weights)
    downloaded = downloaded_keys(cfg, network)
    by_name = {key: x.clone() for key, x in network.state_dict().items() if key in downloaded}
    load_whole(network, weights, by_name)
    return network, {
        key: tensor
        for key, tensor in network.state_dict().items()
        if key not in by_name or not torch.equal(tensor, by_name[key])
    }


def _write_safetensors(
    cfg: CfgNode, tensors: Mapping[str, Tensor], terms: str, output: Path, half: bool
) -> None:
    # Running variances can leave float16's range, and vectors take little room anyway.
    stored = {key: x.half() if half and x.ndim > 1 else x for key, x in tensors.items()}
    with _own_files(output).writing(output.name) as scratch:
        write_weights(scratch, stored, describe(cfg), terms)


def _export_safetensors(cfg: CfgNode, weights: Weights, output: Path, half: bool) -> str:
    network, tensors = _with_own_tensors(cfg, weights)
    _write_safetensors(cfg, tensors, weights.terms, output, half)
    if len(tensors) < len(network.state_dict()):
        return f"the trunk {cfg.MODEL.TRUNK.NAME} is downloaded by name"
    return "it holds the whole network"


def _refuse_private(cfg: CfgNode, weights: Weights, folder: Path) -> None:
    """All that is in the folder will be published."""
    if others := set(model_files_in(folder)) - {SHARED_WEIGHTS}:
        raise InputError(f"{folder}: holds other weights ({min(others)}); choose a new folder")
    if (folder / RUN_CONFIG).exists() or is_result_folder(folder):
        raise InputError(f"{folder}: holds a run's files or results; choose a new folder")
    for key, value in dotted(describe(cfg)).items():
        if key != "MODEL.CLASSES" and _ABSOLUTE_PATH.search(json.dumps(value)):
            raise InputError(
                f"{weights.path}: its {key} is a path on this machine, which the folder would "
                "publish. Export a config that sets that key otherwise, with --weights"
            )


def _export_folder(
    cfg: CfgNode, weights: Weights, folder: Path, half: bool, scored_in: Sequence[Path]
) -> str:
    if folder.is_file():
        raise InputError(f"{folder}: is a file; choose another --output")
    _refuse_private(cfg, weights, folder)
    files = _own_files(folder / CARD)
    files.check(CARD)
    network, tensors = _with_own_tensors(cfg, weights)
    remarks = ["They were measured before the weights were rounded to float16."] * half
    if weights.path.stem == "model_best":
        remarks.append("These are a run's best weights, which flatters the set that chose them.")
    card = Card(
        title=folder.resolve().name,
        cfg=cfg,
        terms=weights.terms,
        parameters=sum(x.numel() for x in network.parameters()),
        scores=scores_of(cfg, network, weights.path, scored_in),
        trunk_by_name=len(tensors) < len(network.state_dict()),
        remarks=remarks,
    )
    with files.writing(CARD) as scratch:
        scratch.write_text(card.text(), encoding="utf-8", newline="\n")
        _write_safetensors(cfg, tensors, weights.terms, folder / SHARED_WEIGHTS, half)
    scores = (
        f"scores on {len(card.scores)} set{'s' * (len(card.scores) > 1)}"
        if card.scores
        else "no scores: run `train_net.py --eval-only`, and give its OUTPUT_DIR as --scores"
    )
    return (
        f"its model card has {scores}. Nothing was uploaded; to do so, run "
        f"`hf upload OWNER/REPO {shlex.quote(str(folder))} "
        f"--include {SHARED_WEIGHTS} --include {CARD}`"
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
