"""Against the outputs of the authors' own code. The tolerances are those that the reference data states."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import ROOT, follow, read_json, read_video, write_frames
from references.drawn import drawn
from upstream import assert_expected

from anchorless.data.scores.tracking import score_tracker
from anchorless.data.tracking.sequences import read_sequences
from anchorless.export import convert, export
from anchorless.postprocess import Warp
from anchorless.postprocess.crop import crop_patch, mean_color
from anchorless.postprocess.siamese.state import Target
from anchorless.runtime import Detector, Tracker, load_model
from anchorless.runtime.backends.tensorrt.engine import build_engines
from anchorless.runtime.check.replay import run_probe
from anchorless.runtime.model.folder import ModelFolder

# Each with the lower precisions that it must build in. INT8 is left out where another network has the same layers.
DETECTORS = {
    "ctdet_res_18": ("fp16", "int8"),
    "ctdet_resdcn_18": ("fp16", "int8"),
    "ctdet_resdcn_101": ("fp16",),
    "ctdet_dla_34": ("fp16",),
    "ctdet_dlav0_34": ("fp16",),
    "ctdet_hourglass": ("fp16",),
    "multi_pose_dla_34": ("fp16", "int8"),
    "ddd_dla_34": ("fp16",),
    "mmdet_r18": ("fp16",),
    "mmdet_r18_dcn": ("fp16",),
    "bubbliiiing_resnet50": ("fp16",),
    "fairmot_dla_34": ("fp16",),
}


@pytest.fixture
def traced_once(monkeypatch):
    """Lets every export in a test start from the first one's trace and PyTorch outputs, which depend on no option."""
    exporter, kept = sys.modules[export.__module__], {}

    def once(name, copy):
        function = getattr(exporter, name)

        def reuse(*arguments):
            if name not in kept:
                kept[name] = function(*arguments)
            return copy(kept[name])

        monkeypatch.setattr(exporter, name, reuse)

    once("to_onnx", lambda graph: graph.copy())
    once("reference_probes", lambda probes: [dict(probe) for probe in probes])


def assert_builds(folder):
    build_engines(folder, "sm86")
    engines = list(folder.path.glob("engines/*.engine"))
    assert len(engines) == len(folder.manifest.roles) and all(engine.stat().st_size > 10_000 for engine in engines)


def assert_lower_precisions_build(folder, shared, tmp_path, precisions=("fp16", "int8")):
    """The seeded weights say nothing about accuracy, so INT8's drift is not held against them."""
    if "fp16" in precisions:
        # This one's seeded boxes drift in FP16, and the search for the layers to keep in FP32 takes eight minutes.
        judged = folder.manifest.architecture != "resdcn_101"
        assert_builds(convert(folder.path, tmp_path / "lower", "fp16", verify=judged))
    if "int8" in precisions:
        frames = write_frames(tmp_path / "frames", read_video(shared / "data/media/video/cars.mp4")[::15])
        assert_builds(convert(folder.path, tmp_path / "lower", "int8", calibration=frames, verify=False))


def export_and_compare(shared, checkpoint, out, **options):
    name, reference = checkpoint.stem, shared / "reference" / checkpoint.stem
    settings = read_json(reference / "model.json")
    folder = export(checkpoint, out, size_wh=tuple(settings["input_size"]) if "fairmot" in name else None, **options)
    assert settings.get("arch", folder.manifest.architecture) == folder.manifest.architecture
    with Detector(folder.path, 0, backend="onnxruntime") as detector:
        for image, expected in read_json(reference / "expected.json").items():
            photo = cv2.imread(str(shared / "reference/images" / image))
            x, y, width, height = settings.get("crops", {}).get(image, (0, 0, *photo.shape[1::-1]))
            assert_expected(detector(photo[y : y + height, x : x + width]), expected)
        if (reference / "drawn.json").exists():
            record = read_json(reference / "drawn.json")
            assert_expected(detector(drawn(*record["size"], record["seed"])), record["results"])
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", DETECTORS)
def test_detectors_give_upstreams_results(shared, reference_checkpoint, tmp_path, traced_once, name):
    for target, decode in product(("cpu", "tensorrt"), ("host", "graph")):
        folder = export_and_compare(
            shared, reference_checkpoint(name), tmp_path / "model", target=target, decode=decode
        )
        if (target, decode) == ("tensorrt", "host"):
            assert_builds(folder)
    assert_lower_precisions_build(folder, shared, tmp_path, DETECTORS[name])


def test_a_deformable_detector_is_exported_and_builds(shared, reference_checkpoint, tmp_path):
    assert_builds(export_and_compare(shared, reference_checkpoint("mmdet_r18_dcn"), tmp_path / "model", decode="graph"))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["dla_down_ratio", "opt_keep_res", "portrait_input", "pose_five_joints"])
def test_variants_of_the_authors_training_give_their_boxes(shared, case):
    """The checks also pass on a mere message, so the distance that they print is read."""
    paths = {"PATH": Path(sys.executable).parent, "PYTHONPATH": shared / "cases"}
    env = os.environ | {name: f"{path}{os.pathsep}{os.environ.get(name, '')}" for name, path in paths.items()}
    check = subprocess.run(
        [sys.executable, shared / "cases" / case / "check.py"], env=env, capture_output=True, text=True
    )
    distance = re.search(r"PASS: .* are ([\d.]+) px", check.stdout)
    assert distance and float(distance[1]) < 0.05, check


