"""TensorRT, as far as we use it. A plan is the ONNX graph behind a header, and ONNX Runtime computes it."""

import enum
import time
from types import SimpleNamespace

import numpy as np

from anchorless.runtime.backends.onnxruntime import open_session

_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(int32)": np.int32}


class Cache:
    def __init__(self, content=b""):
        self.content = content

    def deserialize(self, content):
        self.content = content
        return True

    def serialize(self):
        return self.content + b"."


class Config:
    def __init__(self):
        self.flags, self.limits, self.timings = {"TF32"}, {}, None
        self.set_flag, self.clear_flag, self.set_memory_pool_limit = (
            self.flags.add,
            self.flags.discard,
            self.limits.__setitem__,
        )

    def create_timing_cache(self, content):
        return Cache(content)

    def set_timing_cache(self, cache, ignore_mismatch):
        self.timings = cache
        return set(cache.content) <= set(b".")

    def set_compute_capability(self, capability, index):
        assert index < self.num_compute_capabilities


class Context:
    def __init__(self, gpu, trt, session):
        self._gpu, self._trt, self._session, self._addresses, self._warm = gpu, trt, session, {}, False
        self._tensors = {tensor.name: tensor for tensor in (*session.get_inputs(), *session.get_outputs())}

    def set_tensor_address(self, name, address):
        assert address % 256 == 0
        self._addresses[name] = address
        return name in self._tensors

    def execute_async_v3(self, stream):
        assert self._warm or not self._gpu.is_capturing(stream), "captured before a first run"
        self._warm, addresses = True, dict(self._addresses)

        def view(tensor):
            dtype = np.dtype(_TYPES[tensor.type])
            memory = self._gpu.memory(addresses[tensor.name], int(np.prod(tensor.shape)) * dtype.itemsize)
            return memory.view(dtype).reshape(tensor.shape)

        def compute():
            results = self._session.run(None, {tensor.name: view(tensor) for tensor in self._session.get_inputs()})
            for tensor, result in zip(self._session.get_outputs(), results, strict=True):
                view(tensor)[:] = self._trt.distort(result)

        self._gpu.submit("enqueue", stream, compute)
        return True


def tensorrt(gpu, name="tensorrt", version="10.3.0"):
    trt = SimpleNamespace(
        __name__=name, __version__=version, builds=[], build_seconds=0, header=b"plan", distort=lambda x: x
    )

    def build(network, config):
        trt.builds.append(config)
        config.progress_monitor.phase_start("tactics", None, 1)
        time.sleep(trt.build_seconds)
        assert config.progress_monitor.step_complete("tactics", 0)
        config.progress_monitor.phase_finish("tactics")
        return trt.header + network.graph

    def create_network(flags):
        assert flags == 1 << 1, "the network must be strongly typed"
        return SimpleNamespace()

    def deserialize(plan):
        gpu.use("deserialize")
        if not plan.startswith(trt.header):
            return None
        return SimpleNamespace(
            create_execution_context=lambda config=None: Context(gpu, trt, open_session(plan[len(trt.header) :])),
            create_runtime_config=lambda: SimpleNamespace(
                create_runtime_cache=Cache, set_runtime_cache=lambda cache: True
            ),
        )

    trt.ILogger = trt.IProgressMonitor = object
    trt.NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
    trt.BuilderFlag = SimpleNamespace(TF32="TF32", REQUIRE_USER_ALLOCATION="REQUIRE_USER_ALLOCATION")
    trt.MemoryPoolType = SimpleNamespace(WORKSPACE="WORKSPACE")
    trt.ComputeCapability = enum.Enum("ComputeCapability", "NONE SM75 SM86")
    trt.OnnxParser = lambda network, logger: SimpleNamespace(parse=lambda graph: not setattr(network, "graph", graph))
    trt.Builder = lambda logger: SimpleNamespace(
        create_network=create_network, create_builder_config=Config, build_serialized_network=build
    )
    trt.Runtime = lambda logger: SimpleNamespace(deserialize_cuda_engine=deserialize)
    return trt
