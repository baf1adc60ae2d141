"""The graph decode's 3x3 max-pool as the highest of nine shifted views of the heatmap.

    max_pool(x)[row, column] = max over i and j from -1 to 1 of x[row + i, column + j]

TensorRT runs a pooling alone, and stores its result. The views it fuses with the test for peaks and with the best of
each cell, so that the heatmap is read once and nothing of its size is written. A CPU is faster with the pooling.
"""

import numpy as np
from onnx_ir import Node

from ...graph import Graph, attribute, only_use, operands, shape
from ..decode import PEAK_POOL


def pooling_as_shifts(graph: Graph) -> None:
    for pool in graph.nodes("MaxPool"):
        if pool.doc_string == PEAK_POOL and (test := only_use(pool.outputs[0], "Equal")):
            _write_shifts(graph, pool, test)


def _write_shifts(graph: Graph, pool: Node, test: Node) -> None:
    (x,), (height, width) = operands(pool), shape(pool.outputs[0])[2:]
    pads, padded = attribute(pool, "pads", (0,) * 4), x
    for axis, margins in ((2, pads[0::2]), (3, pads[1::2])):
        if any(margins):  # a repeated edge changes no maximum
            positions = np.pad(np.arange(shape(x)[axis], dtype=np.int32), margins, mode="edge")
            padded = graph.op("Gather", padded, positions, axis=axis)
    views = [graph.slice(padded, {2: (i, i + height), 3: (j, j + width)}) for i in range(3) for j in range(3)]
    graph.replace(pool.outputs[0], graph.op("Max", *views))
    for reader in (test, *test.successors()):
        reader.replace_input_with(1, views[4])
