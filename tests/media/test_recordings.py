"""Saved video: its timing, its colours, and what is left of it after a crash or a full disk."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from clips import FPS, number_in, numbered, shown_times, write_clip
from helpers import DETECTOR, read_json, read_video

from anchorless.runtime import InputError, open_source
from anchorless.runtime.media.frame import Frame
from anchorless.runtime.media.sinks import recorder
from anchorless.runtime.media.sinks.recorder import Recorder

SUFFIXES = [".mp4", ".mov", ".mkv", ".avi"]


def record(path, numbers, **options):
    with Recorder(path, FPS, **options) as video:
        for number in numbers:
            video.add(Frame(numbered(number), number, timestamp=number / FPS), numbered(number))
    return path


@pytest.mark.parametrize("endless", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_dropped_frames_leave_their_time(tmp_path, suffix, endless):
    numbers = [3, 4, 5, 40, 41, 100, 170, 171]
    with open_source(record(tmp_path / f"out{suffix}", numbers, endless=endless)) as source:
        frames = list(source)
    assert [number_in(frame.image) for frame in frames] == numbers and source.problems == []
    np.testing.assert_allclose([frame.timestamp for frame in frames], (np.array(numbers) - 3) / FPS, atol=1e-3)


def test_it_is_what_browsers_play_at_any_size_and_in_true_colours(tmp_path):
    picture = np.full((721, 1281, 3), (30, 60, 220), np.uint8)
    with Recorder(tmp_path / "out.mp4", FPS) as video:
        video.add(Frame(picture, 0), picture)
    with av.open(str(tmp_path / "out.mp4")) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 1282, 722)
        assert stream.frames == 1 and container.duration == pytest.approx(av.time_base / FPS)
    with open_source(tmp_path / "out.mp4") as source:
        assert np.abs(source.peek().image - picture[0, 0].astype(int)).max() <= 4


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_on_the_disk_plays_at_every_moment(tmp_path, suffix):
    with Recorder(tmp_path / f"out{suffix}", FPS) as video:
        for number in range(100):
            video.add(Frame(numbered(number), number), numbered(number))
            if number in (40, 77):
                (tmp_path / f"copy{suffix}").write_bytes((tmp_path / f"out{suffix}").read_bytes())
                assert len(shown_times(tmp_path / f"copy{suffix}")) > number - FPS


@pytest.mark.parametrize("share", [0.5, 0.999])  # among the frames, and in the closing index
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_leaves_a_video_that_plays(tmp_path, monkeypatch, suffix, share):
    room = int(share * record(tmp_path / f"whole{suffix}", range(100)).stat().st_size)

    def write_what_fits(file, content):
        if file.write(content[: max(room - file.tell(), 0)]) < len(content):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(recorder, "write_all", write_what_fits)
    with pytest.raises(InputError, match="No space left"):
        record(tmp_path / f"out{suffix}", range(100))
    assert len(shown_times(tmp_path / f"out{suffix}")) > share * 100 - FPS
    if suffix == ".mp4":  # it ends in a whole piece
        with open_source(tmp_path / "out.mp4") as source:
            assert list(source) and source.problems == []


STOPPED_AT_FRAME_80 = """
import os, signal, sys
from anchorless.cli.main import main
from anchorless.runtime.commands.process import Channel

write = Channel.write
def write_until_stopped(self, result):
    write(self, result)
    if result.frame.index == 80:
        os.kill(os.getpid(), int(sys.argv[1]))

Channel.write = write_until_stopped
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits these ignored
signal.signal(signal.SIGHUP, signal.SIG_DFL)
main(sys.argv[2:])
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda s: s.name)
def test_a_stopped_command_leaves_a_playable_video_and_valid_json(tmp_path, stop):
    write_clip(tmp_path / "clip.mp4", range(120))
    command = ["detect", DETECTOR, "clip.mp4", "--json", "out.json", "--save", "out.mp4", "--backend", "onnxruntime"]
    arguments = [sys.executable, "-c", STOPPED_AT_FRAME_80, str(stop.value), *command]
    finished = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
    saved = len(read_video(Path(tmp_path, "out.mp4")))
    assert len(read_json(tmp_path / "out.json")["frames"]) == 81 and "Traceback" not in finished.stderr
    if stop == signal.SIGKILL:
        assert 81 - FPS < saved <= 81
    else:
        assert (saved, finished.returncode) == (81, 130) and "in 81 frames" in finished.stdout
