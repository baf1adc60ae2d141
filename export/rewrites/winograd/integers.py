"""Winograd's method for a CPU's INT8, with 2x2 tiles: 16 multiplications where a plain layer needs 36.

Each of the 16 cells is a matrix product of its own, and so gets its own scales when it is quantised. A and B hold only
0, 1 and -1, so the transforms are sums. They magnify the layer's rounding errors by about two thirds, and larger tiles
would by far more.
"""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from onnx_ir import Node, Value

from ...graph import Graph, operands, shape
from ..copying import own_copy
from .tiles import Layer, match, output_order

_TILE = 2
_BLOCK = 512  # output channels that are finished together, while their products are still in the cache
_LEAST_TILES = 128  # with fewer, the larger weights take longer to fetch than they save
_LEAST_WIDTH = 512  # multiplications for each transformed value. Below it, the transforms eat the gain


class TiledLayer(NamedTuple):
    """The nodes that have taken a convolution's place."""

    name: str
    products: list[Node]
    moves: list[Node]  # they only rearrange values, and should do so on the integers
    result: Value


def winograd_for_integers(graph: Graph, skip: Container[str | None] = ()) -> list[TiledLayer]:
    layers = filter(None, map(match, graph.nodes("Conv")))
    return [rewrite(graph, layer) for layer in layers if layer.node.name not in skip and pays(layer)]


def pays(layer: Layer) -> bool:
    outputs, inputs = layer.weight.shape[:2]
    is_wide = inputs * outputs / (inputs + outputs) >= _LEAST_WIDTH
    return layer.taps == 3 and is_wide and layer.tile_count(_TILE) >= _LEAST_TILES


def rewrite(graph: Graph, layer: Layer) -> TiledLayer:
    a, _, b = layer.transforms(_TILE)
    # B's halves move to the weights, which leaves it whole numbers.
    factors = np.abs(b).max(axis=1)
    signs = np.rint(b / factors[:, None])
    block = math.gcd(len(layer.weight), _BLOCK)
    kernels = layer.kernels(_TILE, block) * np.kron(factors, factors).astype(np.float32).reshape(-1, 1, 1, 1)

    inputs = _inputs_of_tiles(graph, layer)
    cells = [_signed_sum(graph, row, inputs) for row in np.kron(signs, signs)]
    products, blocks = [], []
    for block_kernels, bias in zip(kernels.swapaxes(0, 1), layer.bias.reshape(-1, block), strict=True):
        results = [
            graph.op("MatMul", cell, kernel, name=layer.node.name)
            for cell, kernel in zip(cells, block_kernels, strict=True)
        ]
        products += results
        blocks.append(_outputs_of_tiles(graph, results, bias, a))

    _, outputs, height, width = shape(layer.node.outputs[0])
    joined = graph.op("Concat", *(part for parts in zip(*blocks, strict=True) for part in parts), axis=1)
    ordered = graph.op("Gather", joined, output_order(layer, _TILE, block), axis=1)
    by_cell = graph.op("Reshape", ordered, [0, height, width, outputs])
    result = graph.op("Transpose", by_cell, perm=(0, 3, 1, 2))
    result.shape, result.type = layer.node.outputs[0].shape, layer.node.outputs[0].type
    graph.replace(layer.node.outputs[0], result)
    moves = [*inputs, joined, ordered, by_cell, result]
    return TiledLayer(str(layer.node.name), _producers(products), _producers(moves), result)


def _inputs_of_tiles(graph: Graph, layer: Layer) -> list[Value]:
    """For each of a tile's 16 inputs, in column-major order: (batch, tiles, channels)."""
    x = operands(layer.node)[0]
    batch, channels, height, width = shape(x)
    channels_last = graph.op("Transpose", own_copy(graph, x), perm=(0, 2, 3, 1))
    pixels = graph.op("Reshape", channels_last, [0, -1, channels])
    pixels = graph.op("Concat", pixels, np.zeros((batch, 1, channels), np.float32), axis=1)
    padding = height * width  # the number of that last pixel

    inputs = []
    for columns in layer.inputs_read(1, _TILE):
        for rows in layer.inputs_read(0, _TILE)[..., None]:
            on_map = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            numbers = np.where(on_map, rows * width + columns, padding)
            inputs.append(graph.op("Gather", pixels, numbers.ravel(), axis=1))
    return inputs


def _outputs_of_tiles(graph: Graph, products: Sequence[Value], bias: np.ndarray, a: np.ndarray) -> list[Value]:
    """A m A' + bias, in column-major order."""
    products = list(products)
    shared = int(np.flatnonzero((np.kron(a, a) == 1).all(axis=0))[0])  # the cell that every output adds once
    products[shared] = graph.op("Add", products[shared], bias)
    side = a.shape[1]
    columns = [products[start : start + side] for start in range(0, len(products), side)]
    rows = [[_signed_sum(graph, signs, column) for column in columns] for signs in a]
    return [_signed_sum(graph, signs, row) for signs in a for row in rows]


def _signed_sum(graph: Graph, signs: np.ndarray, values: Sequence[Value]) -> Value:
    total, *added = (value for sign, value in zip(signs, values, strict=True) if sign > 0)
    subtracted = [value for sign, value in zip(signs, values, strict=True) if sign < 0]
    for value in added:
        total = graph.op("Add", total, value)
    for value in subtracted:
        total = graph.op("Sub", total, value)
    return total


def _producers(values: Sequence[Value]) -> list[Node]:
    return [node for value in values if (node := value.producer())]
