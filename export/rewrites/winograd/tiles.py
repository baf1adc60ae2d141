"""Which convolutions Winograd's method suits, its three matrices, and how a map is cut into tiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx_ir import Node

from ...graph import attribute, conv_weights, shape

# For each number of inputs along a tile's side, where the polynomials are evaluated. Of all points, about these
# magnify rounding the least. Larger tiles gain little, and cost precision and memory.
POINTS = {
    4: (0, 1, -1),
    5: (1 / 3, -1 / 3, 7 / 5, -7 / 5),
    6: (0, 5 / 8, -5 / 8, 3 / 2, -3 / 2),
    7: (2 / 7, -2 / 7, 6 / 7, -6 / 7, 7 / 4, -7 / 4),
}


class Transforms(NamedTuple):
    a: np.ndarray
    g: np.ndarray
    b: np.ndarray


class Layer(NamedTuple):
    """A convolution that the identity holds for."""

    node: Node
    weight: np.ndarray
    bias: np.ndarray
    pads: tuple[int, ...]
    dilations: tuple[int, ...]

    @property
    def taps(self) -> int:
        """Along one side of the kernel."""
        return self.weight.shape[2]

    def tile_sides(self) -> list[int]:
        """The outputs along a tile's side that there are points for."""
        return [inputs - self.taps + 1 for inputs in POINTS]

    def cells(self, tile: int) -> int:
        """How many inputs one tile reads, which is also how many products it takes."""
        return (tile + self.taps - 1) ** 2

    def transforms(self, tile: int) -> Transforms:
        return transforms(POINTS[tile + self.taps - 1], self.taps)

    def tile_starts(self, axis: int, tile: int) -> list[int]:
        """The first output of each tile. With dilation r, a tile takes every rth output."""
        size, step = shape(self.node.outputs[0])[2 + axis], self.dilations[axis]
        return [start for phase in range(step) for start in range(phase, size, step * tile)]

    def tile_count(self, tile: int) -> int:
        """In one map of the batch."""
        return len(self.tile_starts(0, tile)) * len(self.tile_starts(1, tile))

    def inputs_read(self, axis: int, tile: int) -> np.ndarray:
        """(inputs of a tile, tiles) positions along one axis. Those off the map are padding."""
        starts = np.array(self.tile_starts(axis, tile)) - self.pads[axis]
        return starts + self.dilations[axis] * np.arange(tile + self.taps - 1)[:, None]

    def kernels(self, tile: int, block: int) -> np.ndarray:
        """G g G' as (cells, blocks, inputs, block), for blocks of that many output channels."""
        outputs, inputs = self.weight.shape[:2]
        g = self.transforms(tile).g
        # In double precision. In single, the rounding would depend on how many threads this machine has.
        by_tap = self.weight.swapaxes(2, 3).reshape(-1, self.taps**2).astype(float)
        kernels = np.stack([(by_tap @ shares).astype(np.float32) for shares in np.kron(g, g)])
        return kernels.reshape(-1, outputs // block, block, inputs).swapaxes(2, 3)


def match(node: Node) -> Layer | None:
    weights = conv_weights(node)
    usual = {"group": 1, "strides": (1, 1), "auto_pad": "NOTSET"}
    if weights is None or weights[0].shape[2:] not in ((3, 3), (2, 2)):
        return None
    if any(attribute(node, name, value) != value for name, value in usual.items()):
        return None
    return Layer(node, *weights, attribute(node, "pads", (0,) * 4), attribute(node, "dilations", (1, 1)))


def transforms(points: Sequence[float], taps: int) -> Transforms:
    """After Toom and Cook: evaluate two polynomials at these points and at infinity, and interpolate."""

    def evaluation(terms: int) -> np.ndarray:
        finite = np.vander(np.array(points, float), terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    inputs = len(points) + 1
    return Transforms(evaluation(inputs - taps + 1).T, evaluation(taps), np.linalg.inv(evaluation(inputs)).T)


def for_whole_tile(transform: np.ndarray) -> np.ndarray:
    """T . T' as one matrix, for cells in column-major order."""
    return np.kron(transform, transform).astype(np.float32)


def output_order(layer: Layer, tile: int, block: int) -> np.ndarray:
    """Where each block of channels of each output lies among the results, which are (cell, block, tile)."""
    _, outputs, height, width = shape(layer.node.outputs[0])

    def locate(axis: int, size: int) -> tuple[np.ndarray, np.ndarray, int]:
        starts = np.array(layer.tile_starts(axis, tile))
        written = starts + layer.dilations[axis] * np.arange(tile)[:, None]
        within, number = np.unravel_index(np.argsort(written, axis=None)[:size], written.shape)
        return within, number, len(starts)

    (row_within, row_tile, rows), (column_within, column_tile, columns) = locate(0, height), locate(1, width)
    blocks = np.arange(outputs // block)
    place = column_within[:, None], row_within[:, None, None], blocks, row_tile[:, None, None], column_tile[:, None]
    return np.ravel_multi_index(place, (tile, tile, len(blocks), rows, columns)).ravel()
