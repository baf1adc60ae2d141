"""A copy that makes a graph faster."""

from onnx_ir import Value

from ..graph import Graph


def own_copy(graph: Graph, x: Value) -> Value:
    """OpenVINO transposes a map for nothing, unless other nodes read it too. Then it copies it twice, slowly.

    A pooling over one cell is a quick copy that stays in INT8, and that no optimiser takes out.
    """
    return graph.op("MaxPool", x, kernel_shape=(1, 1))
