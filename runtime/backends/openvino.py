"""OpenVINO, for machines with no GPU."""

import hashlib
import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..check.marks import machine_key
from ..errors import BackendError, require
from ..model.folder import ENGINES, ModelFolder, sha256
from ..runner import IMAGE, SLOTS, GraphSpec, OneAtATime, Outputs, Runner
from ..support.files import written_whole
from ..support.pages import hand_back_freed_memory, hand_back_pages
from ..support.progress import log
from .correlation import with_native_correlations
from .deformable import with_native_deformable_layers
from .openvino_products import with_products_as_convolutions
from .openvino_repairs import widened, with_joins_as_sums, with_row_gathers, with_safe_norms

# By default it computes in bf16 or FP16 wherever the processor can.
_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
_FLOAT_SETTINGS = _SETTINGS | {"LP_TRANSFORMS_MODE": False}
_WORTH_CACHING_BYTES = 1 << 20
_importing = threading.Lock()


def probe(gpu: bool) -> str:
    return require("openvino").__version__.partition("-")[0]


class OpenVinoRunner(OneAtATime):
    def __init__(self, spec: GraphSpec, compiled: Any, weights: Any = None) -> None:
        super().__init__(spec)
        self._weights = weights  # memory that `compiled` refers to, but does not own
        self._tensor = require("openvino").Tensor
        self._requests = [compiled.create_infer_request() for _ in range(SLOTS)]
        self._loaded: list[Any] = [None] * SLOTS
        for request, image in zip(self._requests, self.images, strict=True):
            request.set_tensor(IMAGE, self._tensor(image, shared_memory=True))
        self._outputs = [{name: request.get_tensor(name).data for name in spec.outputs} for request in self._requests]

    def _run_alone(self, slot: int, template: Any) -> Outputs:
        request = self._requests[slot]
        if template is not self._loaded[slot]:
            for name, value in template.items():
                request.set_tensor(name, self._tensor(value, shared_memory=True))
            self._loaded[slot] = template
        try:
            request.infer(share_outputs=True)
        except RuntimeError as error:
            raise BackendError(f"OpenVINO failed: {_gist(error)}") from error
        return self._outputs[slot]

    def _free_resources(self) -> None:
        del self._outputs, self._requests, self._loaded, self._weights


@cache
def _sums_overflow() -> bool:
    """Whether 8-bit weights give wrong sums here, as on x86 without VNNI, whose kernels add two products in 16 bits.

    One small layer is asked, because the processor's features do not tell which of them the library may use.
    """
    openvino, ops = require("openvino"), require("openvino.opset13")
    channels, low, high = 32, np.float32(0), np.float32(255)
    pixels = ops.parameter([1, channels, 4, 4], np.float32)
    quantised = ops.fake_quantize(pixels, low, high, low, high, 256)
    integers = ops.constant(np.full((channels, channels, 1, 1), 127, np.int8))
    weights = ops.multiply(ops.convert(integers, np.float32), np.float32(0.5))
    layer = ops.convolution(quantised, weights, [1, 1], [0, 0], [0, 0], [1, 1])
    compiled = openvino.Core().compile_model(openvino.Model([layer], [pixels]), "CPU", _SETTINGS)
    sums = compiled(np.full((1, channels, 4, 4), high))[0]
    return not np.allclose(sums, channels * 255 * 127 * 0.5, rtol=0.01)


def _has_integers(model: Any) -> bool:
    return any(node.get_type_name() == "FakeQuantize" for node in model.get_ops())


def _compile(core: Any, graph: Path | bytes, settings: dict[str, Any]) -> Any:
    model = core.read_model(graph)
    for change in (with_native_deformable_layers, with_native_correlations, with_row_gathers):
        model = change(model)
    if settings == _FLOAT_SETTINGS:
        model = widened(model)
    elif not _has_integers(model):
        model = with_joins_as_sums(model)
    elif _sums_overflow():
        model = with_products_as_convolutions(model)
    return core.compile_model(with_safe_norms(model), "CPU", settings)


