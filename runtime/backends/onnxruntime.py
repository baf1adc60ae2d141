"""ONNX Runtime, on the CPU or on CUDA."""

from pathlib import Path
from typing import Any

import numpy as np

from ..cuda import require_driver_for
from ..errors import BackendError, first_line, require
from ..model.folder import ModelFolder
from ..runner import IMAGE, SLOTS, GraphSpec, OneAtATime, Outputs, Runner
from ..support.hardware import usable_cores
from ..support.pages import hand_back_freed_memory

_CUDA = "CUDAExecutionProvider"
_UNWANTED = [
    "WeightBiasQuantization",  # quantises, with one scale for all channels, a float layer between two INT8 ones
    "MatMulAddFusion",  # makes a float layer of an INT8 product that has a bias
]


def probe(gpu: bool) -> str:
    ort = require("onnxruntime")
    if not gpu:
        return ort.__version__
    if _CUDA not in ort.get_available_providers():
        raise BackendError('this onnxruntime has no CUDA provider. Uninstall it, then run: pip install ".[gpu]"')
    if built_for := getattr(ort, "cuda_version", None):
        require_driver_for("onnxruntime-gpu", int(built_for.partition(".")[0]))
    return ort.__version__


def _session_options(literal: bool, threads: int | None, heavy: bool) -> Any:
    options = require("onnxruntime").SessionOptions()
    options.log_severity_level = 4  # its errors arrive as exceptions
    options.intra_op_num_threads = threads or usable_cores() or 0
    # Between runs the cores belong to the pre- and postprocessing, and to a tracker's other graph.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Where 8-bit weights would overflow the processor's 16-bit sums, this picks integer kernels that have wider ones.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # A plan for the maps' memory saves microseconds, and takes that memory a second time.
    options.enable_mem_pattern = not heavy
    if literal:
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return options


def open_session(
    graph: Path | bytes,
    gpu: bool = False,
    *,
    literal: bool = False,
    tf32: bool = False,
    threads: int | None = None,
    heavy: bool = False,
) -> Any:
    """With `literal`, INT8 layers are computed in float, as the graph spells them, and not by integer kernels.

    TF32 computes a GPU's FP32 layers with 10 bits, which ONNX Runtime does unless it is told not to.
    """
    ort = require("onnxruntime")
    ort.disable_telemetry_events()
    options = _session_options(literal, threads, heavy)
    if gpu:
        ort.preload_dlls()
    providers = [(_CUDA, {"use_tf32": str(int(tf32))})] if gpu else []
    try:
        source = graph if isinstance(graph, bytes) else str(graph)
        session = ort.InferenceSession(
            source, options, [*providers, "CPUExecutionProvider"], disabled_optimizers=_UNWANTED
        )
    except Exception as error:  # its exceptions share no base class
        hint = " It lacks DeformConv: export with --for tensorrt." if "DeformConv" in str(error) else ""
        raise BackendError(
            f"ONNX Runtime {ort.__version__} cannot load the graph: {first_line(error)}{hint}"
        ) from error
    if gpu and _CUDA not in session.get_providers():
        raise BackendError("ONNX Runtime cannot start its CUDA provider. Check the driver, CUDA and cuDNN.")
    session.disable_fallback()
    return session


class OnnxRunner(OneAtATime):
    def __init__(self, spec: GraphSpec, graph: Path | bytes, gpu: bool = False, **session: Any) -> None:
        """`session` holds the keywords of `open_session`."""
        super().__init__(spec)
        self._session = open_session(graph, gpu, **session)
        self._device = "cuda" if gpu else "cpu"
        self._outputs = [
            {name: np.empty(tensor.shape, tensor.dtype) for name, tensor in spec.outputs.items()} for _ in range(SLOTS)
        ]
        self._bindings = [self._session.io_binding() for _ in range(SLOTS)]
        for binding, outputs in zip(self._bindings, self._outputs, strict=True):
            for name, array in outputs.items():
                binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def _run_alone(self, slot: int, template: Any) -> Outputs:
        binding = self._bindings[slot]
        # On a GPU, binding is what uploads the image, so it is needed for every frame.
        binding.bind_cpu_input(IMAGE, self.images[slot])
        for name, value in (template or {}).items():
            binding.bind_ortvalue_input(name, value)
        try:
            self._session.run_with_iobinding(binding)
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {first_line(error)}") from error
        return self._outputs[slot]

    def adopt(self, arrays: Outputs) -> Any:
        to_device = require("onnxruntime").OrtValue.ortvalue_from_numpy
        return {name: to_device(value, self._device, 0) for name, value in super().adopt(arrays).items()}

    def _free_resources(self) -> None:
        del self._bindings, self._session, self._outputs


def open_runners(folder: ModelFolder, gpu: bool, build: bool, *, literal: bool = False) -> dict[str, Runner]:
    manifest = folder.manifest
    heavy = any(map(folder.weights, manifest.roles))
    session = {"literal": literal, "tf32": manifest.precision != "fp32", "heavy": heavy}
    runners: dict[str, Runner] = {
        role: OnnxRunner(spec, folder.graph(role), gpu, **session) for role, spec in manifest.graphs.items()
    }
    if heavy:
        hand_back_freed_memory()
    return runners


def open_float_runners(folder: ModelFolder, gpu: bool) -> dict[str, Runner]:
    return open_runners(folder, gpu, build=False, literal=True)


def open_lanes(spec: GraphSpec, graph: bytes, count: int) -> list[Runner]:
    """Runners that work side by side, each on one core."""
    return [OnnxRunner(spec, graph, threads=1) for _ in range(count)]
