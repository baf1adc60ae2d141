"""Winograd's form of a convolution gives the same maps, can be undone, and is chosen only where it pays."""

import numpy as np
import pytest
import torch
from graphs import one_node, run_graph
from onnx_ir import from_proto, to_proto

from anchorless.export.graph import Graph, conv_weights, shape
from anchorless.export.rewrites.upsampling import deconv_as_conv
from anchorless.export.rewrites.winograd import floats, integers, tiles


def convolution(x_shape, outputs, kernel=3, **attributes):
    rng = np.random.default_rng(0)
    feed = {"x": rng.standard_normal(x_shape, np.float32)}
    weight = rng.standard_normal((outputs, x_shape[1] // attributes.get("group", 1), kernel, kernel), np.float32)
    return one_node("Conv", feed, ["x", weight, rng.standard_normal(outputs, np.float32)], **attributes), feed


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kernel", [3, 2])
def test_any_geometry_gives_the_same_maps_and_comes_back(seed, kernel):
    rng = np.random.default_rng(seed)
    geometry = {"pads": rng.integers(4, size=4).tolist(), "dilations": rng.integers(1, 5, 2).tolist()}
    graph, feed = convolution((1 + seed % 2, 5, *rng.integers(9, 22, 2)), [6, 128][seed // 8], kernel, **geometry)
    expected, (plain,) = run_graph(graph, feed), graph.nodes("Conv")
    name, weight = plain.name, conv_weights(plain)[0]

    layer = tiles.match(plain)
    floats.rewrite(graph, layer, layer.tile_sides()[seed // 2 % 4])
    assert not graph.tidy().nodes("Conv")
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-5 * np.abs(expected).max())

    stored = Graph(from_proto(to_proto(graph.model)))
    floats.undo_winograd(stored)
    (restored,) = stored.body
    assert (restored.op_type, restored.name) == ("Conv", name)
    np.testing.assert_allclose(conv_weights(restored)[0], weight, atol=1e-5)
    np.testing.assert_allclose(run_graph(stored, feed), expected, atol=1e-5 * np.abs(expected).max())


def test_neighbouring_layers_keep_their_channels_last_and_come_back():
    graph, feed = convolution((1, 6, 9, 11), 4, pads=(1, 1, 1, 1))
    weight = np.random.default_rng(1).standard_normal((5, 4, 3, 3))
    graph.set_outputs({"z": graph.op("Conv", graph.op("Relu", graph.outputs["y"]), weight)})
    expected = run_graph(graph.tidy(), feed)
    for layer in map(tiles.match, graph.nodes("Conv")):
        floats.rewrite(graph, layer, tile=4)
        graph.tidy()
    transposes = len(graph.nodes("Transpose"))

    floats.keep_channels_last(graph)
    assert len(graph.tidy().nodes("Transpose")) == transposes - 2
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-5 * np.abs(expected).max())

    floats.undo_winograd(graph)
    assert [(node.op_type, shape(node.outputs[0])) for node in graph.body] == [
        ("Conv", (1, 4, 9, 11)),
        ("Relu", (1, 4, 9, 11)),
        ("Conv", (1, 5, 7, 9)),
    ]
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(6))
def test_two_transposed_convolutions_are_interleaved_by_their_gathers_and_come_back(seed):
    rng = np.random.default_rng(seed)
    factor, has_relu = 2 + seed % 2, seed < 4
    feed = {"x": rng.standard_normal((2, 6, 5, 7), np.float32)}
    graph = one_node("Identity", feed, ["x"])
    y = graph.inputs["x"]
    for _ in range(2):
        weight, bias = rng.standard_normal((6, 6, 2 * factor, 2 * factor)), rng.standard_normal(6)
        y = graph.op("ConvTranspose", y, weight, bias, strides=(factor, factor), pads=rng.integers(4, size=4).tolist())
        y = graph.op("Relu", y) if has_relu else y
    graph.set_outputs({"y": y})
    expected = run_graph(graph.tidy(), feed)
    deconv_as_conv(graph)
    steps = [node.op_type for node in graph.tidy().body]

    for layer in map(tiles.match, graph.nodes("Conv")):
        floats.rewrite(graph, layer, tile=5)
    floats.keep_channels_last(graph.tidy())
    assert not graph.tidy().nodes("Conv", "DepthToSpace", "Slice")
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-5 * np.abs(expected).max())

    stored = Graph(from_proto(to_proto(graph.model)))
    floats.undo_winograd(stored)
    assert [node.op_type for node in stored.body] == steps
    np.testing.assert_allclose(run_graph(stored, feed), expected, atol=1e-5 * np.abs(expected).max())


def test_a_layer_whose_input_is_shared():
    graph, feed = convolution((1, 6, 9, 9), 6, pads=(1, 1, 1, 1))
    graph.set_outputs({"sum": graph.op("Add", graph.outputs["y"], graph.inputs["x"])})
    expected = run_graph(graph.tidy(), feed)
    floats.rewrite(graph, tiles.match(*graph.nodes("Conv")), tile=4)
    np.testing.assert_allclose(run_graph(graph.tidy(), feed), expected, atol=1e-3)
    floats.undo_winograd(graph)
    assert [node.op_type for node in graph.body] == ["Conv", "Add"]
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("x_shape", "outputs", "attributes", "chosen"),
    [
        ((1, 256, 31, 31), 256, {"dilations": (2, 2)}, True),
        ((1, 32, 63, 63), 32, {}, False),  # the transforms would cost more than they save
        ((1, 256, 25, 25), 4, {}, False),
        ((1, 256, 3, 3), 256, {}, False),  # fetching the larger weights would
        ((1, 256, 31, 31), 256, {"strides": (2, 2)}, False),
        ((1, 256, 31, 31), 256, {"group": 2}, False),
        ((1, 256, 31, 31), 256, {"kernel": 1}, False),
    ],
)
def test_only_wide_layers_are_chosen(x_shape, outputs, attributes, chosen):
    graph, _ = convolution(x_shape, outputs, **attributes)
    floats.winograd_where_faster(graph)
    assert bool(graph.tidy().nodes("MatMul")) == chosen


@pytest.mark.parametrize(("side", "tile"), [(25, 5), (29, 4), (32, 4)])
def test_the_largest_tile_is_taken_only_where_it_saves_much(side, tile):
    graph, _ = convolution((1, 256, side, side), 256, pads=(1, 1, 1, 1))
    assert floats.best_tile(tiles.match(*graph.nodes("Conv"))) == tile


def test_our_points_round_less_than_the_usual_ones(monkeypatch):
    def error():
        graph, feed = convolution((1, 256, 16, 16), 64, pads=(1, 1, 1, 1))
        weight, bias = (torch.tensor(part).double() for part in conv_weights(*graph.nodes("Conv")))
        exact = torch.conv2d(torch.tensor(feed["x"]).double(), weight, bias, padding=1).numpy()
        floats.rewrite(graph, tiles.match(*graph.nodes("Conv")), tile=4)
        return (run_graph(graph.tidy(), feed) - exact).std()

    ours = error()
    monkeypatch.setitem(tiles.POINTS, 6, (0, 1, -1, 2, -1 / 2))
    assert ours < 0.8 * error()


def test_the_weights_are_rounded_only_once_so_that_every_machine_writes_the_same():
    graph, _ = convolution((1, 64, 9, 9), 64)
    layer = tiles.match(*graph.nodes("Conv"))
    g = layer.transforms(4).g
    exact = np.einsum("ar,bc,oirc->baio", g, g, layer.weight.astype(float)).reshape(36, 1, 64, 64)
    np.testing.assert_array_equal(layer.kernels(4, 64), exact.astype(np.float32))


def test_a_layer_that_was_stored_with_other_points_comes_back(monkeypatch):
    graph, _ = convolution((1, 6, 9, 9), 6)
    weight, _ = conv_weights(*graph.nodes("Conv"))
    with monkeypatch.context() as patch:
        patch.setitem(tiles.POINTS, 6, (0, 1, -1, 2, -1 / 2))
        floats.rewrite(graph, tiles.match(*graph.nodes("Conv")), tile=4)
    floats.undo_winograd(graph.tidy())
    np.testing.assert_allclose(conv_weights(*graph.nodes("Conv"))[0], weight, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_the_form_for_integers_gives_the_same_maps_for_any_geometry(seed):
    rng = np.random.default_rng(seed)
    geometry = {"pads": rng.integers(4, size=4).tolist(), "dilations": rng.integers(1, 5, 2).tolist()}
    graph, feed = convolution((1 + seed % 2, 5, *rng.integers(9, 22, 2)), [6, 1024][seed // 6], **geometry)
    expected = run_graph(graph, feed)
    integers.rewrite(graph, tiles.match(*graph.nodes("Conv")))
    assert not graph.tidy().nodes("Conv")
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("x_shape", "chosen"), [((1, 1024, 31, 31), True), ((1, 1024, 15, 15), False), ((1, 512, 31, 31), False)]
)
def test_only_the_widest_layers_on_large_maps_get_the_form_for_integers(x_shape, chosen):
    graph, _ = convolution(x_shape, 1024, pads=(1, 1, 1, 1))
    assert integers.pays(tiles.match(*graph.nodes("Conv"))) == chosen
