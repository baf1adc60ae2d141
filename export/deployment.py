"""From a plain network's graph to the graphs that a model folder holds."""

from dataclasses import replace

from ..runtime.backends.onnxruntime import OnnxRunner
from ..runtime.folder import ModelFolder
from ..runtime.manifest import Manifest
from ..runtime.model import Model
from .fp16 import emulate_fp16
from .graph import Graph
from .rewrites import TARGET_REWRITES
from .rewrites.decode import decode_in_graph
from .rewrites.flip import average_with_mirror
from .rewrites.pixels import take_pixels
from .rewrites.split import split_tracker

Graphs = dict[str, Graph]  # by role


def deployment_graphs(plain: Graph, manifest: Manifest) -> Graphs:
    """`plain` takes normalised NCHW floats (a tracker's are `template` and `search`), and gives dense heads by name."""
    spec = manifest.detector
    if spec and spec.flip_test:
        average_with_mirror(plain)
    if spec and spec.decode == "graph":
        decode_in_graph(plain, spec.top_k)
    for rewrite in TARGET_REWRITES[manifest.target]:
        rewrite(plain.tidy())
    plain.tidy()
    graphs = dict(zip(manifest.roles, [plain] if spec else split_tracker(plain), strict=True))
    for graph in graphs.values():
        take_pixels(graph, graph.body.inputs[0], manifest.preprocessing)
        graph.tidy()
    return graphs


def with_graphs(manifest: Manifest, graphs: Graphs) -> Manifest:
    return replace(manifest, graphs={role: graph.spec(f"{role}.onnx") for role, graph in graphs.items()})


def in_memory_model(manifest: Manifest, graphs: Graphs) -> Model:
    """On ONNX Runtime's CPU provider, which is where every export is checked."""
    manifest = with_graphs(manifest, graphs)
    runners = {role: OnnxRunner(manifest.graphs[role], graph.to_bytes()) for role, graph in graphs.items()}
    return Model(manifest, "onnxruntime", dict(runners))


def emulated_model(manifest: Manifest, graphs: Graphs) -> Model:
    """With the rounding and the overflows that FP16 has on a GPU."""
    model = in_memory_model(manifest, {role: emulate_fp16(graph) for role, graph in graphs.items()})
    return replace(model, backend="emulated")


def load_graphs(folder: ModelFolder) -> Graphs:
    return {role: Graph.load(folder.graph(role)).tidy() for role in folder.manifest.roles}
