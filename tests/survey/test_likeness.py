"""A photo whose tags were edited is the same photo, however it was decoded."""

import hashlib
import io

import pytest
from PIL import Image
from support import StandIn, column, run_job, save, staged

from mask2camouflage.inference.result import Result
from mask2camouflage.io.lazy_photo import LazyPhoto


class Reducing(StandIn):
    """Decodes a JPEG to no less than `side` pixels."""

    def __init__(self, side):
        super().__init__(side / 10_000)
        self.side = side

    def prepare(self, photo):
        return LazyPhoto.read(photo, self.side)

    def _find(self, photo):
        return Result(**vars(super()._find(photo.full)) | {"source": photo})


def shoot(path, seed, time=""):
    exif = Image.Exif()
    exif[0x0132] = time
    save(path, staged((8, 8, 16, 0.9), seed=seed), exif=exif)


@pytest.mark.parametrize("seed, rows", [(0, 1), (1, 2)])
@pytest.mark.parametrize("sides", [(12, 12), (12, 48), (48, 24)])
def test_models_of_other_sizes_know_it(tmp_path, sides, seed, rows):
    shoot(photo := tmp_path / "in/a.jpg", 0)
    run_job(tmp_path / "out", photo, predictor=Reducing(sides[0]))
    shoot(photo, seed, "2024:05:06 07:08:09")
    run_job(tmp_path / "out", photo, predictor=Reducing(sides[1]))
    assert column(tmp_path / "out", "taken") == ["", "2024-05-06T07:08:09"][-rows:]


@pytest.mark.parametrize("seed, rows", [(0, 1), (1, 2)])
def test_a_record_that_holds_the_hash_of_a_preview_knows_it(tmp_path, seed, rows):
    shoot(photo := tmp_path / "in/a.jpg", 0)
    store, preview = run_job(tmp_path / "out", photo), io.BytesIO()
    Image.open(photo).save(preview, "JPEG", quality=80)
    look = hashlib.sha256(preview.getvalue() + b"(64, 48)").hexdigest()[:16]
    (entry,) = store.entries()
    store.append({"entry": entry.id, "outcome": entry.outcome._replace(look=look)._asdict()})
    shoot(photo, seed, "2024:05:06 07:08:09")
    assert len(run_job(tmp_path / "out", photo, predictor=Reducing(12)).entries()) == rows


def test_black_frames_of_two_cards_are_two_photos(tmp_path):
    for comment in ("first card", "second card"):
        save(tmp_path / "in/a.jpg", Image.new("RGB", (64, 48), (3, 3, 9)), comment=comment)
        store = run_job(tmp_path / "out", tmp_path / "in")
    assert len(store.entries()) == 2
