"""The folder that `export` writes, and its model card."""

import json
import shutil
from html import unescape
from pathlib import Path

import pytest
from hub import local_hub
from huggingface_hub import ModelCard
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import PHOTO, ROOT, TINY, assert_same, command, snapshot, train_net

from mask2camouflage import Predictor
from mask2camouflage.config import describe
from mask2camouflage.config.zoo import WEIGHTS
from mask2camouflage.inference.loading import resolve_model
from mask2camouflage.inference.model_card import licence_of
from mask2camouflage.io.scores import RECORD
from mask2camouflage.io.text import markdown_text, one_line
from mask2camouflage.io.weights import read_weights, write_weights


def card_of(folder):
    return ModelCard.load(folder / "README.md")


def metrics(folder):
    return {
        (x.dataset_name, x.metric_name): x.metric_value for x in card_of(folder).data.eval_results
    }


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def rewritten(source, path, terms="", **keys):
    weights = read_weights(source)
    weights.config["MODEL"] |= keys
    weights.config["ADDED_KEYS"] = [f"MODEL.{key}" for key in keys]
    write_weights(path, weights.tensors, weights.config, terms)
    return path


@pytest.fixture(scope="module")
def short_run(scenes, tiny_weights, tmp_path_factory):
    """Its rate ruins the model, so that its best weights are not its final ones."""
    folder = tmp_path_factory.mktemp("private_project") / "run"
    options = ["MODEL.WEIGHTS", tiny_weights, "TEST.EVAL_PERIOD", 1, "SOLVER.BASE_LR", 0.01]
    options += ["SOLVER.PICTURE_PERIOD", 0, "SOLVER.IMS_PER_BATCH", 1, "OUTPUT_DIR", folder]
    options += ["SOLVER.LR_SCHEDULER_NAME", "WarmupMultiStepLR", "SOLVER.STEPS", []]
    options += ["SOLVER.WARMUP_ITERS", 1]
    scores = train_net(
        "--config-file", TINY, "--train-data", scenes, "--test-data", scenes, *options
    )
    return folder, scores[str(scenes)]


def test_the_folder_loads_by_path_and_from_the_hub(overfitted, predictor, tmp_path, monkeypatch):
    with local_hub(monkeypatch, tmp_path / "cache") as hub:
        command("export", overfitted[0], "-o", folder := tmp_path / "moths-v1.2")
        assert not hub.requests
        hub.publish("ann/moths", folder)
        for name in (folder, "hf://ann/moths"):
            assert_same(Predictor(name)(PHOTO), predictor(PHOTO))
    data = card_of(folder).data
    assert (data.pipeline_tag, data.license) == ("image-segmentation", "unknown")


def test_each_checkpoint_gets_its_own_scores(short_run, scenes, tmp_path):
    run, final = short_run
    command("export", run, "-o", tmp_path / "final")
    assert metrics(tmp_path / "final")["own set 1, 4 photos", "S"] == round(final["binary"]["S"], 3)
    assert ("own set 1, 4 photos", "mean F") in metrics(tmp_path / "final")
    assert f"| {final['segm']['AP']:.1f} |" in card_of(tmp_path / "final").text
    command("export", run / "model_best.pth", "-o", tmp_path / "best")
    best = read_weights(run / "model_best.pth").extras["best_score"]
    assert metrics(tmp_path / "best")["own set 1, 4 photos", "AP"] == round(best, 1)
    assert best > final["segm"]["AP"] + 1 and "flatters" in card_of(tmp_path / "best").text
    everything = b"".join(snapshot(tmp_path).values())
    for private in (tmp_path.parent.name, run.parent.name, scenes.name, f"{Path.home()}/"):
        assert private.encode() not in everything


def test_a_run_from_before_the_record_has_its_scores_in_its_log(overfitted, tmp_path):
    run = shutil.copytree(overfitted[0], tmp_path / "run", ignore=shutil.ignore_patterns(RECORD))
    # The first release let any other model's scores replace these.
    (run / "scores.json").write_text(json.dumps({"nc4k_test": {"segm": {"AP": 1}}}))
    command("export", run, "-o", tmp_path / "shared")
    assert metrics(tmp_path / "shared")["own set 1", "AP"] == round(overfitted[1]["segm"]["AP"], 1)
    assert "may be only a sample" in card_of(tmp_path / "shared").text


def test_other_weights_under_a_runs_name_do_not_get_its_log(short_run, tiny_weights, tmp_path):
    run = shutil.copytree(short_run[0], tmp_path / "run")
    shutil.copy(tiny_weights, run / "model_final.safetensors")
    command("export", run, "-o", tmp_path / "shared")
    assert "No scores" in card_of(tmp_path / "shared").text


