"""ONNX graphs of one node, for testing rewrites."""

import onnx_ir as ir

from anchorless.export.graph import IR_VERSION, OPSET, Graph
from anchorless.runtime.backends.onnxruntime import open_session


def one_node(op_type, feed, inputs, **attributes):
    """An input is the name of an array in `feed`, or a constant array."""
    values = [ir.val(name, ir.DataType.FLOAT, ir.Shape(array.shape)) for name, array in feed.items()]
    graph = Graph(
        ir.Model(ir.Graph(values, [], nodes=[], opset_imports={"": OPSET}, name="test"), ir_version=IR_VERSION)
    )
    operands = [graph.inputs[item] if isinstance(item, str) else item for item in inputs]
    graph.set_outputs({"y": graph.op(op_type, *operands, **attributes)})
    return graph.tidy()


def run_graph(graph, feed):
    return open_session(graph.to_bytes()).run(None, feed)[0]
