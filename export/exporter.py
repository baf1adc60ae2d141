"""`export`: a checkpoint or a module to a verified model folder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torch import nn

from ..runtime.files import PathLike
from ..runtime.folder import ModelFolder, require_replaceable
from ..runtime.manifest import Decode, Precision, Target
from ..runtime.parity import run_probe
from ..runtime.progress import progress
from .deployment import deployment_graphs
from .network import NetworkOptions, prepare_network
from .probes import reference_probes
from .publishing import PrecisionOptions, publish, require_choice
from .to_onnx import to_onnx
from .torch_backend import torch_model


def export(
    source: PathLike | nn.Module,
    out: PathLike,
    *,
    network: str | nn.Module | None = None,
    size_wh: tuple[int, int] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    labels: PathLike | Sequence[str] | None = None,
    target: Target = "tensorrt",
    decode: Decode = "host",
    top_k: int = 100,
    batch: int = 1,
    flip_test: bool = False,
    settings: str | None = None,
    precision: Precision = "fp32",
    calibration: PathLike | None = None,
    keep_float: Sequence[str] = (),
    verify: bool = True,
) -> ModelFolder:
    """Export a checkpoint, or any module that returns upstream's dict of heads. docs/exporting.md has the options."""
    require_choice("target", target, Target)
    require_choice("decode", decode, Decode)
    lowering = PrecisionOptions(precision, calibration, tuple(keep_float), verify)
    require_replaceable(Path(out))
    options = NetworkOptions(network, size_wh, mean, std, labels, decode, top_k, batch, flip_test, settings)
    module, manifest = prepare_network(source, options)
    manifest = replace(manifest, target=target)
    with progress("Running PyTorch") as update:
        single = replace(manifest, detector=manifest.detector and replace(manifest.detector, batch=1))
        probes = reference_probes(manifest, partial(run_probe, torch_model(module, single)))
        update(description="Exporting to ONNX")
        graphs = deployment_graphs(to_onnx(module, manifest), manifest)
    del module
    return publish(graphs, manifest, probes, Path(out), lowering)