def test_scores_from_elsewhere_count_only_for_the_same_weights_and_settings(
    tiny_weights, short_run, scenes, tmp_path
):
    model, out = shutil.copy(tiny_weights, tmp_path / "a.safetensors"), tmp_path / "shared"
    command("export", model, "-o", out)
    assert card_of(out).data.eval_results is None and "No scores" in card_of(out).text
    data = ("--eval-only", "--test-data", shutil.copytree(scenes, tmp_path / "NC4K"))
    for name, size in (("same", 96), ("smaller", 64)):
        options = ("MODEL.WEIGHTS", model, "INPUT.MAX_SIZE_TEST", size)
        train_net("--config-file", TINY, *data, *options, "OUTPUT_DIR", tmp_path / name)
    command("export", model, "-o", out, "--scores", tmp_path / "same", "--half")
    assert ("NC4K, 4 photos", "AP") in metrics(out)
    assert "not the full benchmark" in card_of(out).text and "float16" in card_of(out).text
    for other in (tmp_path / "smaller", short_run[0]):
        with pytest.raises(SystemExit, match="holds no scores of these weights"):
            command("export", model, "-o", out, "--scores", other)


def test_a_shipped_model_has_the_scores_that_the_docs_give(tmp_path):
    command("export", "dinov2_small", "-o", tmp_path)
    shipped = json.loads((WEIGHTS / "scores.json").read_text())
    (nc4k,) = (x for x in shipped["dinov2_small"] if x["benchmark"] == "NC4K")
    assert metrics(tmp_path)[f"NC4K, {nc4k['photos']} photos", "AP"] == nc4k["values"]["segm/AP"]
    assert card_of(tmp_path).data.license == "cc-by-nc-4.0"
    docs = "".join((ROOT / "docs" / name).read_text() for name in ("model_zoo.md", "stanet.md"))
    for scores in (scores for sets in shipped.values() for scores in sets):
        assert all(str(value).lstrip("0") in docs for value in scores["values"].values()), scores


@given(st.text("a_ *`[]()!<>&;#|~\\\n-:$é\x1b", min_size=1, max_size=12))
@example("[a](b) <script> ![c](d) &amp; __e__ f_g")
def test_text_stays_text(text):
    page = rendered(f"x {markdown_text(text)} x")
    assert page.count("<") == 2 and unescape(page) == f"<p>x {one_line(text)} x</p>\n"


def test_names_and_terms_cannot_change_the_card(tiny_weights, tmp_path):
    text = "<img src=x>\n---\nlicense: mit\n---\n# [a](b)"
    model = rewritten(tiny_weights, tmp_path / "a.safetensors", text, CLASSES=[[1, text]])
    command("export", model, "-o", tmp_path / "b")
    card = card_of(tmp_path / "b")
    page = rendered(card.text)
    assert card.data.license == "other" and page.count("<h1>") == 1
    assert "<img" not in page and "<a " not in page and unescape(page).count("# [a](b)") == 2


def test_the_shipped_weights_terms_cannot_be_replaced(tiny_weights, tmp_path):
    shipped = read_weights(WEIGHTS / "dinov2_small.safetensors").terms
    model = rewritten(tiny_weights, tmp_path / "a.safetensors", shipped)
    command("export", model, "-o", tmp_path / "b", "--terms", "MIT")
    assert card_of(tmp_path / "b").data.license == "cc-by-nc-4.0"
    terms = resolve_model(tmp_path / "b", None)[1].terms
    assert terms.startswith("MIT") and shipped in terms and terms in card_of(tmp_path / "b").text
    assert [licence_of(x) for x in ("MIT", "CC BY 4.0", "not MIT")] == ["mit", "cc-by-4.0", "other"]


@pytest.mark.parametrize("path", ["/home/ann/a.npy", ["C:\\Users\\ann"], "~/a", "\\\\nas\\ann"])
def test_a_path_in_a_users_key_is_not_published(path, tiny_weights, tmp_path):
    model = rewritten(tiny_weights, tmp_path / "a.safetensors", TABLE=path)
    assert describe(resolve_model(model, None)[0])["MODEL"]["TABLE"] == path
    with pytest.raises(SystemExit, match=r"MODEL\.TABLE is a path on this machine"):
        command("export", model, "-o", tmp_path / "b")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("name", ["README.md", "model.safetensors", "mine.pth", "config.yaml"])
def test_nothing_of_the_users_is_replaced_or_swept_along(name, tiny_weights, tmp_path):
    command("export", tiny_weights, "-o", tmp_path)
    (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit, match=r"changed since|choose a new folder"):
        command("export", tiny_weights, "-o", tmp_path, "--half")
    assert snapshot(tmp_path) == before


def test_a_mistyped_ending_makes_no_folder(tiny_weights, tmp_path):
    with pytest.raises(SystemExit, match="must end in"):
        command("export", tiny_weights, "-o", tmp_path / "a.pth")
