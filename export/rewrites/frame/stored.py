"""The stored rows: what a graph gives on the bare padding, and how a convolution can join them on by itself.

Given more padding, the convolution gives more rows. They are wrong, but the same for every frame, so a constant mends
them. The stored rows came out of the same ReLU, and pass it again unchanged:

    concat(before, relu(conv(x)), after) = relu(padded_conv(x) + constant)

TensorRT runs the right side as one kernel, which reads the constant. The left side reads the map and writes it again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx_ir import Value

from ....runtime.backends.onnxruntime import open_session
from ...graph import Graph, attribute, shape
from .layers import Span
from .spans import convolution_before


class Join(NamedTuple):
    computed: Value
    joined: Value
    axis: int
    held: Span  # the rows of `computed`
    kept: Span  # those of them that are right
    wanted: Span  # the rows of `joined`


def on_bare_padding(graph: Graph, values: list[Value], padding: np.ndarray) -> dict[Value, np.ndarray]:
    if not values:
        return {}
    partial = graph.copy()
    by_name = {value.name: value for value in partial.values()}
    partial.set_outputs({str(value.name): by_name[value.name] for value in values})
    ((name, image),) = graph.inputs.items()
    feed = {name: np.broadcast_to(padding, shape(image)).copy()}
    return dict(zip(values, open_session(partial.tidy().to_bytes()).run(None, feed), strict=True))


def fold_into_convolutions(graph: Graph, joins: Sequence[Join], padding: np.ndarray) -> None:
    padded = [_padded_convolution(graph, join) for join in joins]
    graph.body.sort()
    bare = on_bare_padding(graph, [*padded, *(join.joined for join in joins)], padding)
    for join, wrong in zip(joins, padded, strict=True):
        mending = (bare[join.joined] - bare[wrong])[:1]
        first = join.kept.start - join.wanted.start
        mending.swapaxes(0, join.axis)[first : first + join.kept.rows] = 0
        graph.replace(join.joined, graph.op("Relu", graph.op("Add", wrong, mending)))


def _padded_convolution(graph: Graph, join: Join) -> Value:
    conv, index = convolution_before(join.computed), join.axis - 2
    assert conv
    attributes = {name: attribute(conv, name) for name in conv.attributes}
    pads, stride = list(attribute(conv, "pads", (0,) * 4)), attribute(conv, "strides", (1, 1))[index]
    pads[index] += (join.held.start - join.wanted.start) * stride
    pads[index + 2] += (join.wanted.end - join.held.end) * stride
    name, conv.name = conv.name, None
    return graph.op("Conv", *conv.inputs, name=name, **attributes | {"pads": pads})