def _import_blob(core: Any, blob: Path, settings: dict[str, Any]) -> tuple[Any, Any]:
    """The compiled model, and the memory that it refers to.

    Importing reads every page, but most weights are then repacked. So the pages are handed back, one blob at a time,
    and those that a run needs return when it reads them.
    """
    with blob.open("rb") as file, _importing:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        content = np.frombuffer(pages, np.uint8)
        mapped = require("openvino").Tensor(content, shared_memory=True)
        compiled = core.import_model(mapped, "CPU", settings)
        if hasattr(mmap, "MADV_DONTNEED"):
            pages.madvise(mmap.MADV_DONTNEED)
    return compiled, (mapped, content)


def _open(core: Any, folder: ModelFolder, settings: dict[str, Any], role: str) -> Runner:
    """Compiling takes seconds, so the result is cached beside the engines, if the folder can be written to."""
    spec = folder.manifest.graphs[role]
    if weights := folder.weights(role):  # OpenVINO maps that file, and a blob would only hold it a second time
        with _importing:
            compiled = _compile(core, folder.graph(role), settings)
            hand_back_pages(weights)
            hand_back_freed_memory()
        return OpenVinoRunner(spec, compiled)
    key = machine_key(probe(False), settings, folder.graph_hash(role))[:12]
    stem = folder.path / ENGINES / f"{role}_openvino_{key}"
    # A blob is named after its own hash, and is mapped, not read: the weights then take memory only once.
    for blob in stem.parent.glob(f"{stem.name}_*.blob"):
        if blob.stem.endswith(sha256(blob)[:12]):
            return OpenVinoRunner(spec, *_import_blob(core, blob, settings))
    compiled = _compile(core, folder.graph(role), settings)
    if folder.graph(role).stat().st_size > _WORTH_CACHING_BYTES and os.access(folder.path, os.W_OK):
        content = compiled.export_model().getbuffer()
        blob = Path(f"{stem}_{hashlib.sha256(content).hexdigest()[:12]}.blob")
        with suppress(OSError), written_whole(blob) as scratch:
            scratch.write_bytes(content)
    return OpenVinoRunner(spec, compiled)


def _open_all(folder: ModelFolder, settings: dict[str, Any]) -> dict[str, Runner]:
    roles = folder.manifest.roles
    open_role = partial(_open, require("openvino").Core(), folder, settings)
    try:
        with ThreadPoolExecutor() as pool:
            return dict(zip(roles, pool.map(open_role, roles), strict=True))
    except RuntimeError as error:
        raise BackendError(f"OpenVINO cannot load the graph: {_gist(error)}") from error


def open_runners(folder: ModelFolder, gpu: bool, build: bool) -> dict[str, Runner]:
    manifest = folder.manifest
    if manifest.precision == "int8" and manifest.weight_bits == 8 and _sums_overflow():
        log.warning(
            "This processor's integer sums overflow with 8-bit weights, so OpenVINO computes this INT8 model in float. "
            "For INT8's speed here, export it again --for cpu."
        )
        return open_float_runners(folder, gpu)
    return _open_all(folder, _SETTINGS)


def open_float_runners(folder: ModelFolder, gpu: bool) -> dict[str, Runner]:
    return _open_all(folder, _FLOAT_SETTINGS)


def open_lanes(spec: GraphSpec, graph: bytes, count: int) -> list[Runner]:
    """Runners that work side by side, each on one core."""
    core = require("openvino").Core()
    settings = _SETTINGS | {"NUM_STREAMS": count, "INFERENCE_NUM_THREADS": count, "ENABLE_CPU_PINNING": False}
    compiled = _compile(core, graph, settings)
    return [OpenVinoRunner(spec, compiled) for _ in range(count)]


def _gist(error: RuntimeError) -> str:
    """Its messages name the cause only after some lines of source paths."""
    return " ".join(str(error).split())[:300]
