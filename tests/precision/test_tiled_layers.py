"""A layer that a CPU's INT8 computes by Winograd's method is still one layer, and rounds little more than before."""

from dataclasses import replace

import numpy as np
import openvino
import pytest
from graphs import one_node, run_graph

from anchorless.export.precision.int8 import FORMS, Int8Converter
from anchorless.export.rewrites.winograd import integers
from anchorless.runtime.backends.openvino import _SETTINGS, _compile


@pytest.fixture
def network(monkeypatch):
    """A residual block around the layer `wide`, whose input has a mean far from zero."""
    monkeypatch.setattr(integers, "_LEAST_WIDTH", 16)
    monkeypatch.setattr(integers, "_BLOCK", 32)
    rng = np.random.default_rng(0)

    def weight(*shape):
        return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    feed = {"x": rng.standard_normal((2, 64, 23, 25), np.float32)}
    graph = one_node("Conv", feed, ["x", weight(64, 64, 1, 1), np.ones(64, np.float32)])
    x = graph.op("Relu", graph.outputs["y"])
    y = graph.op("Conv", x, weight(64, 64, 3, 3), weight(64), pads=(2,) * 4, dilations=(2, 2), name="wide")
    y = graph.op("Relu", graph.op("Add", y, x))
    graph.set_outputs({"z": graph.op("Conv", y, weight(8, 64, 1, 1))})
    return graph.tidy(), feed


def on_openvino(graph, feed):
    return _compile(openvino.Core(), graph.to_bytes(), _SETTINGS)(feed)[0]


def quantised_products(graph):
    weights = [node.inputs[1].producer() for node in graph.nodes("MatMul")]
    return sum(weight is not None and weight.op_type == "DequantizeLinear" for weight in weights)


@pytest.mark.parametrize("run", [run_graph, on_openvino])
def test_it_rounds_little_more_than_the_plain_layer(network, run):
    graph, feed = network
    tiled = Int8Converter(graph, [feed], FORMS["cpu"], keep=()).convert(())
    plain = Int8Converter(graph, [feed], replace(FORMS["cpu"], winograd=False), keep=()).convert(())
    assert (quantised_products(tiled), quantised_products(plain)) == (32, 0)

    exact = run_graph(graph, feed)
    tiled_error, plain_error = (run(each, feed) - exact for each in (tiled, plain))
    assert tiled_error.std() < 1.5 * plain_error.std() < 0.05 * exact.std()
    assert np.abs(tiled_error.mean(axis=(0, 2, 3))).mean() < 0.002 * exact.std(), "its bias is corrected"


def test_its_name_keeps_all_of_it_in_float(network):
    graph, feed = network
    converter = Int8Converter(graph, [feed], FORMS["cpu"], keep=())
    assert len(converter.convertible) == 2 and "wide" in converter.convertible
    assert quantised_products(converter.convert({"wide"})) == 0
    np.testing.assert_allclose(
        run_graph(converter.convert(converter.convertible), feed), run_graph(graph, feed), atol=1e-4
    )


def test_tensorrt_and_a_layer_that_is_never_quantised_keep_the_convolution(network):
    graph, feed = network
    for target, keep in (("tensorrt", ()), ("cpu", {"wide"})):
        assert not Int8Converter(graph, [feed], FORMS[target], keep).convert(keep).nodes("MatMul")
