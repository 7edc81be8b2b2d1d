"""Folders and hub addresses as the names of weights."""

from pathlib import Path, PureWindowsPath

import pytest
import torch
from hub import local_hub
from huggingface_hub import constants

from mask2camouflage import InputError
from mask2camouflage.io.model_files import locate
from mask2camouflage.io.weights import read_weights

FINAL = {"model_final.pth": "", "model_final.safetensors": "", "last_checkpoint": "model_final.pth"}
BEST = {"model_best.pth": "", "model_best.safetensors": ""}
HELD_OUT = {"config.yaml": "DATASETS: {HOLDOUT: 0.1}"}
TESTED = {"config.yaml": "DATASETS: {HOLDOUT: 0.0}"}
STOPPED = {"model_0000019.pth": "", "last_checkpoint": "model_0000019.pth"}


def filled(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text or name)
    return folder


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with local_hub(monkeypatch, tmp_path / "cache") as hub:
        yield hub


@pytest.fixture(params=["here", "on the hub"])
def place(request, hub, tmp_path):
    def name_of(files):
        hub.publish("ann/moths", folder := filled(tmp_path / "run [1]", files))
        return folder if request.param == "here" else "hf://ann/moths"

    return name_of


@pytest.mark.parametrize(
    ("files", "name", "said"),
    [
        (FINAL | BEST | HELD_OUT, "model_best.safetensors", "best weights on the held-out"),
        (FINAL | BEST | TESTED, "model_final.safetensors", "was chosen on a test set"),
        (STOPPED | FINAL | HELD_OUT, "model_final.safetensors", "final weights"),
        (BEST, "model_best.safetensors", "best weights"),
        (BEST | TESTED | {"last_checkpoint": "model_final.pth"}, "model_best.safetensors", "best"),
        ({"model_final.pth": ""} | TESTED, "model_final.pth", "final weights"),
        ({"moth.onnx": "", "._moth.pth": ""}, "moth.onnx", "only weights"),
    ],
)
def test_a_folder_says_which_weights_it_gives(files, name, said, place, caplog):
    assert locate(place(files)).read_text() == name
    assert f"using {name}" in caplog.text and said in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": ""}, "holds no weights"),
        (TESTED, "has not finished, and has no weights yet"),
        (TESTED | BEST, "not finished.*model_best.safetensors"),
        (TESTED | STOPPED, "not finished.*--resume.*model_0000019.pth"),
        (TESTED | FINAL | STOPPED, "not finished"),  # Taken up again for more steps.
        ({"a.pth": "", "b.safetensors": ""}, "holds a.pth, b.safetensors; name one"),
    ],
)
def test_a_folder_without_one_finished_model(files, message, place):
    with pytest.raises(InputError, match=message):
        locate(place(files))


def test_every_form_of_an_address(hub, tmp_path):
    first = hub.publish("ann/moths", filled(tmp_path / "a", {"model.safetensors": "1"}), "v1")
    filled(tmp_path / "b" / "big", {"model.safetensors": "3", "é x.pth": "4"})
    hub.publish("ann/moths", filled(tmp_path / "b", {"model.safetensors": "2"}))
    for address, content in [
        ("hf://ann/moths", "2"),
        ("hf://ann/moths/", "2"),
        (Path("hf://ann/moths"), "2"),
        (PureWindowsPath("hf://ann/moths/big"), "3"),
        ("hf://ann/moths@v1", "1"),
        (f"hf://ann/moths@{first}/model.safetensors", "1"),
        ("hf://ann/moths/big/é x.pth", "4"),
    ]:
        assert locate(address).read_text() == content
    assert len(hub.downloads()) == 4


def test_only_the_chosen_weights_are_asked_for_and_nothing_is_reported(hub, tmp_path):
    hub.publish("ann/moths", filled(tmp_path / "a", FINAL | BEST | HELD_OUT | {"code.py": ""}))
    locate("hf://ann/moths")
    assert hub.downloads() == ["last_checkpoint", "config.yaml", "model_best.safetensors"]
    assert all("ann/moths" in path and "torch" not in agent for _, path, agent in hub.requests)


def test_a_branch_follows_its_news_and_a_commit_asks_once(hub, tmp_path):
    commit = hub.publish("ann/moths", filled(tmp_path / "a", {"model.safetensors": "old"}))
    locate("hf://ann/moths")
    hub.publish("ann/moths", filled(tmp_path / "a", {"model.safetensors": "new"}))
    assert locate("hf://ann/moths").read_text() == "new"
    hub.requests.clear()
    assert locate(f"hf://ann/moths@{commit}").read_text() == "old" and not hub.requests


@pytest.mark.parametrize("files", [{"model.safetensors": ""}, FINAL | BEST | HELD_OUT])
def test_the_cache_serves_without_a_connection(files, hub, tmp_path, monkeypatch):
    hub.publish("ann/moths", filled(tmp_path / "a", files))
    online = locate("hf://ann/moths")
    hub.hangs_up = True
    assert locate("hf://ann/moths") == online
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert locate("hf://ann/moths") == online
    for address in ("hf://ann/other", "hf://ann/moths@v2", "hf://ann/moths/other.pth"):
        with pytest.raises(InputError, match=r"is not in the cache.*hf download ann/"):
            locate(address)
    assert not hub.requests


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://", "hf://OWNER/REPO"),
        ("hf://moths", "hf://OWNER/REPO"),
        ("hf://datasets/ann/moths", "hf://OWNER/REPO"),
        ("hf://ann/moths/../a.pth", "hf://OWNER/REPO"),
        ("hf://ann/mouths", "no such repository"),
        ("hf://ann/secret", "is gated"),
        ("hf://ann/moths@v9", "has no revision v9"),
        ("hf://ann/moths/a.pth", "has no file a.pth"),
        ("hf://ann/moths/README.md", "holds no weights"),
    ],
)
def test_a_wrong_address(address, message, hub, tmp_path):
    hub.publish("ann/moths", filled(tmp_path / "a", {"model.safetensors": "", "README.md": ""}))
    hub.gated.add("ann/secret")
    with pytest.raises(InputError, match=message):
        locate(address)


def test_a_downloaded_file_runs_no_code(hub, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": Touches()}, filled(tmp_path / "a", {}) / "model_final.pth")
    hub.publish("ann/moths", tmp_path / "a")
    with pytest.raises(InputError, match="holds code"):
        read_weights(locate("hf://ann/moths"))
    assert not (tmp_path / "ran").exists()


def test_a_clone_without_its_large_files(tmp_path):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
    with pytest.raises(InputError, match="git lfs pull"):
        read_weights(locate(filled(tmp_path, {"model.safetensors": pointer})))
