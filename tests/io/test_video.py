"""Reading and writing video."""

import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support import run_python, write_clip

from mask2camouflage import InputError
from mask2camouflage.io.video import Video, video_writer

GROUND = np.random.default_rng(0).integers(0, 255, (48, 400, 3), np.uint8)


def panning(count):
    return [GROUND[:, 4 * index : 4 * index + 64] for index in range(count)]


def read(path, every=None):
    video = Video(path, every)
    return video, list(video)


@pytest.mark.parametrize(
    "name, codec, times, shown",
    [
        ("trimmed.mp4", "h264", range(-20, 20), range(20)),
        ("variable.mkv", "h264", [0, 1, 2, 10, 18, 40], [0, 1, 2, 10, 18, 40]),
        ("dropped.avi", "mjpeg", [0, 1, 5, 6, 9], [0, 1, 5, 6, 9]),
        ("reordered.avi", "h264", range(12), range(12)),
        ("late.ts", "h264", range(50, 60), range(10)),
        ("open.webm", "libvpx-vp9", range(5), range(5)),
    ],
)
def test_healthy_clips_give_their_frames_at_their_times(tmp_path, name, codec, times, shown):
    video, frames = read(write_clip(tmp_path / name, panning(len(times)), times, codec))
    assert not video.damage and [frame.number for frame in frames] == list(range(len(shown)))
    slack = 0.11 if name == "reordered.avi" else 1e-3  # AVI stores no times for such frames.
    assert [frame.seconds for frame in frames] == pytest.approx([t / 10 for t in shown], abs=slack)


def test_sound_that_outlasts_the_picture_is_no_damage(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as file:
        picture = file.add_stream("mpeg4", 10, width=64, height=48)
        sound = file.add_stream("pcm_s16le", 8000, layout="mono")
        for pixels in panning(5):
            file.mux(picture.encode(av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")))
        file.mux(picture.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts, silence.time_base = 8000, 0, Fraction(1, 8000)
        file.mux(sound.encode(silence))
    video, frames = read(tmp_path / "a.mkv")
    assert video.stated_seconds == 3 and len(frames) == 5 and not video.damage


@pytest.mark.parametrize(
    "name, codec", [("a.mp4", "mpeg4"), ("a.mkv", "h264"), ("a.avi", "mjpeg"), ("a.ts", "h264")]
)
def test_a_cut_file_is_named_and_gives_what_it_has(tmp_path, name, codec):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_clip(tmp_path / name, panning(40), codec=codec, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    video, frames = read(path)
    assert video.damage and 0 < len(frames) < 40


def test_frames_after_a_bad_one_keep_their_numbers(tmp_path):
    path = write_clip(tmp_path / "a.avi", panning(10), codec="mjpeg")
    with av.open(path) as file:
        spoiled = bytes(list(file.demux())[4])
    path.write_bytes(path.read_bytes().replace(spoiled, bytes(len(spoiled))))
    video, frames = read(path)
    assert [frame.number for frame in frames] == [0, 1, 2, 3, 5, 6, 7, 8, 9]
    assert frames[4].seconds == 0.5 and video.damage == "frame 4 is bad"


@pytest.mark.parametrize("turns", range(4))
def test_rotation_is_honoured(tmp_path, turns):
    picture = np.zeros((48, 64, 3), np.uint8)
    picture[:16, :16] = 255
    path = write_clip(tmp_path / "a.mp4", [picture])
    # The track header's matrix, as phones write it for each quarter turn clockwise.
    cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][turns]
    matrix = np.array([cos, sin, 0, -sin, cos, 0, 0, 0, 1 << 14]) << 16
    data = path.read_bytes()
    at = data.index(b"tkhd") + 44
    path.write_bytes(data[:at] + matrix.astype(">i4").tobytes() + data[at + 36 :])
    assert np.array_equal(read(path)[1][0].pixels > 127, np.rot90(picture, -turns) > 127)


@pytest.mark.parametrize(
    "every, numbers", [(1, [0, 10, 20]), (0.75, [0, 8, 15, 23]), (60, [0]), (0.01, range(25))]
)
def test_sampling_starts_at_the_first_frame(tmp_path, every, numbers):
    _, frames = read(write_clip(tmp_path / "a.mkv", panning(25)), every)
    assert [frame.number for frame in frames] == list(numbers)


def test_time_and_place_come_from_the_container(tmp_path):
    tags = {"creation_time": "2024-05-06T07:08:09Z", "location": "-33.8568+151.2153/"}
    video = Video(write_clip(tmp_path / "a.mp4", panning(2), tags=tags))
    assert video.capture.taken == "2024-05-06T07:08:09+00:00"
    assert video.capture[1:] == pytest.approx((-33.8568, 151.2153), abs=1e-3)
    bare = Video(write_clip(tmp_path / "b.mp4", panning(2)))
    assert bare.capture == (None, None, None)


def test_what_is_no_video_is_named(tmp_path):
    (tmp_path / "a.mp4").write_text("a note")
    with pytest.raises(InputError, match=r"a\.mp4: cannot be opened"):
        Video(tmp_path / "a.mp4")


def test_what_we_write_suits_browsers_and_keeps_its_times(tmp_path):
    with video_writer(tmp_path / "a.mp4", 10) as append:
        for seconds in (0, 0.1, 2.5):
            append(Image.new("RGB", (65, 47), (200, 30, 90)), seconds)
    with av.open(tmp_path / "a.mp4") as file:
        codec = file.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    video, frames = read(tmp_path / "a.mp4")
    assert [frame.seconds for frame in frames] == [0, 0.1, 2.5] and not video.damage
    assert np.abs(frames[2].pixels[:47, :65] - np.array([200, 30, 90])).max() < 5


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files as Unix does")
def test_a_failed_write_is_a_failure(tmp_path):
    script = """if True:
        import pathlib, resource, sys
        from PIL import Image
        from mask2camouflage.io.video import video_writer
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        with video_writer(pathlib.Path(sys.argv[1]), 10) as append:
            for _ in range(5):
                append(Image.effect_noise((96, 96), 80).convert("RGB"))
    """
    done = run_python("-B", "-c", script, tmp_path / "a.mp4", status=1)
    assert "a.mp4" in done.stderr.splitlines()[-1] and not list(tmp_path.iterdir())


def test_a_tag_that_is_not_utf8_costs_nothing(tmp_path):
    path = write_clip(tmp_path / "a.avi", panning(3), codec="mjpeg", tags={"title": "Xtang"})
    path.write_bytes(path.read_bytes().replace(b"Xtang", "étang".encode("latin-1")))
    assert len(read(path)[1]) == 3


@pytest.mark.parametrize(
    "date, taken", [("2024-05-06", None), ("2024-05-06 07:08:09", "2024-05-06T07:08:09")]
)
def test_a_day_alone_is_no_time(tmp_path, date, taken):
    path = write_clip(tmp_path / "a.avi", panning(2), codec="mjpeg", tags={"date": date})
    assert Video(path).capture.taken == taken
