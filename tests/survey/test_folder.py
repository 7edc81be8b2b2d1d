"""The result folder keeps every result once, and nobody's work is overwritten."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import StandIn, column, command, run_job, save, snapshot, staged, table, write_clip

from mask2camouflage import InputError
from mask2camouflage.io.files import content_hash
from mask2camouflage.io.result_folder import current_predictions, find_original
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.identity import relocate
from mask2camouflage.survey.inputs import collect
from mask2camouflage.survey.job import Job


def card(folder, *seeds, suffix=".png"):
    """Each photo's animal has a side of its seed plus 4."""
    for number, seed in enumerate(seeds, 1):
        save(folder / f"IMG_{number}{suffix}", staged((2, 2, seed + 4, 0.9), seed=seed))
    return folder


def sides(out):
    return [(file, int(side)) for file, side in column(out, "file", "width", name="objects")]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_second_card_is_kept_beside_the_first(tmp_path, out):
    for seeds in ((0, 1), (2, 3)):
        for path in card(tmp_path / "card", *seeds, suffix=".bmp").iterdir():
            os.utime(path, (1e9, 1e9))  # Names, sizes and times are all the same.
        store = run_job(out, tmp_path / "card")
    assert sides(out) == [
        ("IMG_1 (earlier 1).bmp", 4),
        ("IMG_1.bmp", 6),
        ("IMG_2 (earlier 1).bmp", 5),
        ("IMG_2.bmp", 7),
    ]
    assert [bool(store.original(entry)) for entry in store.entries()] == [False, True] * 2
    for image, side in zip(COCO(out / "predictions.json").imgs.values(), (4, 6, 5, 7), strict=True):
        assert np.count_nonzero(Image.open(out / image["foreground"])) == side**2
        assert bool(find_original(out, image)) == (side > 5)


def test_a_renamed_folder_is_neither_doubled_nor_predicted_again(tmp_path, out):
    run_job(out, card(tmp_path / "new", 0, 0, 1))
    predictor = StandIn()
    predictor.source = shutil.copy(predictor.source, tmp_path / "installed elsewhere")
    store = run_job(out, (tmp_path / "new").rename(tmp_path / "pond"), predictor=predictor)
    assert not predictor.seen and len(list((out / "masks").iterdir())) == 3
    assert [store.original(entry).stem for entry in store.entries()] == column(out, "name")
    assert column(out, "copy_of") == ["", "IMG_1.png", ""]


def test_results_and_photos_can_be_copied_together(tmp_path):
    run_job(tmp_path / "a/out", card(tmp_path / "a/in", 0, 1))
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    store = run_job(tmp_path / "b/out", tmp_path / "b/in", predictor=StandIn(0.05))
    assert [store.original(entry).parent for entry in store.entries()] == [tmp_path / "b/in"] * 2
    assert not list(tmp_path.rglob("*(new)*"))


def test_a_photo_whose_tags_were_edited_keeps_its_decisions(tmp_path, out):
    store = run_job(out, card(tmp_path / "in", 0))
    Decisions(store).mark_empty(store.entries()[0].id)
    exif = Image.Exif()
    exif[0x0132] = "2024:05:06 07:08:09"
    save(tmp_path / "in/IMG_1.png", np.array(Image.open(tmp_path / "in/IMG_1.png")), exif=exif)
    run_job(out, tmp_path / "in")
    assert column(out, "taken", "status", "checked") == [("2024-05-06T07:08:09", "empty", "yes")]


def test_a_threshold_holds_for_its_own_inputs_until_results_sets_one_for_all(tmp_path, out):
    for site in ("pond", "wood"):
        photo = staged((2, 2, 8, 0.7), (20, 38, 6, 0.4), seed=len(list(tmp_path.iterdir())))
        save(tmp_path / site / "a.png", photo)
    run_job(out, tmp_path / "pond")
    run_job(out, tmp_path / "wood", threshold=0.8)
    assert column(out, "objects", "threshold") == [("1", "0.5"), ("0", "0.8")]
    shutil.rmtree(tmp_path / "wood")
    overlays = snapshot(out / "overlays")
    command("results", out, "--threshold", 0.3)
    assert column(out, "objects") == ["2", "2"] and len(COCO(out / "predictions.json").anns) == 4
    assert [np.max(Image.open(path)) for path in (out / "masks").iterdir()] == [2, 2]
    assert not snapshot(out / "overlays").items() & overlays.items()


def test_edited_files_stay_and_ours_go_beside_them(tmp_path, out):
    run_job(out, card(tmp_path / "in", 0))
    edited = [out / name for name in ("masks/IMG_1.png", "predictions.json", "photos.csv")]
    for path in edited:
        path.write_text("corrected")
    run_job(out, card(tmp_path / "in", 0, 1), predictor=StandIn(0.05))
    assert {path.read_text() for path in edited} == {"corrected"}
    assert len(table(out, "photos (new)")) == len(COCO(current_predictions(out)).imgs) == 2
    assert np.count_nonzero(Image.open(out / "masks/IMG_1 (new).png")) == 16


