"""Safe writing."""

import errno

import pytest

from mask2camouflage import InputError
from mask2camouflage.io.files import atomic
from mask2camouflage.io.own_files import OwnFiles


def write(files, name, text):
    with files.writing(name) as scratch:
        scratch.write_text(text)


def test_our_own_file_is_replaced_even_after_its_folder_has_moved(tmp_path):
    write(OwnFiles(tmp_path / "a", "evaluate"), "deep/scores.json", "first")
    files = OwnFiles((tmp_path / "a").rename(tmp_path / "b"), "evaluate")
    for text in ("second", "second", "third"):
        write(files, "deep/scores.json", text)
    assert (tmp_path / "b/deep/scores.json").read_text() == "third"
    assert len(list((tmp_path / "b/.written").iterdir())) == 1


@pytest.mark.parametrize("writer, edited", [(None, True), ("train", False), ("evaluate", True)])
def test_other_files_are_kept(tmp_path, writer, edited):
    path, files = tmp_path / "scores.json", OwnFiles(tmp_path, "evaluate")
    if writer:
        write(OwnFiles(tmp_path, writer), path.name, "0.5")
    if edited:
        path.write_text("0.6")
    before = path.read_text()
    with pytest.raises(InputError, match=r"scores\.json: exists"):
        files.check("new.csv", path.name)
    with pytest.raises(InputError):
        write(files, path.name, "0.7")
    assert path.read_text() == before


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match=r"No space.*a\.txt"), atomic(tmp_path / "a.txt") as scratch:
        scratch.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
