"""Safe writing."""

import errno
import os
from pathlib import Path

import pytest

from mask2camouflage import InputError
from mask2camouflage.io.files import atomic
from mask2camouflage.io.journal import Journal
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


def test_a_changed_or_open_file_gets_ours_beside_it(tmp_path, monkeypatch):
    files = OwnFiles(tmp_path, "tables")

    def publish(text):
        with files.writing_beside("a.csv", key=text) as scratch:
            scratch.write_text(text)
        return {path.name: path.read_text() for path in tmp_path.glob("*.csv")}

    publish("one")
    (tmp_path / "a.csv").write_text("edited")
    assert publish("two") == {"a.csv": "edited", "a (new).csv": "two"}
    assert (files.find("a.csv", "two"), files.find("a.csv", "one")) == ("a (new).csv", None)
    (tmp_path / "a.csv").unlink()
    assert publish("three") == {"a.csv": "three"}

    def as_on_windows(action):
        def locked(*paths, **options):
            if Path(paths[-1]).name == "a.csv":
                raise PermissionError(errno.EACCES, "open in Excel")
            return action(*paths, **options)

        return locked

    monkeypatch.setattr(os, "replace", as_on_windows(os.replace))
    monkeypatch.setattr(Path, "unlink", as_on_windows(Path.unlink))
    assert publish("four") == {"a.csv": "three", "a (new).csv": "four"}


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines(tmp_path):
    writer = Journal(tmp_path)
    for number in range(3):
        writer.append({"n": number})
    (part,) = tmp_path.iterdir()
    whole, follower, seen = part.read_bytes(), Journal(tmp_path), []
    for length in range(len(whole) + 1):
        part.write_bytes(whole[:length])
        seen += [line["n"] for line in follower.read()]
        assert seen == list(range(whole[:length].count(b"\n")))


def test_a_slow_clock_does_not_put_a_line_before_those_it_has_seen(tmp_path, monkeypatch):
    Journal(tmp_path).append({"n": 1})
    monkeypatch.setattr("time.time_ns", lambda: 5)
    slow = Journal(tmp_path)
    slow.read()
    slow.append({"n": 2})
    assert [line["n"] for line in Journal(tmp_path).read()] == [1, 2]


def test_a_zeroed_line_costs_no_other(tmp_path):
    writer = Journal(tmp_path)
    for number in range(5):
        writer.append({"n": number})
    (part,) = tmp_path.iterdir()
    part.write_bytes(part.read_bytes().replace(b'{"n":3', bytes(6)))
    assert [line["n"] for line in Journal(tmp_path).read()] == [0, 1, 2, 4]
