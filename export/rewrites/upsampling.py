"""Transposed convolutions as ordinary ones, which CPU runtimes run faster and can quantise.

With a stride of f and a kernel of 2f, each output reads two inputs along each axis. Before the padding is cut off,

    y[f * n + phase] = weight[phase] * x[n] + weight[phase + f] * x[n - 1]

which is a 2x2 convolution for each of the f * f phases. A depth-to-space then interleaves the phases.
"""

from typing import NamedTuple

import numpy as np
from onnx_ir import Node, Value

from ..graph import Graph, attribute, conv_weights, noted, only_use, operands, shape, slice_ranges

_CROP = "interleaved phases"  # the note on the last node
_USUAL = {"group": 1, "dilations": (1, 1), "output_padding": (0, 0), "auto_pad": "NOTSET", "output_shape": None}


class _Transposed(NamedTuple):
    node: Node
    weight: np.ndarray
    bias: np.ndarray
    factor: int
    pads: tuple[int, ...]


class Phases(NamedTuple):
    """How a convolution's channels become a larger map."""

    factor: int
    rows: tuple[int, int]  # the start and the end of what is kept
    columns: tuple[int, int]


def deconv_as_conv(graph: Graph) -> None:
    for layer in filter(None, map(_match, graph.nodes("ConvTranspose"))):
        kernel = layer.weight.shape[2:]
        if kernel == (1, 1) and layer.factor == 1 and not any(layer.pads):
            x, weight = layer.node.inputs[0], layer.weight.swapaxes(0, 1)
            graph.replace(layer.node.outputs[0], graph.op("Conv", x, weight, layer.bias, name=layer.node.name))
        elif kernel == (2 * layer.factor,) * 2:
            _write_phases(graph, layer)


def _match(node: Node) -> _Transposed | None:
    weights, (factor, column_factor) = conv_weights(node), attribute(node, "strides", (1, 1))
    is_usual = all(attribute(node, name, usual) == usual for name, usual in _USUAL.items())
    if weights is None or factor != column_factor or not is_usual:
        return None
    return _Transposed(node, *weights, factor, attribute(node, "pads", (0,) * 4))


def _write_phases(graph: Graph, layer: _Transposed) -> None:
    (inputs, outputs), factor, result = layer.weight.shape[:2], layer.factor, layer.node.outputs[0]
    taps = layer.weight.reshape(inputs, outputs, 2, factor, 2, factor)[:, :, ::-1, :, ::-1]
    phases = taps.transpose(3, 5, 1, 0, 2, 4).reshape(-1, inputs, 2, 2)
    # The outermost outputs are not computed where all of their phases would be cut off.
    pads = [int(pad < factor) for pad in layer.pads]
    top, left = (pad - factor * (1 - kept) for pad, kept in zip(layer.pads[:2], pads, strict=False))
    y = graph.op(
        "Conv", operands(layer.node)[0], phases, np.tile(layer.bias, factor**2), pads=pads, name=layer.node.name
    )
    height, width = shape(result)[2:]
    interleave(graph, y, Phases(factor, (top, top + height), (left, left + width)), result)


def interleave(graph: Graph, y: Value, phases: Phases, result: Value) -> None:
    """Put the map whose phases are the channels of `y` in the place of `result`."""
    if relu := only_use(result, "Relu"):  # next to the convolution, where runtimes fuse it
        y, result = graph.op("Relu", y), relu.outputs[0]
    y = graph.op("DepthToSpace", y, blocksize=phases.factor)
    graph.replace(result, noted(graph.slice(y, {2: phases.rows, 3: phases.columns}), _CROP))


def match_interleaving(y: Value) -> tuple[Phases, Value] | None:
    """The reverse of `interleave`: the phases, and the map that they become, after its ReLU if it has one."""
    relu = only_use(y, "Relu")
    shuffle = only_use(relu.outputs[0] if relu else y, "DepthToSpace")
    crop = shuffle and only_use(shuffle.outputs[0], "Slice")
    if not (shuffle and crop and crop.doc_string == _CROP):
        return None
    rows, columns = ((span.start, span.stop) for span in slice_ranges(crop).values())
    return Phases(attribute(shuffle, "blocksize"), rows, columns), crop.outputs[0]
