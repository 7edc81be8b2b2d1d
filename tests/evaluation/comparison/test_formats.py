"""Each format, as its own reader sees it; and the published rows, as the papers print them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from compared import WRONG, WRONG_MAE, finds, maps, numbered, printed, rows
from drawn import mask_set
from markdown_it import MarkdownIt
from support import shared

from mask2camouflage.evaluation import set_names
from mask2camouflage.evaluation.comparison.published import PUBLISHED

NAMES = ["[1] a_b & 5% #$x$", "*c* | _d_ {e}^~\\", "<b>f</b> `g` --h", "(i) &amp; é", "μ ≤ 1", "+1"]


@pytest.fixture(autouse=True)
def methods(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mask_set(Path("NC4K"), numbered(2), "instances")
    maps(Path("good"), numbered(2)), finds(Path("good/found.json"), numbered(2))
    maps(Path("bad"), numbered(2, WRONG))


def odd_names(*more):
    return *(f"{name}=bad" for name in NAMES), "good", "--truth", "N_1 & 2%=NC4K", *more


def markdown_rows(text):
    """Of the first table: each cell's text as it is shown, and whether it is bold."""
    tokens, table = MarkdownIt().enable(["table", "strikethrough"]).parse(text), []
    for token in tokens[: [token.type for token in tokens].index("table_close")]:
        if token.type == "tr_open":
            table.append([])
        elif token.type == "inline":
            plain = "".join(part.content for part in token.children if part.type == "text")
            table[-1].append((plain, any(part.type == "strong_open" for part in token.children)))
    return table


def test_markdown(capsys):
    given = odd_names("--format", "markdown", "--metrics", "S", "MAE")
    head, *bad, good = markdown_rows(printed(capsys, *given))
    assert head[1] == ("N_1 & 2% sample S", False)
    assert [row[0] for row in bad] == [(name, False) for name in NAMES]
    assert bad[0][2] == (WRONG_MAE, False) and good[1:] == [("1.000", True), ("0.000", True)]


def test_csv(capsys):
    table = rows(capsys, *odd_names())
    assert list(table) == [*NAMES[:-1], "'+1", "good"]
    assert all(None not in row and None not in row.values() for row in table.values())


def test_text_keeps_its_columns(capsys):
    given = ("a=bad", "網=good", "c=good", "--truth", "NC4K", "--metrics", "MAE", "--resamples", 0)
    assert printed(capsys, *given).splitlines() == [
        "        NC4K sample",
        "method         MAE",
        "------  -----------",
        "a            0.195",
        "網           0.000*",
        "c            0.000*",
        "------  -----------",
        "The best in each column is starred.",
        "NC4K: These 2 photos are a sample, not the full benchmark of 4121.",
    ]


def test_latex_escapes_names(capsys):
    text = printed(capsys, *odd_names("--format", "latex", "--metrics", "AP50", "MAE"))
    assert r"{[}1] a\_b \& 5\% \#\$x\$ & -- & 0.195 \\" in text
    assert (
        r"{*}c* \textbar{} \_d\_ \{e\}\textasciicircum{}\textasciitilde{}\textbackslash{}" in text
    )
    assert r"good & 100.0 & \textbf{0.000} \\" in text and r"AP$_{50}$$\uparrow$" in text
    assert r"\multicolumn{2}{c}{N\_1 \& 2\% sample}" in text


def test_latex_sets_greek_letters_and_relations_as_mathematics(capsys):
    text = printed(capsys, "λ ≥ 2, Δω=bad", "--truth", "NC4K", "--format", "latex")
    assert r"$\lambda$ $\geq$ 2, $\Delta$$\omega$ &" in text and text.isascii()


def test_latex_compiles(capsys):
    finder = shutil.which("kpsewhich")
    if not finder or subprocess.run([finder, "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("needs LaTeX with booktabs")
    tables = printed(
        capsys, *odd_names("--format", "latex", "--published", "--by", "size", "count")
    )
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text(start + tables + r"\end{document}", "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    assert done.returncode == 0 and not re.search(b"Overfull|too large", done.stdout), done.stdout


def test_published_rows_compete_only_on_the_full_set(monkeypatch, capsys):
    given = ("bad", "bad2=bad", "--truth", "NC4K", "--published", "--format", "markdown")

    def bold_in_s():
        _, *body = markdown_rows(text := printed(capsys, *given))
        assert "Liu et al. (PRCV 2024). They are on the full sets." in text
        assert len(body) == 12 and body[-1][1][0] == "0.863"
        return [row[0][0] for row in body if row[1][1]]

    assert bold_in_s() == ["bad", "bad2"]
    monkeypatch.setitem(set_names.BENCHMARK_SIZES, "NC4K", 2)
    assert bold_in_s() == ["STANet (published)"]


def test_published_rows_in_csv(capsys):
    table = rows(capsys, "good", "--truth", "NC4K", "--published", "backbones")
    row = table["Mask2Camouflage, Swin-S (published)"]
    assert (row["NC4K sample AP"], row["NC4K sample AP50"]) == ("61.1", "")
    assert row["source"] == "Table 3 of Phung and Shuai (ACCV 2024), on the full sets"
    assert not table["good"]["source"]


@pytest.mark.parametrize(
    ("table", "author", "paper", "first", "last"),
    [
        ("main", "Phung", "mask2camouflage", "Two-stages", "Table 1:"),
        ("ablations", "Phung", "mask2camouflage", "Dasenne", "Table 2:"),
        ("backbones", "Phung", "mask2camouflage", "Methods\tBackbone", "Table 3:"),
        ("main", "Liu", "stanet", "Table 1.", "4.2 Datasets"),
        ("ablations", "Liu", "stanet", "Table 2.", "NO.®, all"),
    ],
)
def test_the_published_rows_are_the_papers(table, author, paper, first, last):
    text = shared(f"papers/{paper}.txt").read_text("utf-8").replace("0.0.763", "0.763")
    lines = text.split(first)[1].split(last)[0].splitlines()
    theirs = [(line, values) for line in lines if (values := re.findall(r"\d+\.\d+", line))]
    ours = [row for row in PUBLISHED[table] if author in row.source]
    for row, (line, values) in zip(ours, theirs, strict=True):
        assert list(row.values.values()) == [float(value) for value in values[: len(row.values)]]
        assert table != "main" or line.startswith((row.name, "Ours"))
