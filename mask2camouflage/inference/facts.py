"""What `info` and a model card both say of a model, in words."""

from yacs.config import CfgNode

from ..config.sections import dotted
from ..io.text import one_line
from ..modeling.build import is_built_in
from ..modeling.registries import NETWORKS, PART_REGISTRIES
from .pipeline import build_resizer


def _input_size(cfg: CfgNode) -> str:
    sizes = build_resizer(cfg)
    if side := cfg.INPUT.SQUARE_SIZE:
        return f"{side} x {side}" + f", fed at {sizes.square}" * (sizes.square != side)
    if not sizes.shortest:
        return "the photo's own size"
    if sizes.shortest >= sizes.longest:
        return f"longest side {sizes.longest}"
    return f"shortest side {sizes.shortest}, longest at most {sizes.longest}"


def added_parts(cfg: CfgNode) -> list[str]:
    """The names of the parts that a user's module, or Detectron2, must register."""
    keys = dotted(cfg)
    named = ((registry, keys[registry.key]) for registry in (NETWORKS, *PART_REGISTRIES))
    return [name for registry, name in named if not is_built_in(registry, name)]


def facts(cfg: CfgNode, terms: str) -> dict[str, str]:
    keys = cfg.MODEL
    scales = ["0.5x"] * keys.VIEWS.SMALL + ["1.0x"] + ["1.5x"] * keys.VIEWS.LARGE
    texts = {
        "network": f"{keys.META_ARCHITECTURE} on {keys.TRUNK.NAME}",
        "views": f"{', '.join(scales)}, fused by {keys.VIEWS.FUSION}",
        "classes": ", ".join(str(name) for _, name in keys.CLASSES),
        "input": _input_size(cfg),
        "terms": terms or "none stated",
    }
    if keys.BACKBONE.NAME != "build_fam_backbone":  # It need not read our trunk's or views' keys.
        texts["network"] = f"{keys.META_ARCHITECTURE} on {keys.BACKBONE.NAME}"
        del texts["views"]
    return {name: one_line(text) for name, text in texts.items()}
