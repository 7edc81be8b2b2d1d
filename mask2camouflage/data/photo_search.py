"""Finding the photos that an annotation file names."""

from pathlib import Path, PurePosixPath

from ..io.files import portable_name, visible_files
from ..io.photos import PHOTO_SUFFIXES
from .public_sets import JSON_NAMES, standard_sources
from .source import PHOTO_FOLDERS, Source, subfolder


def find_photos(names: list[str], folders: tuple[Path, ...]) -> dict[str, Path]:
    """Each name's file, in the folder where most are found.

    A name may carry the folders of the machine that wrote it, so ever shorter tails are tried.
    """
    best: dict[str, Path] = {}
    for folder in folders:
        here = {portable_name(path.name): path for path in visible_files(folder, PHOTO_SUFFIXES)}
        found = {}
        for name in names:
            parts = PurePosixPath(name).parts
            tails = (folder.joinpath(*parts[start:]) for start in range(len(parts) - 1))
            if path := next(filter(Path.is_file, tails), here.get(parts[-1])):
                found[name] = path
        if len(set(found.values())) > len(set(best.values())):
            best = found
        if len(set(best.values())) == len(set(names)):
            break
    return best


def json_source(file: Path) -> Source:
    """A COCO file, with the places where its photos may be."""
    # annotations/instances_site_a.json goes with images/site_a in CVAT, and with site_a in COCO.
    words = file.stem.split("_")
    subsets = ["_".join(words[start:]) for start in range(len(words))]
    folders = [
        folder for parent in file.parents[:2] if (folder := subfolder(parent, PHOTO_FOLDERS))
    ]
    known = [
        source.photos[0]
        for name, files in JSON_NAMES.items()
        if file.name in files
        for root in file.parents[:4]
        for source in standard_sources(root, name)
    ]
    places = [
        *known,
        file.parent,
        *(folder / subset for folder in (*folders, *file.parents[:2]) for subset in subsets),
        *folders,
        *file.parents[1:2],
    ]
    return Source(tuple(filter(Path.is_dir, places)), file)
