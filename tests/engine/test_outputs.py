"""Which model --eval-only scores, and where its scores go."""

import json

import pytest
from engine.runs import QUICK, line
from support import TINY, snapshot, train_net

from mask2camouflage import InputError


def scores_in(folder, name="scores.json"):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return next(iter(json.loads((folder / name).read_text(), parse_constant=refuse).values()))


@pytest.fixture
def run(tiny_weights, scenes, tmp_path, monkeypatch):
    """Runs train_net.py here, with a config that starts from trained weights."""
    monkeypatch.chdir(tmp_path)
    content = {"_BASE_": TINY, "MODEL": {"WEIGHTS": str(tiny_weights)}}
    (tmp_path / "own.yaml").write_text(json.dumps(content))

    def train(folder, *options, flags=()):
        flags = ["--test-data", scenes, *flags]
        train_net(*line(scenes, folder, *QUICK, *options, flags=flags, config="own.yaml"))

    return train


def test_a_runs_scores_stay_those_of_its_model(run, tiny_weights, tmp_path):
    run("./output")
    mine = (tmp_path / "output").rename(tmp_path / "mine")
    trained = scores_in(mine)
    assert trained["segm"]["APl"] is None
    run(mine, flags=["--eval-only"])
    assert scores_in(mine) == trained
    run(mine, "MODEL.WEIGHTS", tiny_weights, flags=["--eval-only"])
    assert scores_in(mine) == trained != scores_in(mine / "scored" / "model_final")
    mine.rename(tmp_path / "output")
    with pytest.raises(InputError, match="--resume to score its model"):
        run("./output", flags=["--eval-only"])


def test_files_that_were_edited_or_are_not_ours_stay(run, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "config.yaml").write_text("# My own notes.")
    run(out)
    expected = scores_in(out)
    edited = [out / "config.yaml", out / "scores.json", *out.glob("inference/*/*.json")]
    for path in edited[1:]:
        path.write_text("edited")
    before = {path: path.read_bytes() for path in edited}
    run(out, flags=["--eval-only"])
    assert len(before) == 3 and snapshot(out).items() >= before.items()
    assert before[out / "config.yaml"] == b"# My own notes." and (out / "config-2.yaml").exists()
    assert scores_in(out, "scores-2.json") == expected
