"""Frames, files and comparisons that several test modules use."""

import json
from pathlib import Path

import cv2
import numpy as np

from anchorless.export.probes import clutter

ROOT = Path(__file__).parent.parent
DETECTOR, TRACKER = (ROOT / "tests/stored/format-1" / name for name in ("detector", "tracker"))
LABELS = ("猫", "café", "[red]x", "a,b", "кот", "=1+1", "two words")
SIZE_WH = (96, 64)


def photo(seed=1, size_wh=(200, 150)):
    return clutter(size_wh, seed)


def moving_squares(count=12):
    """A red square that moves right and a blue one that moves down, with the boxes of each."""
    frames, red, blue = [], [], []
    for i in range(count):
        frame = np.full((240, 320, 3), 120, np.uint8)
        for boxes, (x, y), color in ((red, (60 + 4 * i, 50), (0, 0, 255)), (blue, (220, 100 + 3 * i), (255, 0, 0))):
            frame[y : y + 40, x : x + 40] = color
            boxes.append((x, y, 40, 40))
        frames.append(frame)
    return frames, np.array(red, float), np.array(blue, float)


def write_video(path, frames, fps=20):
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix.lower() == ".avi" else "mp4v"))
    writer = cv2.VideoWriter(str(path), codec, fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def read_video(path):
    capture = cv2.VideoCapture(str(path))
    frames = []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames


def write_frames(folder, frames, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        (folder / name.format(number)).write_bytes(cv2.imencode(Path(name).suffix, frame)[1].tobytes())
    return folder


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def assert_same_detections(found, expected, atol=0.01):
    assert len(found) == len(expected) > 0
    for name, values in expected.arrays().items():
        np.testing.assert_allclose(found.arrays()[name], values, atol=atol, rtol=1e-4, err_msg=name)


def follow(tracker, frames, box):
    return np.array([tracker.init(frames[0], box).xywh] + [tracker.update(frame).xywh for frame in frames[1:]])
