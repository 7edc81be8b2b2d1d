"""Intervals, groups, classes and false alarms."""

from pathlib import Path

import numpy as np
import pytest
from compared import WRONG, WRONG_MAE, finds, maps, numbered, printed, rows
from drawn import FIRST, HEIGHT, SECOND, WIDTH, box, coco, mask_set, photo, write
from scipy import stats

from mask2camouflage.evaluation.comparison.bootstrap import interval, resampled
from mask2camouflage.evaluation.resampling import mean_over
from mask2camouflage.evaluation.saved_results import evaluate
from mask2camouflage.io import rle

NOTHING = np.zeros_like(FIRST)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Mean:
    def __init__(self, values):
        self.values = values

    def on(self, counts, metrics):
        return {"S": mean_over(counts, self.values)}


def test_the_interval_is_scipys_paired_one():
    rng = np.random.default_rng(0)
    first, photos = rng.normal(size=200), np.arange(200) % 4 > 0
    second = first + rng.exponential(0.05, 200) + 9 * ~photos
    draws = resampled({"a": Mean(first), "b": Mean(second)}, photos, ["S"], 4010)
    expected = stats.bootstrap(
        (first[photos], second[photos]),
        lambda a, b, axis: b.mean(axis) - a.mean(axis),
        paired=True,
        method="percentile",
        random_state=0,
    )
    assert len(set(draws["a", "S"])) == 4010
    assert interval(draws["b", "S"] - draws["a", "S"]) == pytest.approx(
        tuple(expected.confidence_interval), abs=6e-4
    )


def test_a_gain_on_one_photo_is_no_finding(capsys):
    mask_set(Path("moths"), numbered(30), "instances")
    for name, wrong in {"old": 15, "lucky": 14, "better": 0, "same": 15}.items():
        finds(Path(f"{name}.json"), numbered(30) | numbered(wrong, None))
    given = ("old.json", "lucky.json", "better.json", "same.json", "--truth", "moths")
    given += ("--metrics", "AP", "--resamples", 200)
    table = rows(capsys, *given)
    gains = {
        name: [row[f"moths AP difference{end}"] for end in ("", " low", " high")]
        for name, row in table.items()
    }
    assert gains["old"] == [""] * 3 and gains["same"] == ["0.0"] * 3
    assert gains["lucky"][:2] == ["3.0", "0.0"] and float(gains["better"][1]) > 25
    assert float(table["old"]["moths AP low"]) < 40 < 60 < float(table["old"]["moths AP high"])
    last = printed(capsys, *given, "--format", "markdown").split("| moths | AP |")[1].split("|")
    assert ["**" in cell for cell in last[:4]] == [False, False, True, False]
    turned = rows(capsys, *given, "--baseline", "better")
    assert turned["old"]["moths AP difference high"] == f"-{gains['better'][1]}"


def test_a_few_photos_give_no_interval(capsys):
    mask_set(Path("moths"), numbered(3))
    maps(Path("bad"), numbered(3, WRONG))
    text = printed(capsys, "bad", "moths/masks", "--truth", "moths")
    assert f"-{WRONG_MAE}" in text and "[" not in text and "Fewer than 10 photos" in text


def test_a_group_scores_as_a_set_of_its_own(capsys):
    speck, large = NOTHING.copy(), NOTHING.copy()
    speck[:5, :5] = large[:40, :40] = True
    three = FIRST * 1 + SECOND * 2 + box(60, 2) * 3
    truth = {
        "COD10K-CAM-1-Aquatic-3-Crab-1": speck,
        "COD10K-CAM-1-Aquatic-3-Crab-2": three.astype(np.uint8),
        "COD10K-CAM-3-Flying-9-Owl-3": large,
        "COD10K-CAM-3-Flying-9-Owl-4": FIRST,
        "stray": FIRST,
        "empty": NOTHING,
    }
    found = dict(zip(truth, [WRONG, FIRST, large, box(12), WRONG, FIRST], strict=True))
    mask_set(Path("moths"), truth, "instances")
    maps(Path("M"), found), finds(Path("M/found.json"), found)
    table = rows(capsys, "M", "--truth", "moths", "--by", "size", "count", "superclass")
    groups = {
        **{"all": range(6), "no object": [5]},
        **{"under 2%": [0], "2 to 10%": [1, 3, 4], "10% or more": [2]},
        **{"1 object": [0, 2, 3, 4], "3 or more": [1]},
        **{"Aquatic": [0, 1], "Flying": [2, 3], "superclass not known": [4]},
    }
    assert {group for group, _ in table} == set(groups)
    for number, (group, members) in enumerate(groups.items()):
        names = [list(truth)[n] for n in members]
        alone = mask_set(Path(f"part{number}"), {name: truth[name] for name in names}, "instances")
        ap = evaluate(Path("M/found.json"), str(alone)).summary.get("AP")
        row, binary = table[group, "M"], evaluate(Path("M"), str(alone)).summary
        assert row["moths photos"] == str(len(members))
        assert row["moths AP"] == ("" if ap is None else f"{ap:.1f}")
        assert [row[f"moths {m}"] for m in ("S", "maxE")] == [
            f"{binary[m]:.3f}" for m in ("S", "maxE")
        ]


