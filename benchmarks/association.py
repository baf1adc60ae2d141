"""`Follower` against the `trackers` package, on the stored detections of MOTChallenge sequences: IDF1 and time.

That package brings its own OpenCV, so run this in an environment of its own:

    pip install ".[eval]" trackers
    python -m anchorless.benchmarks.association MOT_FOLDER
"""

import importlib.util
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median

import numpy as np

from ..data.scores.identities import identity_metrics
from ..data.tracking.mot import read_mot
from ..postprocess import Detections
from ..runtime.follower import Follower
from ..runtime.media.images import read_image

_PEERS = ("ByteTrackTracker", "CBIoUTracker", "OCSORTTracker", "SORTTracker")
_ROUNDS = 15

# From one frame of a sequence and all its detections, to the boxes with ids and the seconds that they took.
Method = Callable[[np.ndarray, Sequence[Detections]], tuple[list[Detections], float]]


def _ours(frame: np.ndarray, stored: Sequence[Detections]) -> tuple[list[Detections], float]:
    remaining = iter(stored)
    follower = Follower(lambda _: next(remaining))
    started = time.process_time()
    run = [follower(frame) for _ in stored]
    return run, time.process_time() - started


def _peer(name: str, frame: np.ndarray, stored: Sequence[Detections]) -> tuple[list[Detections], float]:
    """At its defaults. Converting to and from its type of result is not timed."""
    tracker = getattr(importlib.import_module("trackers"), name)()
    inputs = [found.to_supervision() for found in stored]
    for found in inputs:
        found.data.clear()  # the class names, which it would spend time on
    started = time.process_time()
    outputs = [tracker.update(found) for found in inputs]
    seconds = time.process_time() - started
    confirmed = [found[found.tracker_id >= 0] for found in outputs]
    return [Detections(f.xyxy, f.confidence, f.class_id, track_ids=f.tracker_id) for f in confirmed], seconds


def compare(root: Path) -> None:
    methods: dict[str, Method] = {"Follower": _ours, **{name: partial(_peer, name) for name in _PEERS}}
    sequences = read_mot(root)
    inputs = [(read_image(sequence.frames[0]), sequence.stored_detections()) for sequence in sequences]
    frame_count = sum(len(sequence.frames) for sequence in sequences)
    runs: dict[str, Sequence[list[Detections]]] = {}
    seconds: dict[str, list[float]] = {name: [] for name in methods}
    for _ in range(_ROUNDS):  # in turns, so that a busy machine slows all alike
        for name, method in methods.items():
            runs[name], times = zip(*(method(*entry) for entry in inputs), strict=True)
            seconds[name].append(sum(times))

    for name in methods:
        pairs = zip(runs[name], sequences, strict=True)
        idf1 = fmean(identity_metrics(run, sequence.labels() or [])["IDF1"] for run, sequence in pairs)
        microseconds = median(seconds[name]) / frame_count * 1e6
        ratio = median(seconds[name]) / median(seconds["Follower"])
        print(f"{name:18} mean IDF1 {idf1:.3f}  {microseconds:5.0f} us a frame, {ratio:.2f} times the follower's")


if __name__ == "__main__":
    if importlib.util.find_spec("trackers") is None:
        sys.exit("This needs the package `trackers`. In an environment of its own, run: pip install trackers")
    compare(Path(sys.argv[1]))
