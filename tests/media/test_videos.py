"""Video files: true numbers and times, damage, animations, and files behind an address."""

import re
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import pytest
from clips import FPS, cut, number_in, numbered, write_clip, zeroed
from helpers import DETECTOR, read_json
from PIL import Image

from anchorless.runtime import InputError, open_source
from anchorless.runtime.media.images import read_image

KINDS = {
    "index-first.mp4": {"movflags": "faststart"},
    "index-last.mp4": {},
    "pieces.mp4": {"movflags": "empty_moov+frag_keyframe"},
    "mpeg4.mp4": {"codec": "mpeg4", "movflags": "faststart"},
    "clip.mkv": {},
    "clip.ts": {},
    "camcorder.m2ts": {},
    "clip.mpg": {"codec": "mpeg2video"},
    "clip.flv": {},
    "mjpeg.avi": {"codec": "mjpeg"},
    "h264.avi": {},
    "bare.h264": {},
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return cache(lambda kind: write_clip(folder / kind, **KINDS[kind]))


def read_all(path):
    with open_source(path) as source:
        return list(source), source.problems


def named_as_damaged(problems):
    places = re.findall(r"in frames? (\d+)(?: to (\d+))?", " ".join(problems))
    return {index for first, last in places for index in range(int(first), int(last or first) + 1)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_video_gives_every_frame_with_its_number_and_time(clip, kind):
    frames, problems = read_all(clip(kind))
    assert [frame.index for frame in frames] == [number_in(frame.image) for frame in frames] == list(range(300))
    np.testing.assert_allclose([frame.timestamp for frame in frames], np.arange(300) / FPS, atol=1e-3)
    assert problems == []


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_a_varying_rate_is_no_damage(tmp_path, name):
    ticks = [0, 1, 2, 3, 40, 41, 44, 100, 101, 102, 300, 301]
    frames, problems = read_all(write_clip(tmp_path / name, ticks))
    assert [frame.index for frame in frames] == list(range(len(ticks))) and problems == []
    np.testing.assert_allclose([frame.timestamp for frame in frames], np.array(ticks) / FPS, atol=1e-3)


def test_a_trimmed_video_starts_at_its_first_shown_frame(tmp_path):
    frames, problems = read_all(write_clip(tmp_path / "trimmed.mp4", range(-7, 33)))
    assert [(frame.index, number_in(frame.image)) for frame in frames] == [(i, i + 7) for i in range(33)]
    assert frames[0].timestamp == 0 and problems == []


def test_a_longer_sound_track_is_no_damage(tmp_path, clip):
    with av.open(str(clip("clip.mkv"))) as original, av.open(str(tmp_path / "sound.mkv"), "w") as container:
        video, audio = container.add_stream_from_template(original.streams[0]), container.add_stream("aac", 8000)
        for packet in original.demux():
            if packet.size:
                packet.stream = video
                container.mux(packet)
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * 20), np.float32), "fltp", "mono")
        samples.sample_rate, samples.pts = 8000, 0
        container.mux([*audio.encode(samples), *audio.encode()])
    frames, problems = read_all(tmp_path / "sound.mkv")
    assert len(frames) == 300 and problems == []
    (tmp_path / "cut.mkv").write_bytes(cut((tmp_path / "sound.mkv").read_bytes(), 0.9))
    assert "truncated" in read_all(tmp_path / "cut.mkv")[1][-1]


def test_a_long_sound_packet_does_not_hide_a_cut(tmp_path, clip):
    with av.open(str(clip("clip.mkv"))) as original, av.open(str(tmp_path / "sound.mkv"), "w") as container:
        video = container.add_stream_from_template(original.streams[0])
        audio = container.add_stream("pcm_s16le", 8000, layout="mono")
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * 2), np.int16), "s16", "mono")
        samples.sample_rate, samples.pts = 8000, 0
        container.mux(audio.encode(samples))
        for packet in original.demux():
            if packet.size:
                packet.stream = video
                container.mux(packet)
    (tmp_path / "cut.mkv").write_bytes(cut((tmp_path / "sound.mkv").read_bytes(), 0.9))
    assert "truncated" in read_all(tmp_path / "cut.mkv")[1][-1]


