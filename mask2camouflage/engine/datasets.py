"""The photos that a config trains and scores on, read once for all of a trainer's builders."""

import logging
from functools import cache, lru_cache
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog

from ..aliases import Classes, Record
from ..data.catalog import get_records, hold_out, training_records
from ..errors import InputError

logger = logging.getLogger(__name__)

JOINED = "mask2camouflage_training"  # The photos of the latest run, from all its sets.


@lru_cache(maxsize=1)  # One, as only the latest split is the one registered as "holdout".
def _training_set(names: tuple[str, ...], holdout: float) -> tuple[list[Record], Classes]:
    records, classes = training_records(names)
    return (hold_out(records, classes, holdout) if holdout else records), classes


def training_set(cfg: CfgNode) -> tuple[list[Record], Classes]:
    records, classes = _training_set(tuple(cfg.DATASETS.TRAIN), cfg.DATASETS.HOLDOUT)
    if cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
        records = [record for record in records if record["annotations"]]
        if not records:
            raise InputError("DATALOADER.FILTER_EMPTY_ANNOTATIONS leaves no photo to train on")
    return records, classes


def loader_names(cfg: CfgNode) -> tuple[str, ...]:
    """DATASETS.TRAIN for a loader that knows only Detectron2's catalogue.

    There a path would give its test split, and any name its held-out photos too.
    """
    names = tuple(cfg.DATASETS.TRAIN)
    if not (cfg.DATASETS.HOLDOUT or any(Path(name).exists() for name in names)):
        return names
    records, classes = training_set(cfg)
    for catalogue in (DatasetCatalog, MetadataCatalog):
        catalogue.pop(JOINED, None)
    DatasetCatalog.register(JOINED, records.copy)
    MetadataCatalog.get(JOINED).thing_classes = [name for _, name in classes]
    return (JOINED,)


def records_to_load(cfg: CfgNode) -> list[Record]:
    joined = tuple(cfg.DATASETS.TRAIN) == (JOINED,)
    return DatasetCatalog.get(JOINED) if joined else training_set(cfg)[0]


def report_training_set(cfg: CfgNode, records: list[Record]) -> None:
    logger.info("Training on %d photos; classes: %s", len(records), cfg.MODEL.CLASSES)
    most = max(sum(not x.get("iscrowd") for x in record["annotations"]) for record in records)
    queries = cfg.MODEL.MASK2CAMOUFLAGE.QUERIES
    if cfg.MODEL.META_ARCHITECTURE == "Mask2Camouflage" and most > queries:
        logger.warning(
            "A photo holds %d objects, and one look finds at most %d. "
            "Raise MODEL.MASK2CAMOUFLAGE.QUERIES to learn them all.",
            most,
            queries,
        )


def scored_sets(cfg: CfgNode) -> list[str]:
    """The names of the sets to score, the held-out photos first."""
    if not cfg.DATASETS.HOLDOUT:
        return list(cfg.DATASETS.TEST)
    training_set(cfg)
    return ["holdout", *(name for name in cfg.DATASETS.TEST if name != "holdout")]


scored_records = cache(get_records)


def forget_data() -> None:
    """Have the files read again, for a new run."""
    _training_set.cache_clear()
    scored_records.cache_clear()
