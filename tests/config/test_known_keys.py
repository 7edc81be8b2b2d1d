"""Misspelt keys, Detectron2's keys and users' own keys."""

import sys

import pytest
import yaml
from detectron2.config import get_cfg
from hypothesis import assume, given
from hypothesis import strategies as st
from support import TINY

from mask2camouflage import InputError, add_config_keys, model_zoo
from mask2camouflage.config import (
    describe,
    detectron2_config,
    import_modules,
    known_keys,
    prediction_config,
    read_config,
    saved_settings,
)
from mask2camouflage.config.detectron2_keys import DETECTRON2_NAMES
from mask2camouflage.config.sections import dotted, merged, nested
from mask2camouflage.config.unused_keys import UNUSED_KEYS


@pytest.fixture(autouse=True)
def no_added_keys(monkeypatch):
    monkeypatch.setattr(known_keys, "_added", {})


def test_the_tables_agree_with_the_installed_detectron2():
    defaults = dotted(get_cfg())
    assert set(defaults) <= DETECTRON2_NAMES
    assert [key for key, (value, _) in UNUSED_KEYS.items() if value != defaults[key]] == [
        "INPUT.FORMAT"
    ]


@given(st.sampled_from(sorted(known_keys.BUILT_IN_NAMES)), st.integers(1, 4))
def test_a_misspelt_key_is_refused_with_the_real_one(key, place):
    typo = f"{key[:-place]}{key[-place]}{key[-place:]}"
    assume(key[-place] != ".")
    for content, options in [(nested({typo: 1}), []), ({}, [typo, 1])]:
        with pytest.raises(
            InputError, match=rf"{typo} is not a config key; the nearest is {key}\."
        ):
            prediction_config(content, options)


def test_a_key_in_the_wrong_section_is_found(tmp_path):
    (tmp_path / "a.yaml").write_text("TEST: {SQUARE_SIZE: 224}")
    with pytest.raises(InputError, match=r"a\.yaml.*nearest is INPUT\.SQUARE_SIZE"):
        detectron2_config(tmp_path / "a.yaml")


def test_a_runs_whole_config_serves_prediction():
    whole = yaml.safe_load(detectron2_config(TINY).dump())
    whole = merged(whole, {"SOLVER": {"BASE_LR_END": 0.0}, "FLOAT32_PRECISION": ""})
    assert describe(prediction_config(whole)) == describe(prediction_config(read_config(TINY)))
    assert prediction_config(whole | {"LAB": {"SITE": 3}}).LAB.SITE == 3
    with pytest.raises(InputError, match=r"nearest is INPUT\.SQUARE_SIZE"):
        prediction_config(merged(whole, {"INPUT": {"SQUARE_SIZ": 3}}))


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.7, "--threshold"),
        ("TEST.AUG.ENABLED", True, "CLOSER_LOOKS"),
        ("INPUT.FORMAT", "BGR", "RGB"),
        ("INPUT.MIN_SIZE_TEST", 896, "SQUARE_SIZE"),
    ],
)
def test_a_key_that_cannot_change_the_prediction_is_refused(key, value, advice, tmp_path):
    base = {"_BASE_": "mask2camouflage://dinov2_small"}
    (tmp_path / "a.yaml").write_text(yaml.dump(base | nested({key: value})))
    with pytest.raises(InputError, match=f"a.yaml: {key}.*{advice}"):
        prediction_config(read_config(tmp_path / "a.yaml"), (), "a.yaml")
    with pytest.raises(InputError, match=f"{key}.*{advice}"):
        prediction_config(read_config(model_zoo.get_config_file("dinov2_small")), [key, str(value)])


def test_a_weight_file_does_not_record_what_prediction_would_refuse():
    cfg = detectron2_config(TINY, ["MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.7])
    assert describe(cfg) == describe(detectron2_config(TINY))


def test_added_keys_are_read_and_recorded(monkeypatch):
    add_config_keys({"MODEL": {"MINE": {"DEPTH": 2}}, "SOLVER": {"SECRET": "a"}})
    assert prediction_config({}).MODEL.MINE.DEPTH == 2
    description = describe(detectron2_config(TINY, ["MODEL.MINE.DEPTH", "5"]))
    assert "SOLVER" not in description
    monkeypatch.setattr(known_keys, "_added", {})  # As in a program that only runs an ONNX file.
    assert prediction_config(description).MODEL.MINE.DEPTH == 5
    assert saved_settings(description) == description
    for taken in ({"MODEL": {"TRUNK": 1}}, {"SEED": {"A": 1}}, {"SEED": 1}):
        with pytest.raises(InputError, match="cannot be added"):
            add_config_keys(taken)


def test_importing_a_users_module(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mes pièces").mkdir()
    (tmp_path / "mes pièces" / "by-path.py").write_text("import its_neighbour")
    (tmp_path / "mes pièces" / "its_neighbour.py").write_text("print('neighbour')")
    (tmp_path / "by_name.py").write_text("print('named')")
    (tmp_path / "json.py").write_text("print('impostor')")
    import_modules(["by_name", "mes pièces/by-path.py", "by_name.py"])
    assert capsys.readouterr().out.split() == ["named", "neighbour"]
    for name, cause in [("absent.part", "no such"), ("gone.py", "no such"), ("json.py", "rename")]:
        with pytest.raises(InputError, match=f"--import {name}.*{cause}"):
            import_modules([name])
