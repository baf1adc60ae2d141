"""Run a model folder on frames. Nothing here needs PyTorch or the onnx package."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from .errors import AnchorlessError, BackendError, InputError, MismatchError, ModelError, explain_missing_packages

if TYPE_CHECKING:
    from ..postprocess import Detections
    from .detector import Detector
    from .loading import load_model
    from .model import Model
    from .sources import open_source
    from .tracker import Tracker, TrackStep

# These libraries report usage over the network unless told otherwise before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = [
    "AnchorlessError",
    "BackendError",
    "Detections",
    "Detector",
    "InputError",
    "MismatchError",
    "Model",
    "ModelError",
    "TrackStep",
    "Tracker",
    "load_model",
    "open_source",
]

# Imported on first use, so that the errors can be imported, and name the remedy, where OpenCV is missing.
_HOMES = {
    "Detections": "..postprocess",
    "Detector": ".detector",
    "Model": ".model",
    "TrackStep": ".tracker",
    "Tracker": ".tracker",
    "load_model": ".loading",
    "open_source": ".sources",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with explain_missing_packages():
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
