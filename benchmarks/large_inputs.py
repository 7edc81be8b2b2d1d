"""Inputs of ten times the usual size, made in seconds. `scale.py` runs this as a script."""

import argparse
import os
import uuid
from fractions import Fraction
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from stand_in import StandIn

from mask2camouflage.data.synthetic import make_scene
from mask2camouflage.io.video import video_writer
from mask2camouflage.survey.decisions import Decisions
from mask2camouflage.survey.entries import file_stamp
from mask2camouflage.survey.folder import open_results
from mask2camouflage.survey.inputs import collect
from mask2camouflage.survey.job import Job

SCENES = 10
PER_FOLDER = 9999  # As cameras number their files.
CHECKED_SHARE = 0.03
FRAME_SIZE, RATE = (320, 240), 25


def _scene(seed: int, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(make_scene(seed)[0], size)


def results(folder: Path, count: int) -> None:
    """`card/` and its results in `out/`, each with a find. All but a few are links to those few."""
    (card := folder / "card").mkdir()
    for seed in range(SCENES):
        Image.fromarray(_scene(seed, (640, 480))).save(card / f"scene_{seed}.jpg")
    Image.fromarray(_scene(SCENES, (640, 480))).save(folder / "one more.jpg")
    store = open_results(folder / "out", create=True)
    (job := Job(StandIn(), store)).run(collect([card]))
    first = store.entries()
    pictures = {e.id: [name for name, _ in job.pictures.wanted(e, store.frames(e))] for e in first}
    bundles = {entry.id: store.bundle(entry.outcome.bundle).path for entry in first}
    names = [f"{n // PER_FOLDER + 100}CAM/IMG_{n % PER_FOLDER:04}" for n in range(count - SCENES)]

    def link(source: Path | str, path: Path) -> None:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        os.link(source, path)

    for name, entry in zip(names, cycle(first)):  # First, as a link changes its file's stamp.
        link(entry.place.path, card / f"{name}.jpg")
    stamps = {entry.id: file_stamp(Path(entry.place.path)) for entry in first}
    for name, entry in zip(names, cycle(first)):
        new = uuid.uuid4().hex
        link(bundles[entry.id], store.home / "bundles" / new[:2] / f"{new[:20]}.zip")
        place = entry.place._replace(within=f"{name}.jpg", content=new, stamp=stamps[entry.id])
        outcome = entry.outcome._replace(bundle=new[:20], taken="2026-05-06T07:08:09")._asdict()
        fields = {"place": place._asdict(), "outcome": {k: v for k, v in outcome.items() if v}}
        store.append({"entry": new[:16], "name": name} | fields)
        wanted = job.pictures.wanted(clone := store.entry(new[:16]), store.frames(clone))
        for source, (picture, key) in zip(pictures[entry.id], wanted, strict=True):
            link(store.folder / source, store.folder / picture)
            job.pictures.files.adopt(picture, key, ours=True)
    Decisions(store).confirm(first[0].id)
    for entry in store.entries()[: round(CHECKED_SHARE * count)]:
        marks = [subject._replace(verdict="accepted")._asdict() for subject in store.counted(entry)]
        store.append({"entry": entry.id, "decision": entry.id, "marks": marks, "checked": True})


def video(folder: Path, seconds: int) -> None:
    """`clip.mp4`: a pan of ten seconds, again and again."""
    (width, height), frames = FRAME_SIZE, 10 * RATE
    wide = _scene(0, (width + frames, height))
    with video_writer(folder / "pan.mp4", RATE) as append:
        for left in range(frames):
            append(np.ascontiguousarray(wide[:, left : left + width]))
    with av.open(folder / "pan.mp4") as pan, av.open(folder / "clip.mp4", "w") as clip:
        stream = clip.add_stream_from_template(source := pan.streams.video[0])
        packets = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in pan.demux() if p.size]
        step = source.time_base or Fraction(1)
        for start in range(0, seconds, 10):
            for content, shown, decoded, is_key in packets:
                packet, shift = av.Packet(content), round(start / step)
                packet.pts, packet.dts = (shown or 0) + shift, (decoded or 0) + shift
                packet.stream, packet.time_base, packet.is_keyframe = stream, step, is_key
                packet.duration = round(1 / step / RATE)
                clip.mux(packet)


def photo(folder: Path, megapixels: int) -> None:
    """`large.jpg`, in a camera's proportions, with a sensor's noise."""
    unit = 8 * round((megapixels * 10**6 / 12) ** 0.5 / 8)
    pixels = _scene(0, (4 * unit, 3 * unit))
    noise = np.random.default_rng(0).integers(0, 8, (unit, 4 * unit, 3), np.uint8)
    for band in np.split(pixels, 3):
        cv2.add(band, noise, band)
    cv2.imwrite(str(folder / "large.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for maker in (makers := (results, video, photo)):
        parser.add_argument(f"--{maker.__name__}", type=int)
    args = parser.parse_args()
    for maker in makers:
        if size := getattr(args, maker.__name__):
            maker(args.folder, size)


if __name__ == "__main__":
    main()
