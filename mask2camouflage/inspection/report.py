"""The lines that `info` prints."""

import torch
from yacs.config import CfgNode

from ..inference.facts import facts
from ..io.photos import PhotoLike
from ..io.text import one_line
from .costs import Costs, count_costs, unused_in_the_authors_code
from .subject import Subject
from .timing import Timing

LABEL_WIDTH = 9


def _labelled(label: str, text: str) -> str:
    return f"{label:{LABEL_WIDTH}}{text}"


def about(subject: Subject) -> list[str]:
    lines = {"weights": one_line(subject.file or "none")} | facts(subject.cfg, subject.terms)
    return [_labelled(*line) for line in lines.items()]


def _titles(cfg: CfgNode) -> dict[str, str]:
    fusion = cfg.MODEL.VIEWS.FUSION
    return {
        "fusion": {"fam": "FAM", "fam_paper": "FAM", "sfa": "SFA"}.get(fusion, one_line(fusion)),
        "decoder": "CFIU" if cfg.MODEL.STANET.CFIU else "decoder",
    }


def _table(costs: Costs, titles: dict[str, str]) -> list[str]:
    numbers = [(titles.get(x, x), costs.parameters[x], costs.multiply_adds[x]) for x in costs.parts]
    numbers.append(("total", costs.parameters.total(), costs.multiply_adds.total()))
    rows = [("part", "parameters, M", "multiply-adds, G")]
    rows += [(name, f"{size / 1e6:.2f}", f"{work / 1e9:.2f}") for name, size, work in numbers]
    width = max(len(row[0]) for row in rows)
    return [f"{name:{width}}{size:>16}{work:>19}" for name, size, work in rows]


def cost_lines(subject: Subject, photo: PhotoLike) -> list[str]:
    network = subject.untrained()
    images, _ = subject.first_look(network, photo)
    costs = count_costs(network, images)
    lines = [*_table(costs, _titles(subject.cfg)), ""]
    if unused := unused_in_the_authors_code(subject.cfg):
        total = costs.parameters.total() + unused
        lines.append(
            f"As the paper counts them, {total / 1e6:.1f} M parameters ({total:,}): its code holds "
            f"{unused:,} that it never uses."
        )
    lines.append(
        f"Multiply-adds are for one input of {images.shape[3]} x {images.shape[2]}, without "
        "prediction's shortcuts."
    )
    if subject.onnx:
        lines.append("Both columns are for the network that this ONNX file was exported from.")
    if costs.missed:
        lines.append(f"They leave out {', '.join(sorted(costs.missed))}, which cannot be counted.")
    return lines


def time_line(subject: Subject, timing: Timing, photo: str) -> str:
    device, threads = timing.device, torch.get_num_threads()
    place = str(device)
    if device.type == "cuda":
        place = torch.cuda.get_device_name(device)
    elif device.type == "cpu" and not subject.onnx:
        place = f"{threads} CPU thread{'s' * (threads > 1)}"
    what = (
        one_line(photo) if subject.file else f"one look at {one_line(photo)}, with random weights"
    )
    how = f"{place}, {timing.precision}; median of {timing.runs}"
    return _labelled("time", f"{timing.seconds * 1e3:.0f} ms for {what} ({how})")
