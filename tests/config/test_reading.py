"""Config files and options."""

from pathlib import Path

import pytest
from support import TINY

from mask2camouflage import InputError, Predictor
from mask2camouflage.config import detectron2_config, read_config


def test_config_as_people_save_it(tmp_path):
    folder = tmp_path / "mes réglages"
    folder.mkdir()
    (folder / "base é.yaml").write_text(Path(TINY).read_text().replace("\n", "\r\n"), "utf-8-sig")
    (folder / "mine.yaml").write_text("# réglé\r\n_BASE_: base é.yaml\r\n", "utf-8-sig")
    assert read_config(folder / "mine.yaml") == read_config(TINY)
    (folder / "mine.yaml").write_text(
        "_BASE_: base é.yaml\nSOLVER:\n  BASE_LR: 1e-3\n  WEIGHT_DECAY: 0\n"
    )
    cfg = detectron2_config(folder / "mine.yaml", ["OUTPUT_DIR", "2027", "SOLVER.GAMMA", "1"])
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.WEIGHT_DECAY, cfg.SOLVER.GAMMA, cfg.OUTPUT_DIR) == (
        0.001,
        0,
        1,
        "2027",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MODEL:\n  VIEWS:\n    SMAL: true", "SMAL"),
        ("- 1", "sections"),
        ("_BASE_: bad.yaml", "its own"),
        ("MODEL: 3", "MODEL"),
    ],
)
def test_a_bad_config_is_named(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    for read in (detectron2_config, Predictor):
        with pytest.raises(InputError, match=f"bad.yaml.*{message}|(?s:bad.yaml.*{message})"):
            read(tmp_path / "bad.yaml")
