"""The graph decode: find the peaks on the device, and run the regression heads only there.

A head is a few small convolutions, so its value at one cell needs only the features around that cell:
conv(x)[cell] = patch(x, cell) @ weight + bias. For K peaks that is K rows of a matrix product, in place of a whole map.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from onnx_ir import DataType, Node, Value

from ...postprocess.peak_values import Heatmap
from ...postprocess.peaks import NO_PEAK
from ...postprocess.window import Window
from ..graph import Graph, attribute, constant, conv_weights, made_by, noted, operands, shape

PEAK_POOL = "pool for peaks"  # the note on the MaxPool
_CELL_BY_CELL = ("Relu", "Exp", "Sigmoid", "Neg", "Add", "Sub", "Mul", "Div")


def decode_in_graph(graph: Graph, heatmaps: Iterable[Heatmap], top_k: int) -> None:
    """Replace each dense map with its values at the peaks. A 0 in a shape keeps the batch axis free."""
    maps, rows = graph.outputs, {}
    for heatmap in heatmaps:
        logits = maps[heatmap.name]
        area = _Area(graph, heatmap.window, shape(logits))
        choose = _best_of_each if heatmap.top_k_per_channel else _best_overall
        rows[heatmap.name], class_ids, cells = choose(graph, area, logits, top_k)
        rows[heatmap.index_name] = area.index(class_ids, cells)
        sampler = _Sampler(graph, area, cells)
        rows |= {head: sampler.head(maps[head]) for head in heatmap.heads}
    graph.set_outputs(rows)


def top_of(graph: Graph, values: Value, count: int) -> tuple[Value, Value]:
    """The highest values along the last axis, and their INT32 positions."""
    best = graph.op("TopK", values, [count], axis=-1)
    node = best.producer()
    assert node
    return best, graph.cast(node.outputs[1], DataType.INT32)


def divmod_of(graph: Graph, values: Value, divisor: int) -> tuple[Value, Value]:
    quotient = graph.op("Div", values, np.int32(divisor))
    return quotient, graph.op("Sub", values, graph.op("Mul", quotient, np.int32(divisor)))


class _Area:
    """The window of the maps in which peaks may lie. Cells are numbered within it, row by row."""

    def __init__(self, graph: Graph, window: Window | None, map_shape: tuple[int, ...]) -> None:
        self._graph, (self._height, self._width) = graph, map_shape[2:]
        self._window = window or Window(0, 0, self._width, self._height)
        self._around = self._window.grown((self._width, self._height))
        self.cell_count = self._window.width * self._window.height

    def peaks(self, logits: Value) -> Value:
        """The window of a heatmap, with NO_PEAK wherever a cell is not the highest of its 3x3."""
        edges = zip(self._window, self._around, strict=True)
        left, top, right, bottom = (int(edge == outer) for edge, outer in edges)  # where the map ends too
        around = self._crop(logits, self._around)
        highest = self._graph.op("MaxPool", around, kernel_shape=(3, 3), pads=(top, left, bottom, right))
        return _where_highest(self._graph, self._crop(logits, self._window), noted(highest, PEAK_POOL))

    def index(self, class_ids: Value, cells: Value) -> Value:
        """Each peak's place in the whole, flattened heatmap."""
        graph, window = self._graph, self._window
        if window.width != self._width:
            rows = graph.op("Div", cells, np.int32(window.width))
            cells = graph.op("Add", cells, graph.op("Mul", rows, np.int32(self._width - window.width)))
        if first := window.top * self._width + window.left:
            cells = graph.op("Add", cells, np.int32(first))
        return graph.op("Add", graph.op("Mul", class_ids, np.int32(self._height * self._width)), cells)

    def at_cells(self, dense: Value, cells: Value) -> Value:
        """(batch, N, channels) from a map and (batch, N) cells."""
        return self._gather(dense, self._window, cells)

    def patches(self, dense: Value, cells: Value) -> tuple[Value, Value]:
        """The 3x3 around each cell as (batch, N, 9, channels), and which of the nine lie on the map.

        For one that does not, the nearest that does is taken.
        """
        graph, window, around = self._graph, self._window, self._around
        steps = np.indices((3, 3), np.int32).reshape(2, 1, 1, 9) - 1
        shifts = window.top - around.top, window.left - around.left
        positions = divmod_of(graph, graph.op("Unsqueeze", cells, [2]), window.width)
        clamped, inside = [], []
        for position, step, shift, side in zip(positions, steps, shifts, (around.height, around.width), strict=True):
            tap = graph.op("Add", position, step + np.int32(shift))
            clamped.append(graph.op("Min", graph.op("Max", tap, np.int32(0)), np.int32(side - 1)))
            inside.append(graph.op("Equal", clamped[-1], tap))
        taps = graph.op("Add", graph.op("Mul", clamped[0], np.int32(around.width)), clamped[1])
        values = self._gather(dense, around, graph.op("Reshape", taps, [0, -1]))
        return graph.op("Reshape", values, [0, -1, 9, shape(dense)[1]]), graph.op("And", *inside)

    def _crop(self, dense: Value, window: Window) -> Value:
        return self._graph.crop(dense, {2: (window.top, window.bottom), 3: (window.left, window.right)})

    def _gather(self, dense: Value, window: Window, cells: Value) -> Value:
        """Runtimes hold a cell's channels side by side, so the transpose costs nothing."""
        graph, channels = self._graph, shape(dense)[1]
        by_cell = graph.op("Transpose", self._crop(dense, window), perm=(0, 2, 3, 1))
        spread = graph.op("Expand", graph.op("Unsqueeze", cells, [2]), [1, 1, channels])
        return graph.op("GatherElements", graph.op("Reshape", by_cell, [0, -1, channels]), spread, axis=1)