def test_tags_need_not_be_utf8(tmp_path, clip):
    content = clip("mjpeg.avi").read_bytes()
    assert content.count(b"Lavf") == 1
    (tmp_path / "tagged.avi").write_bytes(content.replace(b"Lavf", "Café".encode("latin-1")))
    frames, problems = read_all(tmp_path / "tagged.avi")
    assert len(frames) == 300 and problems == []


def test_joined_recordings_keep_counting(tmp_path, clip):
    (tmp_path / "joined.ts").write_bytes(clip("clip.ts").read_bytes() * 2)
    frames, _ = read_all(tmp_path / "joined.ts")
    assert [frame.index for frame in frames] == list(range(600))
    np.testing.assert_allclose([frame.timestamp for frame in frames], np.arange(600) / FPS, atol=1e-3)


@pytest.mark.parametrize("share", [0.03, 0.5, 0.78])
@pytest.mark.parametrize("kind", ["index-last.mp4", "clip.mkv", "clip.ts", "clip.flv", "mjpeg.avi", "h264.avi"])
def test_reading_goes_on_past_damage_with_true_numbers(tmp_path, clip, kind, share):
    (tmp_path / kind).write_bytes(zeroed(clip(kind).read_bytes(), share))
    frames, problems = read_all(tmp_path / kind)
    last = frames[-1]
    assert last.index == number_in(last.image) == 299 and last.timestamp == pytest.approx(299 / FPS)
    lost = sorted(set(range(300)) - {frame.index for frame in frames})
    assert 0 < len(lost) <= 60
    (problem,) = problems
    named = named_as_damaged(problems)
    assert named >= set(lost) and max(named) < lost[-1] + 45 and f" {len(lost)} lost" in problem


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("index-last.mp4", "clip.mpg", "bare.h264")])
def test_a_cut_video_gives_what_it_has_and_says_where_it_ends(tmp_path, clip, kind):
    (tmp_path / kind).write_bytes(cut(clip(kind).read_bytes(), 0.93))
    frames, problems = read_all(tmp_path / kind)
    assert 265 < len(frames) < 290 and f"after frame {frames[-1].index}" in problems[-1]
    timed = frames[:-3] if kind == "h264.avi" else frames  # it does not store when its last frames are shown
    assert {frame.index for frame in timed if frame.index != number_in(frame.image)} <= named_as_damaged(problems)


@pytest.mark.parametrize("kind", ["index-last.mp4", "clip.mkv", "clip.ts", "clip.flv", "mjpeg.avi"])
def test_random_damage_is_never_silent_and_never_renumbers(tmp_path, clip, kind):
    rng, content = np.random.default_rng(0), clip(kind).read_bytes()
    for size in (512, 3000, 6000, 20_000, 60_000, 60_000):  # the largest take a keyframe
        at = int(rng.uniform(0.12, 0.6) * len(content))
        (tmp_path / kind).write_bytes(content[:at] + rng.bytes(size) + content[at + size :])
        frames, problems = read_all(tmp_path / kind)
        assert frames[-1].index == number_in(frames[-1].image) == 299 and (len(frames) == 300 or problems)
        misplaced = {frame.index for frame in frames if abs(frame.timestamp - frame.index / FPS) > 1e-3}
        assert misplaced <= named_as_damaged(problems)


