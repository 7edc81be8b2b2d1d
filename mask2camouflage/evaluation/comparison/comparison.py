"""From what a user names to all that the tables and figures show."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...errors import InputError, check_choice
from ..metrics import BINARY, label
from ..truth import Truth
from .groups import group_notes, groups_of
from .methods import Method, Saved, refuse_repeats, split_name
from .published import PUBLISHED, UNNAMED_FORMS, PublishedRow
from .scoring import Estimate, Options, SetScores, pair_all_sets

RunModel = Callable[[Method, Sequence[Truth]], list[Saved]]
_NO_MASKS = "S and the other binary metrics need maps; AP and counts need instances"


@dataclass
class Group:
    label: str
    photos: list[int]  # How many, in each set.
    estimates: list[dict[tuple[str, str], Estimate]]  # For each set, by method and metric.


@dataclass
class Comparison:
    methods: list[str]
    sets: list[SetScores]
    groups: list[Group]  # All photos come first.
    published: list[PublishedRow]
    notes: list[str]
    resamples: int


def read_truths(arguments: Sequence[str]) -> list[Truth]:
    truths = [Truth(given, title) for title, given in map(split_name, arguments)]
    refuse_repeats([truth.title for truth in truths], "sets")
    return truths


def compare(
    methods: Sequence[Method],
    truths: Sequence[Truth],
    run_model: RunModel,
    options: Options,
    breakdowns: Sequence[str] = (),
    published: str | None = None,
) -> Comparison:
    """Whatever can be refused is refused before a model runs or a map is scored."""
    names = [method.name for method in methods]
    if options.baseline is not None:
        check_choice("--baseline", options.baseline, names)
    if options.resamples < 0:
        raise InputError(f"the number of resamples is 0 or more, not {options.resamples}")
    members = groups_of(truths, breakdowns)
    rows = _published_on(truths, published) if published else []
    paired = {}
    for method in sorted(methods, key=lambda method: not method.results):
        results = method.results or run_model(method, truths)
        paired[method.name] = pair_all_sets(truths, results, options)
    sets = [
        SetScores(truth, {name: paired[name][number] for name in names}, options)
        for number, truth in enumerate(truths)
    ]
    if not any(scores.metrics for scores in sets):
        causes = " ".join([f"{_NO_MASKS}.", *_method_notes(sets)])
        raise InputError(f"these results and sets give none of the scores asked for. {causes}")
    groups = [
        Group(
            title,
            [int(photos.sum()) for photos in marked],
            [scores.estimates(photos) for scores, photos in zip(sets, marked, strict=True)],
        )
        for title, marked in members.items()
    ]
    shown = {(scores.truth.name.title, metric) for scores in sets for metric in scores.metrics}
    rows = [row for row in rows if shown & row.values.keys()]
    notes = _set_notes(sets, options) + group_notes(breakdowns)
    if published:
        notes += _published_notes(rows, shown)
    return Comparison(names, sets, groups, rows, notes, options.resamples)


def _published_on(truths: Sequence[Truth], table: str) -> list[PublishedRow]:
    known = sorted({name for row in PUBLISHED[table] for name, _ in row.values})
    if not any(truth.name.title in known for truth in truths):
        raise InputError(
            f"the published rows are for {', '.join(known)}, and no set here is known as one of "
            "them. If one is, name it so, as in --truth NC4K=PATH"
        )
    return PUBLISHED[table]


def _published_notes(rows: Sequence[PublishedRow], shown: set[tuple[str, str]]) -> list[str]:
    if not rows:
        return ["The papers have no rows for these columns."]
    sources = " and ".join(dict.fromkeys(row.source for row in rows))
    used = {metric for row in rows for _, metric in shown & row.values.keys()}
    note = f"Published rows are copied from {sources}. They are on the full sets."
    return [note] + [UNNAMED_FORMS] * bool(used & set(BINARY) - {"S", "MAE"})


def _method_notes(sets: Sequence[SetScores]) -> list[str]:
    places = defaultdict(list)
    for scores in sets:
        for name, own in scores.method_notes.items():
            for note in own:
                places[name, note].append(scores.truth.title)
    return [f"{name} on {', '.join(titles)}: {note}" for (name, note), titles in places.items()]


def _set_notes(sets: Sequence[SetScores], options: Options) -> list[str]:
    notes = []
    for scores in sets:
        title = scores.truth.title
        notes += [f"{title}: {note}" for note in scores.notes]
        if not scores.metrics:
            notes.append(f"{title}: Left out, as it gives none of these scores.")
    notes += _method_notes(sets)
    if absent := [m for m in options.metrics if not any(m in scores.metrics for scores in sets)]:
        notes.append(f"No set gives {', '.join(map(label, absent))}. {_NO_MASKS}.")
    return notes
