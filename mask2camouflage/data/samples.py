"""`mask2camouflage data show`: samples as training sees them."""

from pathlib import Path

from ..errors import InputError, require
from ..inference.drawing import contact_sheet, draw_instances
from ..io.files import atomic
from ..io.photos import photo_from_tensor
from .tools import refuse_existing


def show(name: str, output: Path, config: str, count: int) -> None:
    """Draw the first `count` samples that training with `config` would see."""
    require("detectron2", "`data show`")
    from ..config import detectron2_config
    from ..config.zoo import find_config
    from .catalog import training_records
    from .mappers import TrainingMapper
    from .training_stream import TrainingStream

    refuse_existing(output)
    if not 1 <= count <= 400 or output.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError("`data show` draws 1 to 400 samples into a .jpg or .png file")
    cfg = detectron2_config(find_config(config))
    records, classes = training_records([name])
    stream = TrainingStream(
        records, TrainingMapper(cfg, records), cfg, seed=max(0, cfg.SEED), start=0
    )
    tiles = []
    for sample in map(stream.draw, range(count)):
        photo, instances = photo_from_tensor(sample["image"]), sample["instances"]
        labels = [classes[index][1] for index in instances.gt_classes]
        tiles.append(
            (
                draw_instances(photo, instances.gt_masks.tensor.numpy(), labels),
                Path(sample["file_name"]).name,
            )
        )
    with atomic(output) as scratch:
        contact_sheet(tiles, min(count, 4)).save(scratch, quality=90)
