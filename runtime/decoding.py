"""From one frame's outputs to its detections: the task picks the steps."""

from collections.abc import Mapping

import numpy as np

from ..postprocess import Detections, Warp
from ..postprocess.boxes import assemble_boxes
from ..postprocess.cuboids import KITTI_PROJECTION, add_cuboids
from ..postprocess.pose import add_keypoints
from ..postprocess.rows import JOINT_THRESHOLD, read_rows
from .errors import BackendError
from .manifest import Manifest


def frame_warp(manifest: Manifest, frame: np.ndarray) -> Warp:
    frame_wh = frame.shape[1], frame.shape[0]
    return Warp.centred(frame_wh, manifest.preprocessing.size_wh, fit_width=manifest.task == "ddd")


def decode_frame(
    manifest: Manifest,
    outputs: Mapping[str, np.ndarray],
    warp: Warp,
    threshold: float,
    projection: np.ndarray = KITTI_PROJECTION,
) -> Detections:
    spec, map_wh = manifest.detector, manifest.map_wh
    assert spec
    try:
        rows = read_rows(outputs, "hm", map_wh, spec.top_k, threshold)
        found = assemble_boxes(rows, warp, spec.stride, spec.labels)
        if manifest.task == "multi_pose":
            snap = "hm_hp" in outputs and len(found)
            joints = read_rows(outputs, "hm_hp", map_wh, spec.top_k, JOINT_THRESHOLD) if snap else None
            return add_keypoints(found, rows, joints, warp, spec.stride)
    except FloatingPointError:
        raise BackendError(f"The {manifest.precision} network gave NaN on this frame. Run: anchorless verify") from None
    return add_cuboids(found, rows, projection) if manifest.task == "ddd" else found
