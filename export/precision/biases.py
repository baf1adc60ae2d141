"""Biases that make up for rounded weights.

Rounding adds an error E to a layer's weights, and so E * x to its output. After an activation the mean of x is far from
zero, so much of that is the constant E * mean(x), which the bias can take off again.
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from onnx_ir import Node

from ..graph import Graph, attribute, constant, conv_weights, only_use, operands
from .ranges import Feed, observe_channel_means

_LARGEST_INTEGER = {8: 127, 7: 64}  # by the weights' bits, as ONNX Runtime's quantiser has them
_MOST_FEEDS = 24  # a mean needs fewer frames than a range


class _Biased(NamedTuple):
    """A layer, as if it were a convolution."""

    weight: np.ndarray  # (outputs, inputs, rows, columns)
    bias: np.ndarray
    channel_axis: int  # of its input


def corrected_biases(graph: Graph, layers: Iterable[Node], feeds: list[Feed], bits: int) -> dict[str, np.ndarray]:
    """For the ordinary convolutions among `layers`, and the matrix products that have a bias. By name."""
    biased = {node: layer for node in layers if (layer := _match(node))}
    if not biased:
        return {}
    axes = {str(operands(node)[0].name): layer.channel_axis for node, layer in biased.items()}
    means = observe_channel_means(graph, feeds[:: len(feeds) // _MOST_FEEDS + 1], axes)
    biases = {}
    for node, (weight, bias, _) in biased.items():
        error = _rounded(weight, bits) - weight
        biases[str(node.name)] = bias - error.sum(axis=(2, 3)) @ means[str(operands(node)[0].name)]
    return biases


def with_biases(graph: Graph, biases: Mapping[str, np.ndarray], names: Container[str | None]) -> Graph:
    """A copy, in which the layers with these names have their corrected biases."""
    corrected = graph.copy()
    for node in corrected.nodes("Conv", "MatMul"):
        if node.name in names and node.name in biases:
            bias = corrected.const(biases[str(node.name)])
            if node.op_type == "Conv":
                node.resize_inputs(3)
                node.replace_input_with(2, bias)
            else:
                node.successors()[0].replace_input_with(1, bias)
    return corrected


def _match(node: Node) -> _Biased | None:
    if node.op_type == "Conv" and attribute(node, "group", 1) == 1:
        weights = conv_weights(node)
        return _Biased(*weights, channel_axis=1) if weights and weights[0].ndim == 4 else None
    if node.op_type == "MatMul" and (addition := only_use(node.outputs[0], "Add")):
        weight, bias = constant(node.inputs[1]), constant(addition.inputs[1])
        if weight is not None and bias is not None:
            return _Biased(weight.T[..., None, None], bias, channel_axis=-1)
    return None


def _rounded(weight: np.ndarray, bits: int) -> np.ndarray:
    """With one scale for each output channel."""
    largest = np.abs(weight).max(axis=(1, 2, 3), keepdims=True)
    scale = np.where(largest > 0, largest / _LARGEST_INTEGER[bits], 1).astype(weight.dtype)
    return np.round(weight / scale) * scale
