"""Where a method keeps its results for each set."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from ...config.zoo import SCHEME, find_config
from ...errors import InputError
from ...io.files import is_result_folder, portable_name, visible_files
from ...io.hub import is_address
from ...io.model_files import has_model_suffix, holds_weights
from ...io.photos import PHOTO_SUFFIXES
from ...io.result_folder import current_predictions
from ..set_names import MENTIONED, SAME, closeness
from ..truth import Truth

SET = "{set}"  # In a path, it stands for each set's name.
_DETECTRON2_FOLDER = "inference"
_CONFIGS = (".yaml", ".yml")
_MAC_FOLDER = "__MACOSX"
# Names that say nothing of the method, so that the folder above names the row.
_UNTELLING = {
    *(_DETECTRON2_FOLDER, "coco_instances_results", "predictions", "foreground"),
    *("model", "model_final", "model_best"),
}


class Saved(NamedTuple):
    """A method's results on one set."""

    maps: Path | None = None  # A folder.
    instances: Path | None = None  # A COCO file.

    @classmethod
    def by_predict(cls, folder: Path) -> "Saved":
        return cls(folder, current_predictions(folder))


@dataclass
class Method:
    name: str
    given: str
    results: list[Saved] = field(default_factory=list)  # For each set; none if it has yet to run.
    weights: str | None = None  # For a model that is given as a config.


def split_name(argument: str) -> tuple[str | None, str]:
    """NAME=PATH. Either may hold that sign too, as lr=0.1 does, so a path that exists decides."""
    parts = argument.split("=")
    cuts = [("=".join(parts[:n]), "=".join(parts[n:])) for n in range(len(parts))]
    found = (cut for cut in cuts if _exists(cut[1].partition(SET)[0] or "."))
    name, given = next(found, cuts[min(1, len(cuts) - 1)])
    if not given:
        raise InputError(f"{argument!r} names no file or folder")
    return " ".join(name.split()) or None, given


def refuse_repeats(names: Sequence[str], kind: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} {kind} are called {name}; name each, as in NAME=PATH")


def find_methods(arguments: Sequence[str], truths: Sequence[Truth]) -> list[Method]:
    named = [split_name(argument) for argument in arguments]
    choices = [[name] if name else _names_for(given, truths) for name, given in named]
    methods = []
    for number, (_, given) in enumerate(named):
        own, taken = choices[number], {n for o in choices if o is not choices[number] for n in o}
        name = next((name for name in own if name not in taken), own[0])
        methods.append(_method(name, given, truths))
    refuse_repeats([method.name for method in methods], "methods")
    return methods


def _names_for(given: str, truths: Sequence[Truth]) -> list[str]:
    """Ever longer ends of its path."""
    path = Path(given).expanduser()
    if not (SET in given or _exists(given)):
        return [given]
    path = Path(os.path.abspath(path))  # noqa: PTH100  A link's own name is the one to show.
    parts = [*path.parts[1:-1], path.name if path.is_dir() else path.stem]
    parts = [part.replace(SET, "").strip("_-. ") if SET in part else part for part in parts]
    titles = {name.casefold() for truth in truths for name in (truth.title, truth.name.title)}
    telling = [part for part in parts if part and part.casefold() not in _UNTELLING | titles]
    ends = ["/".join(telling[start:]) for start in reversed(range(len(telling)))]
    # The last tells apart a run's best and final weights.
    return [*ends, f"{ends[0]}/{parts[-1]}"] if ends else [given]


def _exists(given: str) -> bool:
    return os.path.exists(Path(given).expanduser())  # noqa: PTH110  Even for what is no path.


def _method(name: str, given: str, truths: Sequence[Truth]) -> Method:
    path = Path(given).expanduser()
    if SET in given:
        results = [_at_pattern(str(path), truth) for truth in truths]
    elif path.suffix.lower() == ".json" and path.is_file():
        results = _shared_out(path, [Saved(instances=path)] * len(truths), truths)
    # Another project's run folder holds weights too, but of no network of ours.
    elif path.is_dir() and not any(path.glob("*.safetensors")):
        results = _in_folder(path, truths)
    else:
        return _model(name, given)
    if any(map(any, results)):
        return Method(name, given, results)
    if holds_weights(path):
        return Method(name, given)
    raise InputError(
        f"{given}: holds no maps or COCO results for {' or '.join(t.title for t in truths)}. "
        f"Expected METHOD/SET/*.png or METHOD/SET.json; for another layout, put {SET} in the path"
    )


def _model(name: str, given: str) -> Method:
    """A mistyped name is refused now, not after the other models have run."""
    if Path(given).expanduser().is_file() and not (
        has_model_suffix(given) or given.endswith(_CONFIGS)
    ):
        raise InputError(
            f"{given}: is neither COCO results (.json) nor a model. For maps, name their folder; "
            "an archive must be unpacked first"
        )
    if _exists(given) or is_address(given) or given.startswith(SCHEME):
        return Method(name, given)
    config, _, weights = given.partition("+")
    if weights and not (_exists(weights) or is_address(weights)):
        raise InputError(f"{given}: no such file or folder, nor is there {weights}")
    if not weights and (has_model_suffix(given) or given.lower().endswith(".json")):
        raise InputError(f"{given}: no such file")
    find_config(config)
    return Method(name, config, weights=weights or None)


