"""Winograd's method in FP32, as a few large matrix products. And the way back."""

import json
import math

import numpy as np
from onnx_ir import Node, Value

from ...graph import Graph, constant, noted, only_use, operands, shape
from ..upsampling import Phases, interleave, match_interleaving
from .tiles import Layer, for_whole_tile, match, output_order, transforms

_MOST_BYTES = 512 << 20  # that the weights may take in a detector; an ONNX file ends at 2 GB
_BLOCK = 64  # output channels in one matrix product. A runtime uses weights this narrow as they lie, and keeps no copy
_FIRST, _LAST = "winograd input", "winograd result "  # notes on a layer's nodes, by which `undo_winograd` finds it

# What a step costs, in the time of one multiply-add in a plain convolution. Fitted to layers timed on OpenVINO.
_COST_OF_A_WEIGHT = 12  # each one is fetched from memory on every run
_COST_OF_A_TRANSFORMED_VALUE = 110
_WORTHWHILE = 0.85  # of the plain layer's cost
_SURCHARGE_ON_THE_LARGEST = 1.25  # that tile rounds twice as much as the next, so it must save a fifth more


def winograd_in_search_graph(graph: Graph) -> None:
    """Not in the template graph, which runs once for each target, and is not worth the memory."""
    if len(graph.inputs) > 1:
        winograd_where_faster(graph)


def winograd_where_faster(graph: Graph) -> None:
    for layer in filter(None, map(match, graph.nodes("Conv"))):
        if side := best_tile(layer):
            rewrite(graph, layer, side)


