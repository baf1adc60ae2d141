"""OpenVINO, for machines with no GPU."""

from typing import Any

from ..errors import BackendError, require
from ..folder import ModelFolder
from ..manifest import GraphSpec
from .runner import IMAGE, SLOTS, OneAtATime, Outputs, Runner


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


def open_runners(folder: ModelFolder, gpu: bool, build: bool) -> dict[str, Runner]:
    core = require("openvino").Core()
    # By default it computes in bf16 or FP16 wherever the processor can.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    try:
        return {
            role: OpenVinoRunner(spec, core.compile_model(folder.graph(role), "CPU", settings))
            for role, spec in folder.manifest.graphs.items()
        }
    except RuntimeError as error:
        raise BackendError(f"OpenVINO cannot load the graph: {' '.join(str(error).split())[:300]}") from error