def test_all_that_is_derived_comes_back_from_the_record(tmp_path, out):
    write_clip(card(tmp_path / "in", 0) / "clip.mp4", [staged((2, 2, 8, 0.9))] * 2)
    run_job(out, tmp_path / "in")
    visible = {path: data for path, data in snapshot(out).items() if "/." not in path.as_posix()}
    for path in visible:
        path.unlink()
    command("results", out)
    assert len(visible) == 12 and snapshot(out).items() >= visible.items()


@pytest.mark.parametrize("sites, rows", [(("pond", "wood"), 6), (("pond", "pond"), 3)])
def test_two_jobs_in_step_both_finish_whole(tmp_path, out, sites, rows):
    card(tmp_path / "pond", 0, 1, 2), card(tmp_path / "wood", 3, 4, 5)
    barrier = Barrier(2)

    class InStep(StandIn):
        def predict(self, batch):
            barrier.wait(60)
            return super().predict(batch)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda site: run_job(out, tmp_path / site, predictor=InStep()), sites))
    images = COCO(out / "predictions.json").imgs.values()
    assert len(table(out)) == len(images) == rows and not list(out.rglob("*(new)*"))
    assert all("foreground" in image for image in images)
    areas = [
        np.count_nonzero(Image.open(out / f"masks/{name}.png")) for name in column(out, "name")
    ]
    assert areas == [side**2 for side in range(4, 4 + rows)]


def test_our_output_is_never_read_as_photos(tmp_path):
    photos = card(tmp_path / "photos", 0, 1)
    for name in ("first", "second", "first", "."):
        store = run_job(photos / name, photos)
        assert len(store.entries()) == 2 and not store.passed_over_files()
    with pytest.raises(InputError, match="holds no photos"):
        collect([photos / "first/overlays"])


@pytest.mark.parametrize("output", ["set", "set/masks", "set/masks/run", "set/images"])
def test_nothing_is_written_among_truth(tmp_path, output):
    card(tmp_path / "set/images", 0, 1)
    save(tmp_path / "set/masks/IMG_1.png", np.eye(48, 64, dtype=bool))
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit, match="among the truth"):
        command("predict", tmp_path / "set/images", "-o", tmp_path / output)
    assert snapshot(tmp_path) == before


def test_failed_and_passed_over_files_are_listed(tmp_path, out, capsys):
    photos = card(tmp_path / "in", 0, 1, 2)
    whole = (photos / "IMG_2.png").read_bytes()
    (photos / "IMG_2.png").write_bytes(whole[:200])
    (photos / "gone.jpg").symlink_to("nowhere")
    (photos / "notes.txt").write_text("windy")

    class Choking(StandIn):
        batch_size = 4

        def _find(self, photo):
            if (result := super()._find(photo)).masks.sum() == 36:
                raise MemoryError("too much")
            return result

    run_job(out, photos, predictor=Choking())
    assert column(out, "objects", "status") == [("1", "found"), *[("", "failed")] * 3]
    assert "MemoryError" in column(out, "problem")[2]
    assert len(COCO(out / "predictions.json").imgs) == 1
    capsys.readouterr()
    command("results", out, "--passed-over")
    assert capsys.readouterr().out == f"{photos / 'notes.txt'}\n"
    (photos / "IMG_2.png").write_bytes(whole)
    run_job(out, photos)
    assert column(out, "status") == ["found", "found", "found", "failed"]


def test_a_panorama_gets_an_overlay_that_jpeg_can_hold(tmp_path, out):
    save(tmp_path / "wide.png", staged((69000, 0, 4, 0.9), size=(4, 70000)))
    run_job(out, tmp_path / "wide.png")
    assert Image.open(out / "overlays/wide.jpg").width > 65000
    assert column(out, "left", name="objects") == ["69000"]


def test_empty_photos_can_go_without_pictures(tmp_path, out):
    save(card(tmp_path / "in", 0) / "faint.png", staged((2, 2, 8, 0.2)))
    store = run_job(out, tmp_path / "in", skip_empty=True)
    assert not list(out.glob("*/faint*")) and column(out, "status") == ["found", "empty"]
    assert store.small_picture(store.entries()[1]).size == (64, 48)
    command("results", out, "--threshold", 0.1)
    assert len(list(out.glob("*/faint*"))) == 3
    command("results", out, "--threshold", 0.5)
    assert not list(out.glob("*/faint*"))


