"""Random histories of jobs lose no result and double none."""

import errno
import itertools
import os
import shutil
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import StandIn, column, run_job, save, staged

from mask2camouflage.io.files import content_hash, read_json
from mask2camouflage.io.journal import Journal
from mask2camouflage.io.result_folder import current_predictions, listings
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.derived import update_all
from mask2camouflage.survey.folder import open_results

PICK = st.integers(0, 99)
STEPS = st.one_of(
    st.tuples(st.sampled_from(["add", "rename", "replace", "eject", "edit", "reject"]), PICK),
    st.tuples(st.just("predict"), PICK, st.sampled_from([0, 0.3, 0.5, 0.7]), st.booleans()),
    st.tuples(st.just("kill"), PICK, st.integers(0, 30)),
    st.tuples(st.just("threshold"), st.sampled_from([0.2, 0.6])),
)


@contextmanager
def disk_that_dies(after):
    """From that write on none works, as after a kill, and the last line is torn."""
    writes, append, replace = itertools.count(), Journal.append, os.replace

    def dying_append(journal, line, durable=False):
        if (turn := next(writes)) <= after:
            line = append(journal, line, durable)
        if turn == after:
            journal._part.write_bytes(journal._part.read_bytes()[:-9])
        if turn >= after:
            raise OSError(errno.ENOSPC, "No space left on device")
        return line

    def dying_replace(path, target):
        if next(writes) >= after:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    with (
        mock.patch.object(Journal, "append", dying_append),
        mock.patch.object(os, "replace", dying_replace),
    ):
        yield


class History:
    """What ought to be true. Each photo is known by the place of its animal."""

    def __init__(self, root):
        self.root, self.out, self.serial = root, root / "out", itertools.count()
        self.sites, self.spots = [], {}
        self.done, self.offered, self.rejected, self.edited = set(), set(), set(), {}
        open_results(self.out, create=True)
        self.add(0)

    def _site(self, pick):
        return self.sites[pick % len(self.sites)]

    def _shoot(self, path):
        number = next(self.serial)
        spot = (number % 50, 12 + number // 50)
        save(path, staged((*spot, 8, 0.9), (1, 1, 5, 0.4), seed=number))
        self.spots[content_hash(path)] = spot

    def add(self, pick):
        self.sites.append(self.root / f"site {next(self.serial)}")
        for number in range(1 + pick % 2):
            self._shoot(self.sites[-1] / f"IMG_{number}.bmp")

    def rename(self, pick):
        index = pick % len(self.sites)
        if pick % 3:
            self.sites[index] = self.sites[index].rename(self.root / f"site {next(self.serial)}")
        else:
            min(self.sites[index].iterdir()).rename(self.sites[index] / f"{next(self.serial)}.bmp")

    def replace(self, pick):
        self._shoot(min(self._site(pick).iterdir()))

    def eject(self, pick):
        shutil.rmtree(self._site(pick))
        self._shoot(self._site(pick) / "IMG_0.bmp")

    def edit(self, pick):
        if files := sorted(path for path in self.out.glob("[!.]*/*") if path.is_file()):
            files += self.out.glob("[!.]*.*")
            path = files[pick % len(files)]
            self.edited[path] = f"edit {next(self.serial)}"
            path.write_text(self.edited[path])

    def reject(self, pick):
        store = open_results(self.out)
        if entries := store.entries():
            entry = entries[pick % len(entries)]
            Decisions(store).mark_empty(entry.id)
            self.rejected.add(entry.place.content)

    def predict(self, pick, threshold=0.5, other_model=False):
        contents = set(map(content_hash, self._site(pick).iterdir()))
        self.offered |= contents
        predictor = StandIn(0.02 * other_model)
        run_job(self.out, self._site(pick), predictor=predictor, threshold=threshold)
        self.done |= contents
        self.check()

    def kill(self, pick, after):
        contents = set(map(content_hash, self._site(pick).iterdir()))
        self.offered |= contents
        with suppress(OSError), disk_that_dies(after):
            run_job(self.out, self._site(pick), predictor=StandIn(0.04))
            self.done |= contents

    def threshold(self, value):
        store = open_results(self.out)
        store.set_threshold(value)
        update_all(store)
        self.check(faint=value < 0.4)

    def check(self, faint=None):
        coco = read_json(current_predictions(self.out))
        listed = Counter(image["content_hash"] for image in coco["images"])
        assert self.done <= set(listed) <= self.offered and set(listed.values()) <= {1}
        self.done = set(listed)
        files = column(self.out, "file", name=Path(listings(self.out).find("photos.csv")).stem)
        assert files == [image["file_name"] for image in coco["images"]]
        assert len(set(files)) == len(files)
        for image in coco["images"]:
            content = image["content_hash"]
            spots = [
                tuple(a["bbox"][:2]) for a in coco["annotations"] if a["image_id"] == image["id"]
            ]
            assert spots[:1] == ([] if content in self.rejected else [self.spots[content]])
            if faint is not None:
                assert len(spots) == (content not in self.rejected) * (1 + faint)
                left, top = self.spots[content]
                own = np.asarray(Image.open(self.out / image["foreground"]))
                assert own[top : top + 8, left : left + 8].all()
        assert {path: path.read_text() for path in self.edited} == self.edited


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=6, max_size=14))
def test_no_result_is_lost_or_doubled(tmp_path_factory, steps):
    history = History(tmp_path_factory.mktemp("history"))
    for name, *arguments in steps:
        getattr(history, name)(*arguments)
    for pick in range(len(history.sites)):
        history.predict(pick)
    history.threshold(0.2)
    masks = [path for path in (history.out / "masks").iterdir() if "(new" not in path.name]
    assert len(masks) == len(history.done)
