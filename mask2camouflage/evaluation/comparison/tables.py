"""What the tables hold, whatever their format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..metrics import LOWER_IS_BETTER, MASK_AP, label, printed
from .bootstrap import CONFIDENCE, FEWEST_PHOTOS, Interval
from .comparison import Comparison, Group
from .published import PublishedRow
from .scoring import Estimate, SetScores

BOLD = "{bold}"  # In a caption, it stands for the format's way to stress a cell.


class Cell(NamedTuple):
    text: str = "-"
    bold: bool = False


Row = list[Cell]


@dataclass
class Table:
    caption: str
    headers: list[tuple[str, str]]  # Each column's set, if it has one, and its own name.
    names: int  # So many columns hold names. The others hold numbers.
    blocks: list[list[Row]]


def published_name(row: PublishedRow) -> str:
    return f"{row.name} (published)"


def published_value(row: PublishedRow, scores: SetScores, metric: str) -> float | None:
    return row.values.get((scores.truth.name.title, metric))


def _is_like_published(scores: SetScores, metric: str) -> bool:
    return scores.truth.is_benchmark and not (metric in MASK_AP and scores.truth.binary.any())


def _column(metric: str, values: Sequence[float | None], rivals: int) -> list[Cell]:
    """The first `rivals` values compete. Those that print as the best does are all bold."""
    contest = [value for value in values[:rivals] if value is not None]
    choose = min if metric in LOWER_IS_BETTER else max
    best = printed(metric, choose(contest)) if len(contest) > 1 else None
    texts = [None if value is None else printed(metric, value) for value in values]
    return [Cell(t, t == best and n < rivals) if t else Cell() for n, t in enumerate(texts)]


def _score_rows(comparison: Comparison, group: Group, published: list[PublishedRow]) -> list[Row]:
    methods, broken_down = comparison.methods, len(comparison.groups) > 1
    columns = [[Cell(name) for name in (*methods, *map(published_name, published))]]
    if broken_down:
        columns.insert(0, [Cell(group.label)] * len(columns[0]))
    for scores, photos, estimates in zip(
        comparison.sets, group.photos, group.estimates, strict=True
    ):
        if broken_down and scores.metrics:
            columns.append([Cell(str(photos))] * len(methods) + [Cell()] * len(published))
        for metric in scores.metrics:
            own = (estimates.get((name, metric)) for name in methods)
            values = [None if estimate is None else estimate.value for estimate in own]
            values += [published_value(row, scores, metric) for row in published]
            rivals = len(values) if _is_like_published(scores, metric) else len(methods)
            columns.append(_column(metric, values, rivals))
    return [list(row) for row in zip(*columns, strict=True)]


def score_table(comparison: Comparison) -> Table:
    broken_down, count = len(comparison.groups) > 1, len(comparison.methods)
    headers = [("", "group")] * broken_down + [("", "method")]
    for scores in (scores for scores in comparison.sets if scores.metrics):
        own = ["photos"] * broken_down + [label(metric) for metric in scores.metrics]
        headers += [(scores.truth.heading, name) for name in own]
    whole, *parts = comparison.groups
    rows = _score_rows(comparison, whole, comparison.published)
    blocks = [rows[:count], rows[count:], *(_score_rows(comparison, part, []) for part in parts)]
    caption = f"The best in each column is {BOLD}." if len(rows) > 1 else ""
    if comparison.published and not all(
        _is_like_published(scores, metric)
        for scores in comparison.sets
        for metric in scores.metrics
        if any(published_value(row, scores, metric) for row in comparison.published)
    ):
        caption += " Published rows do not compete where the set here is not theirs."
    return Table(caption, headers, 1 + broken_down, [block for block in blocks if block])


def _with_interval(metric: str, value: float, interval: Interval | None, sign: str) -> str:
    ends = ", ".join(printed(metric, end, sign) for end in interval or ())
    return printed(metric, value, sign) + f" [{ends}]" * bool(interval)


def _interval_cell(metric: str, estimate: Estimate | None) -> Cell:
    if estimate is None:
        return Cell()
    if estimate.gain is None:
        return Cell(_with_interval(metric, estimate.value, estimate.interval, "-"))
    spread = estimate.gain_interval
    text = _with_interval(metric, estimate.gain, spread, "+")
    return Cell(text, bool(spread and spread.excludes_zero))


def interval_table(comparison: Comparison) -> Table:
    broken_down, blocks, bare = len(comparison.groups) > 1, [], False
    for number, scores in enumerate(comparison.sets):
        for group in comparison.groups:
            estimates, rows = group.estimates[number], []
            names = [scores.truth.heading] + [group.label] * broken_down
            bare |= any(estimate.interval is None for estimate in estimates.values())
            for metric in scores.metrics:
                if any(own := [estimates.get((name, metric)) for name in comparison.methods]):
                    cells = [_interval_cell(metric, estimate) for estimate in own]
                    rows.append([*map(Cell, [*names, label(metric)]), *cells])
            blocks.append(rows)
    caption = f"{CONFIDENCE}% intervals from {comparison.resamples} resamples of the photos."
    if len(comparison.methods) > 1:
        caption += (
            " A signed number is the paired difference from the row's baseline. It is "
            f"{BOLD} if its interval excludes 0; the others may be chance."
        )
    caption += f" Fewer than {FEWEST_PHOTOS} photos give no interval." * bare
    labels = ["set"] + ["group"] * broken_down + ["score"]
    headers = [("", name) for name in (*labels, *comparison.methods)]
    return Table(caption, headers, len(labels), [block for block in blocks if block])