def test_originals_are_found_again_by_their_content(tmp_path, out):
    store = run_job(out, card(tmp_path / "card", 0, 1, suffix=".bmp"))
    hashes = [entry.place.content for entry in store.entries()]
    card(tmp_path / "card", 2, 3, suffix=".bmp")
    card(tmp_path / "disk/2024", 4, 1, 0, suffix=".bmp")
    assert relocate(store, tmp_path / "card") == 0 and relocate(store, tmp_path / "disk") == 2
    found = [content_hash(store.original(entry)) for entry in open_results(out).entries()]
    assert found == hashes[::-1]


def test_inputs_on_two_drives_keep_their_full_paths(tmp_path, out):
    store = run_job(out, card(tmp_path / "in", 0, 1))
    for entry, root in zip(store.entries(), ("C:/pond", "D:/"), strict=True):
        store.append({"entry": entry.id, "place": entry.place._replace(root=root)._asdict()})
    assert sorted(store.files().values()) == ["C:/pond/IMG_1.png", "D:/IMG_2.png"]


def test_a_job_reports_and_stops(tmp_path, out):
    store, counts = open_results(out, create=True), []
    write_clip(card(tmp_path / "in", *range(12)) / "clip.mp4", [staged()] * 2)

    class Stopping(StandIn):
        def predict(self, batch):
            if len(self.seen) == 2:
                job.stop()
            return super().predict(batch)

    job = Job(Stopping(), store, report=lambda progress: counts.append(len(progress.entries)))
    progress = job.run(collect([tmp_path / "in"]))
    assert progress.stopped and counts == [1, 2, 3] and len(table(out)) == 3


def test_a_result_lost_in_a_power_cut_counts_as_failed_until_it_is_redone(tmp_path, out):
    store = run_job(out, card(tmp_path / "in", 0, 1))
    store.bundle(store.entries()[0].outcome.bundle).path.write_bytes(b"")
    command("results", out)
    assert column(out, "status") == ["failed", "found"]
    run_job(out, tmp_path / "in")
    assert sides(out) == [("IMG_1.png", 4), ("IMG_2.png", 5)]


def test_a_failed_overlay_fails_the_job_and_is_redone_without_the_network(tmp_path, out):
    clip = write_clip(tmp_path / "clip.mp4", [staged((2, 2, 8, 0.9))] * 3)
    open_results(out, create=True)
    (out / "overlays").touch()
    with pytest.raises(OSError, match="overlays"):
        run_job(out, clip)
    (out / "overlays").unlink()
    run_job(out, clip, predictor=(predictor := StandIn()))
    assert not predictor.seen and (out / "overlays/clip.mp4").exists()


def test_other_folders_are_refused(tmp_path, out):
    with pytest.raises(SystemExit, match="holds no results"):
        command("results", tmp_path)
    (tmp_path / "predictions.json").write_text(json.dumps([]))
    with pytest.raises(InputError, match="not written by `predict`"):
        open_results(tmp_path, create=True)
    (out / ".record/journal-2").mkdir(parents=True)
    with pytest.raises(InputError, match="newer version"):
        open_results(out)


@pytest.mark.parametrize("checked", [0, 1])
def test_a_card_and_its_copy_count_once_when_the_card_is_gone(tmp_path, out, checked):
    run_job(out, card(tmp_path / "card", 0))
    store = run_job(out, shutil.copytree(tmp_path / "card", tmp_path / "disk"))
    assert column(out, "copy_of") == ["", "card/IMG_1.png"]
    Decisions(store).mark_empty(store.entries()[checked].id)
    shutil.rmtree(tmp_path / "card")
    run_job(out, tmp_path / "disk")
    assert column(out, "path", "checked") == [(str(tmp_path / "disk/IMG_1.png"), "yes")]
    (mask,) = (out / "masks").iterdir()
    assert not np.any(Image.open(mask))


def test_one_folder_by_two_paths_counts_once(tmp_path, out):
    run_job(out, card(tmp_path / "photos", 0))
    (tmp_path / "all").mkdir()
    (tmp_path / "all/link").symlink_to(tmp_path / "photos")
    assert len(run_job(out, tmp_path / "all").entries()) == 1


def test_a_disks_deleted_photos_and_thumbnails_are_no_input(tmp_path):
    for hidden in ("$RECYCLE.BIN/S-1-5-21", "@eaDir/IMG_1.png"):
        card(tmp_path / hidden, 1)
    assert [item.within for item in collect([card(tmp_path, 0)]).items] == ["IMG_1.png"]


def test_cutouts_among_the_photos_are_passed_over(tmp_path, out):
    run_job(out, card(tmp_path / "in", 0))
    command("results", out, "--cutouts", tmp_path / "in", "--copy-photos", tmp_path / "copies")
    store = run_job(out, tmp_path / "in")
    assert column(out, "file") == ["IMG_1.png"]
    assert store.passed_over_files() == [(tmp_path / "in/IMG_1_1.png").as_posix()]
    assert len(collect([tmp_path / "copies"]).items) == 1
