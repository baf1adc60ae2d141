"""OpenVINO, for machines with no GPU."""

import hashlib
import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from ..engine_cache import CachedEngine
from ..errors import BackendError, require
from ..folder import ENGINES, ModelFolder
from ..manifest import GraphSpec
from .runner import IMAGE, SLOTS, OneAtATime, Outputs, Runner

# By default it computes in bf16 or FP16 wherever the processor can.
_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
_WORTH_CACHING_SECONDS = 0.6


def probe(gpu: bool) -> str:
    return require("openvino").__version__.partition("-")[0]


class OpenVinoRunner(OneAtATime):
    def __init__(self, spec: GraphSpec, compiled: Any) -> None:
        super().__init__(spec)
        self._tensor = require("openvino").Tensor
        self._requests = [compiled.create_infer_request() for _ in range(SLOTS)]
        self._loaded: list[Any] = [None] * SLOTS
        for request, image in zip(self._requests, self.images, strict=True):
            request.set_tensor(IMAGE, self._tensor(image, shared_memory=True))
        self._outputs = [{name: request.get_tensor(name).data for name in spec.outputs} for request in self._requests]

    def _run_alone(self, slot: int, kept: Any) -> Outputs:
        request = self._requests[slot]
        if kept is not self._loaded[slot]:
            for name, value in kept.items():
                request.set_tensor(name, self._tensor(value, shared_memory=True))
            self._loaded[slot] = kept
        try:
            request.infer(share_outputs=True)
        except RuntimeError as error:
            raise BackendError(f"OpenVINO failed: {' '.join(str(error).split())[:300]}") from error
        return self._outputs[slot]

    def _free_resources(self) -> None:
        del self._outputs, self._requests, self._loaded


def _compiled(core: Any, folder: ModelFolder, role: str) -> Any:
    """A graph that is slow to compile is cached beside the engines, if the folder can be written to."""
    processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = hashlib.sha256(repr((probe(False), processor, folder.graph_hash(role))).encode()).hexdigest()[:12]
    path = folder.path / ENGINES / f"{role}_openvino_{key}.blob"
    if cached := CachedEngine.read(path):
        return core.import_model(io.BytesIO(cached.plan), "CPU", _SETTINGS)
    started = time.perf_counter()
    compiled = core.compile_model(folder.graph(role), "CPU", _SETTINGS)
    if time.perf_counter() - started > _WORTH_CACHING_SECONDS:
        with suppress(OSError):
            CachedEngine(path, compiled.export_model().getvalue(), []).write()
    return compiled


def open_runners(folder: ModelFolder, gpu: bool, build: bool) -> dict[str, Runner]:
    core = require("openvino").Core()
    graphs = folder.manifest.graphs
    try:
        with ThreadPoolExecutor() as pool:
            compiled = pool.map(lambda role: _compiled(core, folder, role), graphs)
        return {role: OpenVinoRunner(graphs[role], model) for role, model in zip(graphs, compiled, strict=True)}
    except RuntimeError as error:
        raise BackendError(f"OpenVINO cannot load the graph: {' '.join(str(error).split())[:300]}") from error