def _where_highest(graph: Graph, logits: Value, highest: Value) -> Value:
    return graph.op("Where", graph.op("Equal", highest, logits), logits, NO_PEAK)


def _best_overall(graph: Graph, area: _Area, logits: Value, top_k: int) -> tuple[Value, Value, Value]:
    """The K best peaks lie in the K best cells, so two small TopKs do the work of one over the whole heatmap."""
    count, classes = min(top_k, area.cell_count), shape(logits)[1]
    best_of_cell = graph.op("ReduceMax", area.peaks(logits), [1], keepdims=0)
    _, best_cells = top_of(graph, graph.op("Reshape", best_of_cell, [0, -1]), count)
    # Those cells are tested again, so that a GPU need not store the first test's result for every class.
    patches, _ = area.patches(logits, best_cells)
    peaks = _where_highest(graph, graph.slice(patches, {2: (4, 5)}), graph.op("ReduceMax", patches, [2]))
    best_logits, best = top_of(graph, graph.op("Reshape", peaks, [0, -1]), min(top_k, classes * count))
    rank_of_cell, class_ids = divmod_of(graph, best, classes)
    return best_logits, class_ids, graph.op("GatherElements", best_cells, rank_of_cell, axis=1)


def _best_of_each(graph: Graph, area: _Area, logits: Value, top_k: int) -> tuple[Value, Value, Value]:
    count, classes = min(top_k, area.cell_count), shape(logits)[1]
    peaks = graph.op("Reshape", area.peaks(logits), [0, classes, -1])
    best_logits, cells = (graph.op("Reshape", value, [0, classes * count]) for value in top_of(graph, peaks, count))
    return best_logits, graph.const(np.arange(classes, dtype=np.int32).repeat(count)[None]), cells


def _plain_conv(value: Value, kernel: int) -> Node | None:
    """The convolution that makes `value`, if it is an ordinary one of this size that keeps the map's shape."""
    node = made_by(value, "Conv")
    if node is None or (weights := conv_weights(node)) is None or weights[0].shape[2:] != (kernel, kernel):
        return None
    usual = {"pads": (kernel // 2,) * 4, "strides": (1, 1), "dilations": (1, 1), "group": 1, "auto_pad": "NOTSET"}
    defaults = usual | {"pads": (0,) * 4}
    return node if all(attribute(node, name, defaults[name]) == wanted for name, wanted in usual.items()) else None


def _cell_by_cell(value: Value) -> Node | None:
    """The arithmetic that makes `value`, if it is on maps of one size and on one constant for each channel."""
    node = value.producer()
    if node is None or node.op_type not in _CELL_BY_CELL:
        return None
    for operand in operands(node):
        if constant(operand) is None:
            fits = len(shape(operand)) == 4 and shape(operand)[2:] == shape(value)[2:]
        else:
            fits = np.prod(shape(operand)) == (1, 1, 1, *shape(operand))[-3]
        if not fits:
            return None
    return node


def _picked_channels(value: Value) -> Node | None:
    node = made_by(value, "Gather")
    picked = node and constant(node.inputs[1])
    return node if node and picked is not None and picked.ndim == 1 and attribute(node, "axis") == 1 else None


class _Sampler:
    """Computes (batch, peaks, channels) rows of maps, from as far back in each head as it can."""

    def __init__(self, graph: Graph, area: _Area, cells: Value) -> None:
        self._graph, self._area, self._cells = graph, area, cells
        # The heads share their features, and may share more.
        self.head, self._patches = cache(self._rows_of), cache(self._padded_patches)

    def _rows_of(self, dense: Value) -> Value:
        graph = self._graph
        if (numbers := constant(dense)) is not None:
            return graph.const(numbers.reshape(1, 1, -1))
        if node := _cell_by_cell(dense):
            return graph.op(node.op_type, *map(self.head, operands(node)))
        if node := _picked_channels(dense):
            return graph.op("Gather", self.head(operands(node)[0]), node.inputs[1], axis=2)
        if conv := _plain_conv(dense, 1):
            return self._convolved(conv, self.head(operands(conv)[0]))
        if conv := _plain_conv(dense, 3):  # and no further, since the cells that are needed would multiply
            return self._convolved(conv, self._patches(operands(conv)[0]))
        return self._area.at_cells(dense, self._cells)

    def _convolved(self, conv: Node, rows: Value) -> Value:
        weights = conv_weights(conv)
        assert weights
        weight, bias = weights
        matrix = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))
        return self._graph.op("Add", self._graph.op("MatMul", rows, matrix, name=conv.name), bias.reshape(1, 1, -1))

    def _padded_patches(self, features: Value) -> Value:
        """Each peak's 3x3 cells as one row, with zeros for those that lie off the map."""
        graph = self._graph
        patches, inside = self._area.patches(features, self._cells)
        padded = graph.op("Mul", patches, graph.op("Unsqueeze", graph.cast(inside, DataType.FLOAT), [3]))
        return graph.op("Reshape", padded, [0, 0, -1])
