"""A comparison as text, Markdown, LaTeX or CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ...io.files import spreadsheet_text
from ...io.text import markdown_text
from ..metrics import LOWER_IS_BETTER, METRICS, label, printed
from .comparison import Comparison
from .scoring import Estimate
from .tables import BOLD, Row, Table, interval_table, published_name, published_value, score_table

_GAP = "  "
_ROWS_A_PAGE = 36  # With a caption, they fit a page of the article class.
_LATEX_SPECIAL = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After the end of a row, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "(": "{(}",
}
# pdfLaTeX stops at these signs, which the names of ablations often hold.
_MATH_SIGNS = "αβγδεϵζηθικλμνξπρστυφϕχψωΓΔΘΛΞΠΣΦΨΩ≤≥≠≈∞∗−✓"  # noqa: RUF001
_MATH_COMMANDS = r"""
    \alpha \beta \gamma \delta \varepsilon \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu
    \xi \pi \rho \sigma \tau \upsilon \varphi \phi \chi \psi \omega \Gamma \Delta \Theta \Lambda \Xi
    \Pi \Sigma \Phi \Psi \Omega \leq \geq \neq \approx \infty \ast - \surd
"""
_LATEX_SPECIAL |= {
    sign: f"${command}$" for sign, command in zip(_MATH_SIGNS, _MATH_COMMANDS.split(), strict=True)
}


def _spans(table: Table) -> Iterator[tuple[str, int, int]]:
    """Each set's name, its first column and the one after its last."""
    for title, columns in groupby(enumerate(table.headers), lambda column: column[1][0]):
        numbers = [number for number, _ in columns]
        yield title, numbers[0], numbers[-1] + 1


def _width(text: str) -> int:
    """In a terminal's cells."""
    shown = (sign for sign in text if not unicodedata.combining(sign))
    return sum(1 + (unicodedata.east_asian_width(sign) in "WF") for sign in shown)


def _padded(text: str, width: int, left: bool) -> str:
    space = " " * (width - _width(text))
    return text + space if left else space + text


def _text(table: Table, notes: Sequence[str]) -> list[str]:
    def starred(texts: Sequence[tuple[str, bool]]) -> list[str]:
        return [t + " *"[bold] * (n >= table.names) for n, (t, bold) in enumerate(texts)]

    blocks = [[starred([(name, False) for _, name in table.headers])]]
    blocks += [[starred(row) for row in block] for block in table.blocks]
    rows = [row for block in blocks for row in block]
    widths, titles = [max(map(_width, column)) for column in zip(*rows, strict=True)], []
    for title, start, end in _spans(table):
        room = sum(widths[start:end]) + len(_GAP) * (end - start - 1)
        widths[start] += max(0, _width(title) - room)
        titles.append(_padded(title, room, left=True))
    lines = [_GAP.join(titles)] * any(title for title, _ in table.headers)
    rule = _GAP.join("-" * _width(title) for title in titles)
    for block in blocks:
        for row in block:
            cells = (_padded(text, widths[n], n < table.names) for n, text in enumerate(row))
            lines.append(_GAP.join(cells))
        lines.append(rule)
    return [*map(str.rstrip, lines), table.caption.replace(BOLD, "starred"), *notes]


def _markdown(table: Table, notes: Sequence[str]) -> list[str]:
    rows = [[markdown_text(" ".join(filter(None, header))) for header in table.headers]]
    rows.append(["---" + ":" * (n >= table.names) for n in range(len(table.headers))])
    for row in (row for block in table.blocks for row in block):
        names = [markdown_text(cell.text) for cell in row[: table.names]]
        rows.append(names + [f"**{text}**" if bold else text for text, bold in row[table.names :]])
    remarks = filter(None, (table.caption.replace(BOLD, "bold"), *notes))
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return [*lines, "\n" + "\n".join(f"- {markdown_text(remark)}" for remark in remarks)]


def _latex_text(text: str) -> str:
    signs = unicodedata.normalize("NFC", text)
    # Brackets need guarding only at the start of a row.
    escaped = (s if n and s in "[*(" else _LATEX_SPECIAL.get(s, s) for n, s in enumerate(signs))
    return re.sub("-(?=-)", "-{}", "".join(escaped))


def _latex_header(name: str) -> str:
    metric = next((metric for metric in METRICS if label(metric) == name), None)
    if metric is None:
        return _latex_text(name)
    arrow = r"$\downarrow$" if metric in LOWER_IS_BETTER else r"$\uparrow$"
    return re.sub(r"(?<=AP)(\w+)", r"$_{\1}$", name) + arrow


