"""The README.md of a shared model. It names none of the user's files, folders or data sets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from huggingface_hub import EvalResult, ModelCardData
from yacs.config import CfgNode

from ..io.scores import SetScores
from ..io.text import markdown_text, one_line
from .facts import added_parts, facts

# How the shipped weights' terms begin. They bind whatever is made from those weights.
NON_COMMERCIAL = "non-commercial use only (CC BY-NC 4.0)"
_HUB_LICENCES = re.compile(r"mit|apache-2\.0|bsd-[23]-clause|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0")
_TASK = "image-segmentation"
# Each score's title, and its decimals as in the papers.
_COLUMNS = {
    "segm/AP": ("AP", 1),
    "segm/AP50": ("AP50", 1),
    "segm/AP75": ("AP75", 1),
    "binary/S": ("S", 3),
    "binary/wF": ("weighted F", 3),
    "binary/meanE": ("mean E", 3),
    "binary/maxE": ("max E", 3),
    "binary/meanF": ("mean F", 3),
    "binary/MAE": ("MAE", 3),
    "empty/false_alarms": ("false alarms, %", 1),
}
_USE = """\
Install Mask2Camouflage, and name this repository, or a copy of this folder, as the model:

```sh
mask2camouflage predict photos/ --model hf://OWNER/REPO
```

```python
from mask2camouflage import Predictor

result = Predictor("hf://OWNER/REPO")("photo.jpg")
```"""


def licence_of(terms: str) -> str:
    """The hub's name for them."""
    if NON_COMMERCIAL in terms:
        return "cc-by-nc-4.0"
    name = "-".join(terms.lower().split())
    return name if _HUB_LICENCES.fullmatch(name) else "other" if terms else "unknown"


def _titles(sets: Sequence[SetScores]) -> Iterator[str]:
    """A set's own name is a path or a private project's, unless it is a public benchmark's."""
    numbers = count(1)
    for scores in sets:
        title = scores.benchmark or ("held-out set" if scores.name == "holdout" else "")
        title = title or f"own set {next(numbers)}"
        yield title + (f", {scores.photos} photos" if scores.photos else "")


@dataclass
class Card:
    title: str
    cfg: CfgNode
    terms: str
    parameters: int
    scores: Sequence[SetScores]
    trunk_by_name: bool  # The weight file leaves the trunk out.
    remarks: Sequence[str] = ()  # On the scores.

    def _shown(self) -> list[tuple[str, SetScores]]:
        sets = [scores for scores in self.scores if _COLUMNS.keys() & scores.values.keys()]
        return list(zip(_titles(sets), sets, strict=True))

    def _metadata(self) -> str:
        results = [
            EvalResult(
                _TASK,
                re.sub(r"\W+", "-", title.lower()),
                title,
                key.replace("/", "_"),
                round(scores.values[key], decimals),
                metric_name=name,
            )
            for title, scores in self._shown()
            for key, (name, decimals) in _COLUMNS.items()
            if key in scores.values
        ]
        data = ModelCardData(
            library_name="mask2camouflage",
            pipeline_tag=_TASK,
            license=licence_of(self.terms),
            tags=["camouflaged-object-detection"],
            model_name=one_line(self.title) if results else None,
            eval_results=results or None,
        )
        return f"---\n{data.to_yaml()}\n---"

    def _about(self) -> str:
        about = facts(self.cfg, self.terms) | {"parameters": f"{self.parameters / 1e6:.1f} M"}
        del about["terms"]
        if self.trunk_by_name:
            about["trunk"] = "not in this folder; it is downloaded by name, under its own terms"
        if parts := added_parts(self.cfg):
            about["also needs"] = f"the code that registers {', '.join(parts)}"
        return "\n".join(f"- {name}: {markdown_text(text)}" for name, text in about.items())

    def _scores(self) -> str:
        if not (shown := self._shown()):
            return "No scores of these weights were on record when this card was written."
        columns = {key: x for key, x in _COLUMNS.items() if any(key in s.values for _, s in shown)}
        rows = [["set", *(name for name, _ in columns.values())], ["---"] * (len(columns) + 1)]
        notes = list(self.remarks)
        for title, (_, values, photos, own_notes, _) in shown:
            cells = (
                f"{values[key]:.{n}f}" if key in values else "" for key, (_, n) in columns.items()
            )
            rows.append([title, *cells])
            # A note may list the names of the truth's classes.
            notes += [f"{title}: " + re.sub(r"\[.*\]", "other classes", x) for x in own_notes]
            if photos is None:
                notes.append(f"{title}: its size is not on record, so it may be only a sample.")
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        method = "AP is COCO's, on masks. The foreground maps' scores are PySODMetrics'."
        return "\n\n".join(
            [method, table, "\n".join(f"- {markdown_text(x)}" for x in notes)]
        ).strip()

    def text(self) -> str:
        terms = self.terms or "none stated. Those of the training photos may still apply."
        sections = [
            self._metadata(),
            f"# {markdown_text(self.title)}",
            "This model finds camouflaged objects in photos.",
            self._about(),
            "## Use",
            _USE,
            "## Scores",
            self._scores(),
            "## Terms",
            f"Terms of use: {markdown_text(terms)}",
        ]
        return "\n\n".join(sections) + "\n"