@pytest.mark.parametrize(("by", "needs"), [("count", "instance masks"), ("superclass", "COD10K")])
def test_groups_are_not_guessed(by, needs, capsys):
    mask_set(Path("moths"), {"a": FIRST | SECOND})
    with pytest.raises(SystemExit, match=f"needs {needs}"):
        printed(capsys, "moths/masks", "--truth", "moths", "--by", by)


def test_ap_against_binary_masks_is_shown_only_where_needed(capsys):
    mask_set(Path("moths"), {"a": FIRST})
    maps(Path("M"), {"a": FIRST}), finds(Path("M/found.json"), {"a": FIRST})
    assert "AP" not in printed(capsys, "M", "--truth", "moths")
    assert "not the papers' AP" in printed(capsys, "M/found.json", "--truth", "moths")
    assert "not the papers' AP" in printed(capsys, "M", "--truth", "moths", "--metrics", "AP")


def test_ap_without_classes(capsys):
    photo(Path("moths/a.jpg"))
    objects = [{"score": 0.9}, {"score": 0.8, "category_id": 2, "segmentation": rle.encode(SECOND)}]
    files = {
        "moths/labels": ["moth", "frog"],
        "swapped": ["frog", "moth"],
        "other": ["cod", "eel"],
    }
    for name, classes in files.items():
        write(Path(f"{name}.json"), coco(["a.jpg"], objects, classes))
    finds(Path("plain.json"), {"a": FIRST})

    def aps(*given):
        return [row["moths AP"] for row in rows(capsys, *given, "--truth", "moths").values()]

    assert aps("swapped.json") == ["0.0"]
    assert aps("swapped.json", "other.json", "--no-classes") == ["100.0", "100.0"]
    assert aps("swapped.json", "plain.json") == ["100.0", "50.5"]
    text = printed(capsys, "swapped.json", "plain.json", "--truth", "moths")
    assert "all classes as one, as not every method has classes" in text


def test_counts_and_false_alarms(capsys):
    two = (FIRST * 1 + SECOND * 2).astype(np.uint8)
    truth = dict(zip("abcdefg", [FIRST, FIRST, two, two, *[NOTHING] * 3], strict=True))
    found = dict(zip(truth, [FIRST, WRONG, FIRST, None, FIRST, None, None], strict=True))
    mask_set(Path("moths"), truth, "instances")
    finds(Path("sure.json"), found), finds(Path("unsure.json"), found, score=0.49)
    levels = zip(truth, [255, 255, 255, 255, 128, 200, 127], strict=True)
    maps(Path("M"), {name: FIRST * np.uint8(level) for name, level in levels})
    metrics = ("right_count", "nothing_found", "false_alarms")
    table = rows(capsys, "sure.json", "unsure.json", "M", "--truth", "moths", "--metrics", *metrics)
    assert [[row[f"moths {metric}"] for metric in metrics] for row in table.values()] == [
        ["50.0", "25.0", "33.3"],
        ["0.0", "100.0", "0.0"],
        ["", "", "66.7"],
    ]


def test_cocos_sizes(capsys):
    large = np.zeros((HEIGHT, WIDTH), bool)
    large[:40, :40] = True
    mask_set(Path("moths"), {"a": FIRST, "b": large}, "instances")
    finds(Path("M.json"), {"a": None, "b": large})
    row = rows(capsys, "M.json", "--truth", "moths", "--metrics", "APs", "APm", "APl")["M"]
    assert (row["moths APs"], row["moths APm"]) == ("0.0", "100.0") and "moths APl" not in row


def test_masks_of_0_and_1_raise_false_alarms(capsys):
    mask_set(Path("moths"), {"a": FIRST, "b": NOTHING, "c": NOTHING})
    ones = {"a": FIRST.astype(np.uint8), "b": FIRST.astype(np.uint8), "c": NOTHING}
    maps(Path("ones"), ones), maps(Path("faint"), ones | {"a": FIRST})
    table = rows(capsys, "ones", "faint", "--truth", "moths")
    assert [row["moths false_alarms"] for row in table.values()] == ["50.0", "0.0"]


def test_photos_with_no_object_have_no_f_of_their_own(capsys):
    truth = {"a": FIRST, "b": NOTHING}
    mask_set(Path("moths"), truth), maps(Path("M"), truth)
    given = ("M", "--truth", "moths", "--by", "size")
    table = rows(capsys, *given)
    assert [row["moths wF"] for row in table.values()] == ["0.500", "1.000", ""]
    assert table["no object", "M"]["moths S"] == "1.000"
    assert "counts as 0 in every F" in printed(capsys, *given)


def test_no_alarm_in_a_few_photos_is_no_proof_of_none(capsys):
    mask_set(Path("moths"), numbered(12, NOTHING) | {"a": FIRST})
    finds(Path("never.json"), numbered(12, None) | {"a": FIRST})
    finds(Path("always.json"), numbered(12) | {"a": FIRST})
    table = rows(capsys, "never.json", "always.json", "--truth", "moths", "--resamples", 50)
    for row, alarms in zip(table.values(), (0, 12), strict=True):
        ends = [float(row[f"moths false_alarms {end}"]) / 100 for end in ("low", "high")]
        assert ends == pytest.approx(tuple(stats.binomtest(alarms, 12).proportion_ci()), abs=5e-4)
