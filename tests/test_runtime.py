"""`Detector`, `Tracker` and the sources, on a stored model. These need neither PyTorch nor onnx."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from helpers import DETECTOR, LABELS, TRACKER, assert_same_detections, follow, moving_squares, photo, write_video

from anchorless.runtime import BackendError, Detector, InputError, ModelError, Tracker, load_model, open_source
from anchorless.runtime.camera import read_projection
from anchorless.runtime.hardware import describe_machine, jetson_watts
from anchorless.runtime.redaction import without_secrets


@pytest.fixture(scope="module")
def detector():
    with Detector(DETECTOR, threshold=0.1) as loaded:
        yield loaded


def test_results_are_sorted_labelled_and_own_their_memory(detector):
    found = detector(photo(1))
    before = {name: values.copy() for name, values in found.arrays().items()}
    detector(photo(2)), detector(photo(3))
    assert all(np.array_equal(values, before[name]) for name, values in found.arrays().items())
    assert (np.diff(found.scores) <= 0).all() and found.scores.min() > 0.1 and set(found.class_names) <= set(LABELS)
    empty = Detector(detector.model, threshold=1)(photo(1))
    assert len(empty) == 0 and empty.xyxy.shape == (0, 4)
    assert 0 < len(Detector(detector.model, 0.1, nms=0.1)(photo(1))) < len(found)


def test_any_layout_of_a_frame_gives_the_same_result(detector):
    frame = photo(1)
    read_only = frame.copy()
    read_only.flags.writeable = False
    strided, reversed_twice = np.repeat(frame, 2, axis=1)[:, ::2], frame[..., ::-1].copy()[..., ::-1]
    for variant in (
        cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
        np.asfortranarray(frame),
        strided,
        reversed_twice,
        read_only,
    ):
        assert_same_detections(detector(variant), detector(frame), atol=0)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (None, "OpenCV returns None"),
        ("photo.jpg", "is str"),
        (np.zeros((8, 8, 3), np.float32), "float32"),
        (np.zeros((8, 8), np.uint8), r"\(8, 8\)"),
        (np.zeros((3, 8, 8), np.uint8), "HxWx3"),
        (np.zeros((0, 8, 3), np.uint8), r"\(0, 8, 3\)"),
        (np.zeros((1, 40000, 3), np.uint8), "32766"),
    ],
)
def test_a_bad_frame_is_named_and_does_no_harm(detector, frame, message):
    for _ in range(3):
        with pytest.raises(InputError, match=message):
            detector(frame)
    assert len(detector(photo(1)))


def test_mistakes_in_loading_are_named(tmp_path):
    with pytest.raises(ModelError, match="is a tracker"):
        Detector(TRACKER)
    with pytest.raises(ModelError, match="no model at"):
        Tracker(tmp_path / "nothing")
    with pytest.raises(ModelError, match="anchorless wrap"):
        Detector(DETECTOR / "detector.onnx")
    with pytest.raises(InputError, match="threshold"):
        Detector(DETECTOR, threshold=30)
    with pytest.raises(InputError, match="not on 'gpu'"):
        Detector(DETECTOR, backend="gpu")
    with pytest.raises(InputError, match="otb100"):
        Tracker(TRACKER, "best")
    with Detector(DETECTOR) as closed:
        pass
    with pytest.raises(BackendError, match="closed"):
        closed(photo())


def test_threads_get_the_serial_results(detector):
    frames = [photo(seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for found, frame in zip(list(pool.map(detector, frames)), frames, strict=True):
            assert_same_detections(found, detector(frame), atol=0)


def test_a_stream_keeps_order_even_if_its_source_refills_one_buffer(detector):
    frames, buffer = [photo(seed) for seed in range(12)], photo(0)

    def refilled():
        for frame in frames:
            buffer[:] = frame
            yield buffer

    for found, frame in zip(detector.stream(refilled()), frames, strict=True):
        assert_same_detections(found, detector(frame), atol=0)


def test_a_stream_yields_without_waiting_for_the_next_frame(detector):
    seen = threading.Event()

    def camera():
        yield photo(1)
        assert seen.wait(20)
        raise OSError("unplugged")

    stream = detector.stream(camera())
    assert len(next(stream))
    seen.set()
    with pytest.raises(OSError, match="unplugged"):
        next(stream)


def test_an_abandoned_stream_reads_little_and_frees_its_threads(detector):
    drawn, threads, frame = [], threading.active_count(), photo()
    for _ in range(3):
        stream = detector.stream(drawn.append(i) or frame for i in range(10_000))
        next(stream)
        stream.close()
    assert len(drawn) <= 3 * 3 and threading.active_count() == threads and len(detector(frame))


def test_targets_on_one_model_equal_separate_runs():
    frames, red, blue = moving_squares()
    with load_model(TRACKER) as model:
        trackers = Tracker(model), Tracker(model)
        for tracker, boxes in zip(trackers, (red, blue), strict=True):
            assert tracker.init(frames[0], boxes[0]).xywh == tuple(boxes[0])
        together = np.array([[tracker.update(frame).xywh for tracker in trackers] for frame in frames[1:]])
    for target, boxes in enumerate((red, blue)):
        assert np.array_equal(together[:, target], follow(Tracker(TRACKER), frames, boxes[0])[1:])
        np.testing.assert_allclose(together[:, target], boxes[1:], atol=6)


@pytest.mark.parametrize("settings", [None, "original", "GOT-10k"])
def test_a_target_that_leaves_or_is_covered(settings):
    frames, red, _ = moving_squares(75)
    tracker = Tracker(TRACKER, settings)
    tracker.init(frames[0], red[0])
    steps = [tracker.update(frame) for frame in frames]
    assert steps[5].score > 0.5 > steps[-1].score
    tracker.init(frames[0], red[0])
    covered = [tracker.update(np.zeros_like(frames[0])).xywh for _ in range(500)]
    assert np.isfinite([step.xywh for step in steps]).all() and np.ptp(covered, axis=0).max() == 0


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((10, 10, 0, 20), "empty"),
        ((10, 10, -5, 20), "empty"),
        ((10, np.nan, 5, 20), "not finite"),
        ((10, 10, np.inf, 20), "not finite"),
        ((400, 10, 20, 20), "outside"),
        ((-30, 10, 20, 20), "outside"),
        ((0, 0, 1e9, 1e9), "times as large"),
        ((1, 2, 3), "four numbers"),
        ("1234", "four numbers"),
    ],
)
def test_a_bad_start_is_named(box, message):
    tracker = Tracker(TRACKER)
    with pytest.raises(InputError, match=message):
        tracker.init(photo(), box)
    with pytest.raises(InputError, match="before update"):
        tracker.update(photo())


class FakeCamera:
    """Gives 40 numbered frames, 2 ms apart, and then dies."""

    def __init__(self, *args):
        FakeCamera.opened_with, self._count = args, 0

    def isOpened(self):
        return True

    def get(self, _):
        return 0

    def read(self):
        time.sleep(0.002)
        self._count += 1
        return (True, np.full((8, 8, 4), self._count - 1, np.uint8)) if self._count <= 40 else (False, None)

    def release(self):
        pass


@pytest.mark.parametrize(
    ("name", "opened"),
    [
        ("0", 0),
        ("/dev/video2", 2),
        ("csi://1", "nvarguscamerasrc sensor-id=1"),
        ("videotestsrc ! appsink", "videotestsrc"),
        ("rtsp://user:hunter2@camera.example/live", "hunter2"),
    ],
)
def test_a_live_source_drops_stale_frames_and_counts_them(monkeypatch, name, opened):
    monkeypatch.setattr(cv2, "VideoCapture", FakeCamera)
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda api: True)
    with open_source(name) as source:
        frames = [time.sleep(0.02) or frame for frame in source]
    assert str(opened) in str(FakeCamera.opened_with[0]) and "hunter2" not in source.name + source.problems[0]
    assert all(frame.image[0, 0, 0] == frame.index for frame in frames) and frames[-1].index == 39
    assert source.dropped == 40 - len(frames) > 0


def test_a_file_drops_nothing(tmp_path):
    with open_source(write_video(tmp_path / "clip.mp4", moving_squares()[0])) as source:
        assert [time.sleep(0.005) or frame.index for frame in source] == list(range(12))
    assert (source.dropped, source.problems, source.fps) == (0, [], 20)


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter2@camera.example:554/live",
        "rtsp://admin:p@ss/ hunter2#?@camera.example/live",
        "rtsp://camera.example/live?user=a&key=hunter2",
        "rtsp://camera.example/user=admin&password=hunter2&channel=1",
        "rtspsrc location=rtsp://a:hunter2@camera.example/x ! decodebin ! appsink",
        'rtspsrc location=rtsp://camera.example/x user-pw="a hunter2" ! appsink',
        "rtsp:/admin:hunter2@camera.example/live",
    ],
)
def test_passwords_are_hidden(address):
    assert "hunter2" not in without_secrets(address) and "camera.example" in without_secrets(address)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffP0: 1 0 0 0 0 1 0 0 0 0 1 0\r\nP2: 7e2 0 600 45 0 700 180 -0.3 0 0 1 0.005\r\n\r\nR0_rect: 1 0 0\r\n",
        "calib_time: 09-Jan-2012 13:57:47\nP_rect_02: 700 0 600 45 0 700 180 -0.3 0 0 1 0.005\n",
        "700\t0\t600\t45\n0,700,180,-0.3\n0 0 1 0.005",
        "[[700, 0, 600, 45], [0, 700, 180, -0.3], [0, 0, 1, 0.005]]",
    ],
)
def test_calibration_files(tmp_path, text):
    (tmp_path / "calib.txt").write_bytes(text.encode())
    expected = [[700, 0, 600, 45], [0, 700, 180, -0.3], [0, 0, 1, 0.005]]
    assert read_projection(str(tmp_path / "calib.txt")).tolist() == expected
    assert read_projection("700,0,600,45,0,700,180,-0.3,0,0,1,0.005").tolist() == expected


def test_a_jetsons_clocks_and_power_are_read(tmp_path):
    rails = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
    files = {
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano\0",
        "sys/class/devfreq/17000000.gpu/cur_freq": "624750000\n",
    }
    for channel, label in ((1, "VDD_IN"), (2, "VDD_SOC")):
        files |= {
            f"{rails}/in{channel}_label": label,
            f"{rails}/in{channel}_input": "5000",
            f"{rails}/curr{channel}_input": "1500",
        }
    assert jetson_watts(tmp_path) is None and describe_machine(tmp_path)["jetson"] is None
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert jetson_watts(tmp_path) == 7.5 and describe_machine(tmp_path)["jetson"]["gpu_mhz"] == [624.75]