def winograd_within_budget(graph: Graph) -> None:
    """The largest maps come first, since there each weight saves the most."""
    layers = filter(None, map(match, graph.nodes("Conv")))
    left = _MOST_BYTES
    for layer in sorted(layers, key=lambda layer: -math.prod(shape(layer.node.outputs[0])[2:])):
        _, outputs, height, width = shape(layer.node.outputs[0])
        # Its transforms span whole rows and columns. On a large map, a narrow layer does not repay them.
        tile = best_tile(layer) if height + width <= 2 * outputs else None
        if tile and (size := layer.weight.nbytes * layer.cells(tile) // layer.taps**2) <= left:
            rewrite(graph, layer, tile)
            left -= size


def best_tile(layer: Layer) -> int | None:
    """The side of the tile that costs least, or None if the plain convolution is about as fast."""
    outputs, inputs = layer.weight.shape[:2]
    batch, _, height, width = shape(layer.node.outputs[0])

    def cost(side: int) -> float:
        tiles = batch * layer.tile_count(side)
        products = inputs * outputs * (tiles + _COST_OF_A_WEIGHT)
        transforms = (inputs + outputs) * tiles * _COST_OF_A_TRANSFORMED_VALUE
        surcharge = _SURCHARGE_ON_THE_LARGEST if side == max(layer.tile_sides()) else 1
        return layer.cells(side) * (products + transforms) * surcharge

    side = min(layer.tile_sides(), key=cost)
    return side if cost(side) < _WORTHWHILE * layer.weight.size * batch * height * width else None


def rewrite(graph: Graph, layer: Layer, tile: int) -> None:
    """The work is done with the channels last, as CPU runtimes hold their maps, so the two transposes cost nothing.

    A gather puts the tiles' outputs in order. If they are a transposed convolution's phases, it interleaves them too.
    """
    plain = layer.node.outputs[0]
    phases, result = match_interleaving(plain) or (None, plain)
    batch, channels, height, width = shape(result)
    block = math.gcd(channels, _BLOCK)
    order = output_order(layer, tile, block)
    if phases:
        order = _interleaved(order, phases, shape(plain)[2:])

    kernels = layer.kernels(tile, block)
    products = graph.op("MatMul", _transformed_tiles(graph, layer, tile), kernels, name=layer.node.name)
    y = graph.op("Reshape", products, [batch, len(kernels), -1])
    y = graph.op("MatMul", for_whole_tile(layer.transforms(tile).a), y)
    y = graph.op("Gather", graph.op("Reshape", y, [batch, -1, block]), order, axis=1)
    y = graph.op("Add", graph.op("Reshape", y, [batch, height, width, channels]), layer.bias[:channels])
    y = graph.op("Transpose", y, perm=(0, 3, 1, 2))
    y = noted(y, _LAST + json.dumps({"pads": layer.pads, "dilations": layer.dilations, "phases": phases}))
    if phases and only_use(plain, "Relu"):
        y = graph.op("Relu", y)
    y.shape, y.type = result.shape, result.type
    graph.replace(result, y)


def _interleaved(order: np.ndarray, phases: Phases, size_hw: tuple[int, ...]) -> np.ndarray:
    (height, width), factor = size_hw, phases.factor
    by_phase = order.reshape(height, width, factor, factor, -1)
    enlarged = by_phase.swapaxes(1, 2).reshape(height * factor, width * factor, -1)
    return enlarged[slice(*phases.rows), slice(*phases.columns)].ravel()


def keep_channels_last(graph: Graph) -> None:
    """Between two rewritten layers, to_last(relu(to_first(x))) = relu(x). OpenVINO would make both copies.

    The two nodes stay, as identities, because `undo_winograd` reads their notes.
    """
    for last in filter(_ends_a_layer, graph.nodes("Transpose")):
        relu = only_use(last.outputs[0], "Relu")
        first = relu and only_use(relu.outputs[0], "Transpose")
        if relu and first and first.doc_string == _FIRST:
            for node in (last, first):
                node.op_type = "Identity"
                node.attributes.clear()
            last.outputs[0].shape = relu.outputs[0].shape = None


def _ends_a_layer(node: Node) -> bool:
    return (node.doc_string or "").startswith(_LAST)


def undo_winograd(graph: Graph) -> None:
    """Back to plain convolutions, for a lower precision: the transforms would magnify its rounding errors."""
    for last in filter(_ends_a_layer, graph.nodes("Transpose", "Identity")):
        if relu := only_use(last.outputs[0], "Relu"):
            relu.outputs[0].shape = None  # it may have had its channels last
        steps = _steps_before(last)
        x, bias = operands(steps[-1])[0], operands(steps[1])[1]
        geometry = json.loads(str(last.doc_string).removeprefix(_LAST))
        output_transform, product, *_ = (node for node in steps if node.op_type == "MatMul")
        weight = _plain_weight(product, output_transform)
        bias = np.resize(np.asarray(constant(bias)), len(weight))  # all phases have the same
        attributes = {name: geometry[name] for name in ("pads", "dilations")}
        plain = graph.op("Conv", x, weight, bias, name=product.name, **attributes)
        if phases := geometry.get("phases"):
            interleave(graph, plain, Phases(*phases), last.outputs[0])
        else:
            graph.replace(last.outputs[0], plain)
    graph.tidy()


def _plain_weight(product: Node, output_transform: Node) -> np.ndarray:
    kernels, a = constant(operands(product)[1]), constant(operands(output_transform)[0])
    assert kernels is not None and a is not None
    cells, _, inputs, _ = kernels.shape
    side = math.isqrt(cells)
    taps = side - math.isqrt(len(a)) + 1
    points = a[1, : side - 1]  # A's rows are their powers, so a stored layer says which it was made with
    g = for_whole_tile(transforms(points.tolist(), taps).g)
    weight = np.linalg.pinv(g.astype(float)).astype(np.float32) @ kernels.reshape(cells, -1)
    weight = weight.reshape(taps, taps, *kernels.shape[1:])
    return weight.transpose(2, 4, 3, 1, 0).reshape(-1, inputs, taps, taps)


def _steps_before(last: Node) -> list[Node]:
    """A rewritten layer's chain of nodes, from its last back to its first."""
    steps = [last]
    while steps[-1].doc_string != _FIRST:
        data = next(value for value in operands(steps[-1]) if constant(value) is None)
        producer = data.producer()
        assert producer
        steps.append(producer)
    return steps


def _transformed_tiles(graph: Graph, layer: Layer, tile: int) -> Value:
    """B d B' for every tile, as (batch, cells, 1, tiles, channels). The cells are in column-major order."""
    x = operands(layer.node)[0]
    batch, channels, height, _ = shape(x)
    side = math.isqrt(layer.cells(tile))
    down, across = (_along_axis(layer, axis, tile) for axis in (0, 1))
    if len(x.consumers()) > 1:
        # OpenVINO transposes a shared map by copying it twice, slowly. -x is a quick copy, and -B undoes it.
        across = -across
        x = graph.op("Transpose", noted(graph.op("Neg", x), _FIRST), perm=(0, 2, 3, 1))
    else:
        x = noted(graph.op("Transpose", x, perm=(0, 2, 3, 1)), _FIRST)
    x = graph.op("MatMul", across, x)
    x = graph.op("Reshape", x, [batch, height, side, -1])
    x = graph.op("MatMul", down, graph.op("Transpose", x, perm=(0, 2, 1, 3)))
    return graph.op("Reshape", x, [batch, side * side, 1, -1, channels])


def _along_axis(layer: Layer, axis: int, tile: int) -> np.ndarray:
    """One matrix that pads a row or a column, cuts it into tiles, and applies B to each."""
    size = shape(operands(layer.node)[0])[2 + axis]
    picks = layer.inputs_read(axis, tile)[..., None] == np.arange(size)
    return np.tensordot(layer.transforms(tile).b, picks, axes=1).reshape(-1, size)