def _at_pattern(pattern: str, truth: Truth) -> Saved:
    spellings = [truth.title, truth.title.lower(), truth.name.title, truth.name.title.lower()]
    paths = (Path(pattern.replace(SET, name)) for name in spellings)
    if not (path := next(filter(Path.exists, paths), None)):
        return Saved()
    return Saved(instances=path) if path.is_file() else _at(path, truth)


def _in_folder(folder: Path, truths: Sequence[Truth]) -> list[Saved]:
    """In entries that are named after the sets, or else in the folder itself."""
    named = _by_set(folder, truths)
    return named or _shared_out(folder, [_at(folder, truth) for truth in truths], truths)


def _by_set(folder: Path, truths: Sequence[Truth]) -> list[Saved] | None:
    if is_result_folder(folder):
        return None
    entries = [
        entry
        for place in (folder, folder / _DETECTRON2_FOLDER)
        for entry in sorted(place.glob("[!.]*"))
        if entry.is_dir() or entry.suffix.lower() == ".json"
    ]
    if any(map(any, named := [_among(entries, truth) for truth in truths])):
        return named
    # An unpacked archive often wraps them in a folder or two.
    inner = [entry for entry in entries if entry.name != _MAC_FOLDER]
    wrapped = len(inner) == 1 and inner[0].is_dir() and not inner[0].is_symlink()
    if wrapped and not visible_files(folder, PHOTO_SUFFIXES, recursive=False):
        return _by_set(inner[0], truths)
    return None


def _shared_out(path: Path, results: list[Saved], truths: Sequence[Truth]) -> list[Saved]:
    """One file or folder for several sets, which may each have a 1.jpg."""
    named = [_rank(path, truth) > MENTIONED for truth in truths]
    if any(named):
        results = [saved if own else Saved() for saved, own in zip(results, named, strict=True)]
    if is_result_folder(path if path.is_dir() else path.parent):  # It knows photos by content.
        return results
    seen: dict[str, Path] = {}
    for truth in compress(truths, map(any, results)):
        for photo in truth.photos:
            if seen.get(photo.stem, photo) != photo:
                raise InputError(
                    f"{path}: names do not tell whether a result is for {photo} or for "
                    f"{seen[photo.stem]}; keep each set's results under its name"
                )
        seen |= {photo.stem: photo for photo in truth.photos}
    return results


def _rank(entry: Path, truth: Truth) -> int:
    name = entry.name if entry.is_dir() else entry.stem
    return max(closeness(name, title) for title in (truth.title, truth.name.title))


def _among(entries: list[Path], truth: Truth) -> Saved:
    ranks = {entry: _rank(entry, truth) for entry in entries}
    found = {entry: _at(entry, truth) for entry in entries if ranks[entry]}
    chosen = []
    for kind in range(len(Saved._fields)):
        rivals = [entry for entry in found if found[entry][kind]]
        rivals = [entry for entry in rivals if ranks[entry] == max(map(ranks.__getitem__, rivals))]
        chosen.append(found[_only(rivals, truth)][kind] if rivals else None)
    return Saved(*chosen)


def _only(rivals: list[Path], truth: Truth) -> Path:
    if len(rivals) > 1:
        raise InputError(
            f"{rivals[0].parent}: {' and '.join(path.name for path in rivals)} may each hold the "
            f"results for {truth.title}. Name one, with {SET} in its path if there are several sets"
        )
    return rivals[0]


def _at(path: Path, truth: Truth) -> Saved:
    """What a file or folder holds for this set."""
    if path.is_file():
        meant = _holds_detections(path, or_faulty=_rank(path, truth) == SAME)
        return Saved(instances=path) if meant else Saved()
    if is_result_folder(path):
        return Saved.by_predict(path)
    if truth.name.split and (path / truth.name.split).is_dir():
        return _at(path / truth.name.split, truth)
    listed = (place.glob("[!.]*.json") for place in (path, path / _DETECTRON2_FOLDER))
    files = sorted(file for files in listed for file in files if _holds_detections(file))
    # Below a COCO file, pictures are more likely to be drawings of its masks.
    pictures = visible_files(path, PHOTO_SUFFIXES, recursive=not files)
    stems = {portable_name(photo.stem) for photo in truth.photos}
    has_maps = any(portable_name(picture.stem) in stems for picture in pictures)
    named_so = bool(pictures and not files and _rank(path, truth))
    return Saved(path if has_maps or named_so else None, _only(files, truth) if files else None)


def _holds_detections(file: Path, or_faulty: bool = False) -> bool:
    """Unlike a file of metrics, of boxes or of truth. A faulty one is read so as to be reported."""
    content = file.read_bytes().replace(b"\0", b"")  # Windows's shell writes UTF-16.
    if or_faulty and (b'"image_id"' in content or not content.strip()):
        return True
    return content.strip() == b"[]" or (b'"segmentation"' in content and b'"score"' in content)
