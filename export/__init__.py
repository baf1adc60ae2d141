"""Checkpoints and ONNX files to model folders. Only `export` and the PyTorch backend need PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from ..runtime.errors import explain_missing_packages

if TYPE_CHECKING:
    from .conversion import convert
    from .exporter import export
    from .packaging import package
    from .wrapping import wrap

__all__ = ["convert", "export", "package", "wrap"]
_HOMES = {"convert": ".conversion", "export": ".exporter", "package": ".packaging", "wrap": ".wrapping"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with explain_missing_packages():
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
