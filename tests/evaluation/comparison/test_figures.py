"""What the figures show, and which files `--output` may write."""

from pathlib import Path

import numpy as np
import pytest
from compared import WRONG, finds, maps, numbered
from drawn import FIRST, SECOND, mask_set, write
from PIL import Image
from support import command, snapshot

from mask2camouflage.evaluation.comparison.comparison import compare, read_truths
from mask2camouflage.evaluation.comparison.figures import curves, side_by_side
from mask2camouflage.evaluation.comparison.methods import find_methods
from mask2camouflage.evaluation.comparison.scoring import Options

GIVEN = ["_$a^$=one", "two", "coco=two.json"]


@pytest.fixture(autouse=True)
def methods(tmp_path, monkeypatch):
    """All fail on p01. They differ on p07 in their maps, and on p05 in their instances."""
    monkeypatch.chdir(tmp_path)
    mask_set(Path("moths"), numbered(8), "instances")
    alike = numbered(8) | {"p01": WRONG}
    maps(Path("one"), alike), finds(Path("one/found.json"), alike)
    maps(Path("two"), alike | {"p07": SECOND})
    finds(Path("two.json"), alike | {"p05": None})


def scored(given=GIVEN, truth="moths"):
    truths = read_truths([truth])
    return compare(find_methods(given, truths), truths, None, Options(resamples=0)).sets[0]


def first_row(figure, columns):
    tiles = (axes.images[0].get_array() for axes in figure.axes[:columns])
    return [np.asarray(tile)[2::5, 2::5] for tile in tiles]


def test_photos_where_the_methods_differ_most_come_first():
    figures = side_by_side(scored(), None)
    (of_maps, photos), (of_instances, others) = figures["maps"], figures["instances"]
    assert (photos[0], others[0], len(photos)) == (7, 5, 6)
    assert [text.get_text() for text in of_maps.texts][:3] == ["Photo", "Truth", "_$a^$"]
    _, *masks = first_row(of_maps, 5)
    assert np.array_equal(np.array(masks) > 127, [FIRST, FIRST, SECOND, FIRST])
    photo, truth, found, missed = first_row(of_instances, 4)
    assert np.array_equal(found, truth) and np.array_equal(missed, photo)
    assert (truth != photo).any(-1)[FIRST].mean() > 0.9


def test_one_method_shows_its_worst_and_bare_masks_no_photo():
    figure, photos = side_by_side(scored(["one"], "moths/instances"), None)["maps"]
    assert photos[0] == 1 and [text.get_text() for text in figure.texts] == ["Truth", "one"]


def test_each_method_keeps_its_colour_among_the_curves():
    of_maps, at_50, _ = curves(scored()).axes
    assert [line.get_color() for line in of_maps.lines] == ["C0", "C1"]
    assert [line.get_color() for line in at_50.lines] == ["C0", "C2"]
    assert of_maps.get_legend().get_texts()[0].get_text() == "_$a^$"
    assert [line.get_xdata()[0] for line in of_maps.lines] == [7 / 8, 6 / 8]
    assert at_50.lines[0].get_ydata()[[0, 50, 90]] == pytest.approx([1, 7 / 8, 0])


def test_the_output_folder(capsys):
    given = ("--truth", "moths", "--output", "out", "--resamples", 0)
    command("compare", *GIVEN, *given, "--photos", "p03", "images/p02.jpg")
    shown = capsys.readouterr()
    assert Path("out/table.txt").read_text() == shown.out
    assert "moths_maps.png shows p03.jpg p02.jpg\n" in shown.err
    assert Path("out/moths_curves.pdf").read_bytes().startswith(b"%PDF")
    assert np.asarray(Image.open("out/moths_instances.png")).std() > 10
    command("compare", "two.json", *given, "--photos", "p03")
    assert not Path("out/moths_maps.png").exists()

    write(Path("out/table.tex"), "my own caption")
    before = snapshot(Path())
    for more, message in (
        ((), r"table\.tex: exists"),
        (("--output", "moths/instances/figures"), "among the photos or truth"),
        (("--output", "two.json"), "is a file"),
        (("--output", "new", "--photos", "3"), "no set has a photo of that name"),
    ):
        with pytest.raises(SystemExit, match=message):
            command("compare", *GIVEN, *given, *more)
    assert snapshot(Path()) == before