def test_an_mp4_in_pieces_that_stops_at_a_damaged_one_says_so(tmp_path, clip):
    content = clip("pieces.mp4").read_bytes()
    (tmp_path / "clip.mp4").write_bytes(
        zeroed(content, (content.index(b"moof", len(content) // 2) - 99) / len(content))
    )
    frames, problems = read_all(tmp_path / "clip.mp4")
    assert len(frames) < 200 and "nothing can be read after" in problems[-1]


@pytest.mark.parametrize("damage", [cut, zeroed])
def test_damage_near_the_end_fails_the_command_and_keeps_the_results(cli, tmp_path, clip, damage):
    (tmp_path / "clip.mp4").write_bytes(damage(clip("index-first.mp4").read_bytes(), 0.93))
    outcome = cli("detect", DETECTOR, "clip.mp4", "--threshold", 1, "--json", "out.json", fails="damaged")
    records = read_json("out.json")["frames"]
    assert 265 < len(records) < 300 and f"in {len(records)} frames" in outcome.out
    assert all(record["timestamp"] == pytest.approx(record["frame"] / FPS) for record in records)


@pytest.mark.parametrize(
    ("matrix", "colour_range", "yuv"),
    [(1, 1, (90, 98, 202)), (1, 2, (86, 94, 212)), (6, 1, (102, 90, 201))],
    ids=["BT.709", "BT.709 at full range", "BT.601"],
)
def test_colours_follow_the_videos_tags(tmp_path, matrix, colour_range, yuv):
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("ffv1", FPS, width=64, height=64)
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, colour_range
        planes = np.repeat(np.array(yuv, np.uint8), [64 * 64, 32 * 32, 32 * 32]).reshape(96, 64)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")), *stream.encode()])
    (frame,), _ = read_all(tmp_path / "clip.mkv")
    np.testing.assert_allclose(frame.image[32, 32], (23, 53, 218), atol=4)


def test_a_photo_behind_an_address_is_turned_upright(web, clip):
    for orientation in (1, 3, 6, 8):
        exif, path = Image.Exif(), clip("clip.ts").with_name("photo.jpg")
        exif[0x0112] = orientation
        Image.fromarray(numbered(5)).save(path, exif=exif, quality=95, subsampling=0)
        (frame,), _ = read_all(f"{web}/photo.jpg")
        assert np.abs(frame.image.astype(int) - read_image(path)).mean() < 2


def test_files_that_are_no_video_are_refused(tmp_path, clip):
    for name, content in {
        "notes.txt": b"some words\n" * 500,
        "notes.nfo": b"some words\n" * 500,
        "empty.mp4": b"",
        "no-index.mp4": cut(clip("index-last.mp4").read_bytes(), 0.9),
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match="neither an image nor a video"):
            open_source(tmp_path / name)


def write_animation(path, milliseconds):
    first, *others = (Image.fromarray(numbered(i)[..., ::-1]) for i in range(len(milliseconds)))
    first.save(path, save_all=True, append_images=others, duration=milliseconds)
    return path


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
def test_an_animation_is_a_video(tmp_path, suffix):
    frames, problems = read_all(write_animation(tmp_path / f"moving{suffix}", [40, 40, 200, 100, 40]))
    assert [frame.index for frame in frames] == [number_in(frame.image) for frame in frames] == list(range(5))
    assert [frame.timestamp for frame in frames] == pytest.approx([0, 0.04, 0.08, 0.28, 0.38]) and problems == []


def test_a_cut_animation_says_so(tmp_path):
    path = write_animation(tmp_path / "moving.gif", [40] * 10)
    path.write_bytes(cut(path.read_bytes(), 0.55))
    frames, problems = read_all(path)
    assert 3 < len(frames) < 10 and f"from {len(frames)} on are lost" in problems[0]


def test_an_animation_among_images_is_not_shortened_in_silence(cli, tmp_path):
    write_animation(tmp_path / "moving.gif", [40] * 3)
    assert "Only the first frame of" in cli("detect", DETECTOR, tmp_path).err


@pytest.fixture
def web(clip):
    """The address of the clips, on a server that cannot seek."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=clip("clip.ts").parent)) as server:
        server.handle_error = lambda *_: None  # a reader may hang up early
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("kind", ["index-first.mp4", "index-last.mp4", "clip.mkv", "clip.ts", "mjpeg.avi"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_file_behind_an_address_is_a_file(web, clip, kind):
    with open_source(f"{web}/{clip(kind).name}") as source:
        frames = list(source)
    assert [frame.index for frame in frames] == [number_in(frame.image) for frame in frames] == list(range(300))
    assert (source.live, source.dropped, source.problems) == (False, 0, [])


def test_the_command_reads_an_address_to_its_end(cli, web, clip):
    cli("detect", DETECTOR, f"{web}/{clip('index-last.mp4').name}", "--threshold", 1, "--json", "out.json")
    assert [record["frame"] for record in read_json("out.json")["frames"]] == list(range(300))
    cli("detect", DETECTOR, f"{web}/missing.mp4", fails="nothing at this path (404)")