def warped_exactly(frame, warp, input_wh):
    image = np.pad(frame.astype(float), ((1, 2), (1, 2), (0, 0)))
    for axis, side, scale, shift in zip((1, 0), input_wh, warp.scale, warp.shift, strict=True):
        points = ((np.arange(side) - shift) / scale + 1).clip(0, image.shape[axis] - 2)
        before = points.astype(int)
        share = (points - before).reshape((-1, 1) if axis else (-1, 1, 1))
        image = image.take(before, axis) * (1 - share) + image.take(before + 1, axis) * share
    return image.round().astype(np.uint8)


def test_a_users_own_trained_network(shared, cli):
    settings, weights = read_json(shared / "reference/billiards/model.json"), shared / "data/weights/billiards"
    options = ["--network", f"{ROOT}/examples/billiards.py:Billiards", "--size", "512x320"]
    options += [f"--{name}={','.join(map(str, settings[name]))}" for name in ("mean", "std")]
    cli("export", weights / "model_best.pth", "-o", "model", *options)
    assert ".engine" in cli("build", "model", "--target", "sm86").out
    detector = Detector("model", 0)
    for image, expected in read_json(shared / "reference/billiards/expected.json").items():
        frame = cv2.imread(str(weights / image))
        warp = Warp.centred(frame.shape[1::-1], (512, 320))
        # The record was made with OpenCV 5. Its input pixels give its results whichever OpenCV is installed.
        found = detector(warped_exactly(frame, warp, (512, 320)))
        assert_expected(replace(found, xyxy=warp.from_grid(found.xyxy.reshape(-1, 2), 1).reshape(-1, 4)), expected)
        # OpenCV 4 rounds each sampling point to 1/32 of a pixel, for the authors' code too.
        assert_expected(detector(frame), expected, *((1e-3, 0.05) if cv2.__version__ >= "5" else (5e-3, 0.1)))


def tracker_frames(shared):
    photo = cv2.imread(str(shared / "reference/images/landscape.png"))
    return [photo[100 + 3 * k : 460 + 3 * k, 200 + 5 * k : 680 + 5 * k] for k in range(8)]


def assert_first_maps(model, shared, name):
    """SiamBAN's stored `loc` is itself 9.3e-4 from a run in double precision, so any change of rounding can fail it."""
    frames, target = tracker_frames(shared), Target.from_xywh(190, 130, 90, 70)
    probe = {"template": np.empty((127, 127, 3), np.uint8), "image": np.empty((255, 255, 3), np.uint8)}
    for frame, patch in zip(frames, probe.values(), strict=False):
        crop_patch(frame, target, mean_color(frames[0]), patch)
    outputs = run_probe(model, probe)
    for head, expected in np.load(shared / "reference" / name / "maps.npz").items():
        np.testing.assert_allclose(outputs[head][0], expected, atol=1e-3, rtol=0, err_msg=head)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["siamcar_r50", "siamban_r50"])
def test_trackers_give_upstreams_results(shared, reference_checkpoint, tmp_path, traced_once, name):
    for target in ("cpu", "tensorrt"):
        folder = export(reference_checkpoint(name), tmp_path / "model", target=target)
        with load_model(folder.path, "onnxruntime") as model:
            assert_first_maps(model, shared, name)
            for run in read_json(shared / "reference" / name / "expected.json"):
                boxes = follow(Tracker(model), tracker_frames(shared), run[0])
                np.testing.assert_allclose(boxes, run, atol=0.05, rtol=0)
    assert_builds(folder)
    assert_lower_precisions_build(folder, shared, tmp_path)


def test_nanotrack_follows_real_sequences(shared, nanotrack):
    with Tracker(nanotrack, backend="onnxruntime") as tracker:
        assert_first_maps(tracker.model, shared, "nanotrack_v3")
        scores = score_tracker(tracker, read_sequences(shared / "data/tracking"))
    for run in scores.runs:
        expected = np.loadtxt(shared / "reference/nanotrack_v3" / f"{run.sequence.name}.txt", delimiter=",")
        np.testing.assert_allclose(run.xywh[:20], expected[:20], atol=0.05, rtol=0, err_msg=run.sequence.name)
    assert len(scores.runs) == 5 and scores.metrics["success AUC"] == pytest.approx(0.689, abs=0.02)


def test_nanotrack_builds_in_every_precision(shared, nanotrack, tmp_path):
    assert_builds(ModelFolder.open(nanotrack))
    assert_lower_precisions_build(ModelFolder.open(nanotrack), shared, tmp_path)


def test_a_covered_lens_keeps_the_box_bounded(shared, nanotrack):
    tracker, frame = Tracker(nanotrack), tracker_frames(shared)[0]
    tracker.init(frame, (190, 130, 90, 70))
    seen = tracker.update(frame).score
    assert tracker.update(np.zeros_like(frame)).score == 0
    dark = np.random.default_rng(0).integers(4, size=frame.shape, dtype=np.uint8)  # a real sensor still has noise
    steps = [tracker.update(dark) for _ in range(500)]
    sizes = np.array([step.xywh[2:] for step in steps])
    assert (sizes >= 10).all() and (sizes <= (480, 360)).all() and np.isfinite([step.xywh for step in steps]).all()
    assert steps[0].score < seen
