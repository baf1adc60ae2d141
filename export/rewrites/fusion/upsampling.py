"""DLA's upsampling, a depthwise transposed convolution, as gathers that fuse with the steps before and after them.

With a stride of f and a kernel of 2f, each output reads two inputs along each axis:

    y[p] = weight[phase] * x[n] + weight[phase + f] * x[n - 1]        where p + padding = f * n + phase
"""

import itertools
from collections.abc import Container
from functools import reduce

import numpy as np
from onnx_ir import Node

from ...graph import Graph, attribute, conv_weights, made_by, only_use, operands, shape

_USUAL = {"dilations": (1, 1), "auto_pad": "NOTSET", "output_shape": None}


def upsampling_as_gathers(graph: Graph, skip: Container[str | None]) -> None:
    for node in graph.nodes("ConvTranspose"):
        if node.name not in skip and (weights := _match(node)):
            _write_gathers(graph, node, *weights)


def _match(node: Node) -> tuple[np.ndarray, np.ndarray] | None:
    """Only between a deformable layer's gathers and a sum. Elsewhere there is nothing for it to fuse with."""
    weights = conv_weights(node)
    if not (weights and made_by(operands(node)[0], "Transpose") and only_use(node.outputs[0], "Add")):
        return None
    channels, per_group, *kernel = weights[0].shape
    is_depthwise = per_group == 1 and attribute(node, "group", 1) == channels
    is_usual = all(attribute(node, name, usual) == usual for name, usual in _USUAL.items())
    reads_two = kernel == [2 * stride for stride in attribute(node, "strides", (1, 1))]
    return weights if is_depthwise and is_usual and reads_two else None


def _write_gathers(graph: Graph, node: Node, weight: np.ndarray, bias: np.ndarray) -> None:
    x = operands(node)[0]
    (_, channels, _, width), kernel_width = shape(x), weight.shape[3]
    pixels = graph.op("Reshape", graph.op("Transpose", x, perm=(0, 2, 3, 1)), [0, -1, channels])
    taps = weight.reshape(channels, -1).T
    taps_and_zeros = graph.const(np.vstack([taps, np.zeros_like(taps[:1])]))

    parts = []
    for (rows, row_taps), (columns, column_taps) in itertools.product(_inputs_along(node, 0), _inputs_along(node, 1)):
        pixel = rows[:, None] * width + columns
        on_map = (row_taps[:, None] >= 0) & (column_taps >= 0)
        tap = np.where(on_map, row_taps[:, None] * kernel_width + column_taps, len(taps))
        values = graph.op("Gather", pixels, pixel.astype(np.int32), axis=1)
        parts.append(graph.op("Mul", values, graph.op("Gather", taps_and_zeros, tap.astype(np.int32))))
    y = reduce(lambda total, part: graph.op("Add", total, part), parts)
    y = graph.op("Add", y, bias) if bias.any() else y
    graph.replace(node.outputs[0], graph.op("Transpose", y, perm=(0, 3, 1, 2)))


def _inputs_along(node: Node, axis: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each of an output's two inputs: its position, and its tap of the kernel, which is -1 off the map."""
    side, stride = shape(operands(node)[0])[2 + axis], attribute(node, "strides", (1, 1))[axis]
    padded = np.arange(shape(node.outputs[0])[2 + axis]) + attribute(node, "pads", (0,) * 4)[axis]
    nearest, phase = np.divmod(padded, stride)
    inputs = []
    for back in (0, 1):
        position = nearest - back
        on_map = position.clip(0, side - 1)
        inputs.append((on_map, np.where(position == on_map, phase + back * stride, -1)))
    return inputs