def _latex_number(text: str, bold: bool) -> str:
    text = text.replace("-", "--")  # A dash is as wide as a plus sign.
    return rf"\textbf{{{text}}}" if bold else text


def _latex_float(table: Table, notes: Sequence[str]) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [r"\toprule"]
    if sets := [span for span in _spans(table) if span[0]]:
        titles = (rf"\multicolumn{{{b - a}}}{{c}}{{{_latex_text(name)}}}" for name, a, b in sets)
        lines.append(line([""] * table.names + list(titles)))
        lines.append(" ".join(rf"\cmidrule(lr){{{start + 1}-{end}}}" for _, start, end in sets))
    lines.append(line([(_latex_header if of else _latex_text)(n) for of, n in table.headers]))
    for block in table.blocks:
        lines.append(r"\midrule")
        for row in block:
            names = [_latex_text(cell.text) for cell in row[: table.names]]
            lines.append(line(names + [_latex_number(*cell) for cell in row[table.names :]]))
    columns = "l" * table.names + "c" * (len(table.headers) - table.names)
    caption = " ".join([table.caption.replace(BOLD, "bold"), *notes]).strip()
    return [
        r"\begin{table*} % Needs \usepackage{booktabs,graphicx}.",
        r"\centering",
        rf"\caption{{{_latex_text(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        *lines,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]


def _latex(table: Table, notes: Sequence[str]) -> list[str]:
    """LaTeX cuts off a table that is taller than its page, so a long one becomes several."""
    pages: list[list[list[Row]]] = []
    for block in table.blocks:
        if not pages or sum(map(len, [*pages[-1], block])) > _ROWS_A_PAGE:
            pages.append([])
        pages[-1].append(block)
    return [line for page in pages for line in _latex_float(replace(table, blocks=page), notes)]


_INTERVAL_COLUMNS = ("low", "high", "difference", "difference low", "difference high")


def _interval_fields(metric: str, estimate: Estimate) -> dict[str, str]:
    ends, gain_ends = (pair or (None, None) for pair in (estimate.interval, estimate.gain_interval))
    values = zip(_INTERVAL_COLUMNS, (*ends, estimate.gain, *gain_ends), strict=True)
    return {name: printed(metric, value) for name, value in values if value is not None}


def _csv(comparison: Comparison) -> str:
    """One rectangle: the scores first, then their intervals."""
    broken_down, rows = len(comparison.groups) > 1, []
    columns = [
        (number, metric, f"{scores.truth.heading} {metric}")
        for number, scores in enumerate(comparison.sets)
        for metric in scores.metrics
    ]
    sizes = [f"{scores.truth.heading} photos" for scores in comparison.sets]
    for group in comparison.groups:
        for name in comparison.methods:
            row = {"method": spreadsheet_text(name), "group": group.label}
            row |= dict(zip(sizes, map(str, group.photos), strict=True))
            for number, metric, title in columns:
                if estimate := group.estimates[number].get((name, metric)):
                    row[title] = printed(metric, estimate.value)
                    row |= {
                        f"{title} {k}": v for k, v in _interval_fields(metric, estimate).items()
                    }
            rows.append(row)
    for published in comparison.published:
        row = {"method": published_name(published), "group": comparison.groups[0].label}
        for number, metric, title in columns:
            if (value := published_value(published, comparison.sets[number], metric)) is not None:
                row[title] = printed(metric, value)
        rows.append(row | {"source": f"{published.source}, on the full sets"})
    titles = [title for *_, title in columns]
    keys = ["method", *["group"] * broken_down, *titles, *sizes]
    keys += [f"{t} {end}" for t in titles for end in _INTERVAL_COLUMNS if comparison.resamples]
    keys += ["source"] * bool(comparison.published)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [map(spreadsheet_text, keys), *([row.get(key, "") for key in keys] for row in rows)]
    )
    return text.getvalue()


_LAYOUTS: dict[str, Callable[[Table, Sequence[str]], list[str]]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
}


def formatted(comparison: Comparison, form: str) -> str:
    """CSV has no room for the notes, so whoever shows it must give them too."""
    if form == "csv":
        return _csv(comparison)
    tables = [(score_table(comparison), comparison.notes)]
    if comparison.resamples:
        tables.append((interval_table(comparison), []))
    parts = ("\n".join(filter(None, _LAYOUTS[form](*table))).strip("\n") for table in tables)
    return "\n\n".join(parts) + "\n"
