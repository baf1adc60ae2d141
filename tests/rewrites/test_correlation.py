"""The rewrites of a tracker's correlation change no result."""

import numpy as np
import openvino
import pytest
import torch
from graphs import one_node, run_graph
from onnx_ir import from_proto, to_proto

from anchorless.export.graph import Graph
from anchorless.export.rewrites.trackers.correlation import (
    correlation_as_products,
    correlation_as_sums,
    undo_correlation,
)
from anchorless.runtime.backends.correlation import with_native_correlations

GEOMETRIES = [((7, 7), (0, 0, 0, 0)), ((4, 4), (1, 1, 1, 1)), ((2, 5), (0, 2, 1, 0)), ((3, 1), (0, 0, 0, 0))]


def as_products(kernel, pads):
    """A stored graph of one rewritten correlation, its feed, and PyTorch's result."""
    generator = torch.Generator().manual_seed(0)
    x, weight = torch.randn(1, 6, 12, 15, generator=generator), torch.randn(6, 1, *kernel, generator=generator)
    top, left, bottom, right = pads
    expected = torch.conv2d(torch.nn.functional.pad(x, (left, right, top, bottom)), weight, groups=6)
    feed = {"x": x.numpy(), "w": weight.numpy()}
    graph = one_node("Conv", feed, ["x", "w"], group=6, pads=pads)
    correlation_as_products(graph)
    return Graph(from_proto(to_proto(graph.tidy().model))), feed, expected


@pytest.mark.parametrize("then", [None, undo_correlation, correlation_as_sums])
@pytest.mark.parametrize(("kernel", "pads"), GEOMETRIES)
def test_each_form_of_a_correlation_gives_the_same_maps(kernel, pads, then):
    graph, feed, expected = as_products(kernel, pads)
    if then:
        then(graph)
    kinds = {node.op_type for node in graph.body} & {"Conv", "MatMul", "Mul", "Pad"}
    assert kinds == {{None: "MatMul", undo_correlation: "Conv", correlation_as_sums: "Mul"}[then]}
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-4)


@pytest.mark.parametrize(("kernel", "pads"), GEOMETRIES)
def test_openvino_runs_the_products_as_its_own_convolution(kernel, pads):
    graph, feed, expected = as_products(kernel, pads)
    graph.set_outputs({"negated": graph.op("Neg", graph.outputs["y"])})
    core = openvino.Core()
    model = with_native_correlations(core.read_model(graph.tidy().to_bytes()))
    kinds = {node.get_type_name() for node in model.get_ordered_ops()}
    assert "GroupConvolution" in kinds and "MatMul" not in kinds
    found = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feed)[0]
    np.testing.assert_allclose(found, -expected, atol=1e-4)


def test_openvino_leaves_a_users_own_layer_called_correlation_alone():
    feed = {"x": np.ones((1, 2, 3, 3), np.float32)}
    graph = one_node("Conv", feed, ["x", np.ones((2, 2, 1, 1))], name="head.correlation")
    graph.set_outputs({"negated": graph.op("Neg", graph.outputs["y"])})
    model = with_native_correlations(openvino.Core().read_model(graph.tidy().to_bytes()))
    assert "Convolution" in {node.get_type_name() for node in model.get_ordered_ops()}
