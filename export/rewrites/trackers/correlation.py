"""Depthwise correlation without a convolution whose weight arrives at run time, which TensorRT may not run well.

For each channel, with the search patch's features x and the template's kernel k,

    y[i, j] = sum over r and c of k[r, c] x[i + r, j + c]

Both forms here only order that sum differently.
"""

import json
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from onnx_ir import Node, Value

from ....runtime.backends.correlation import CORRELATION
from ...graph import Graph, attribute, constant, noted, operands, shape, upstream

# Notes on the nodes that take the two operands and give the result, by which `undo_correlation` finds them.
_FEATURES, _KERNEL, _RESULT = "correlation features", "correlation kernel", "correlation result "


class Correlation(NamedTuple):
    features: Value  # (1, channels, height, width)
    kernel: Value  # (channels, 1, height, width)
    pads: tuple[int, ...]
    result: Value


def match(node: Node) -> Correlation | None:
    features, kernel, *bias = operands(node)
    usual = {"strides": (1, 1), "dilations": (1, 1), "auto_pad": "NOTSET"}
    if constant(kernel) is not None or bias or any(attribute(node, name, v) != v for name, v in usual.items()):
        return None
    channels, depth, _, _ = shape(kernel)
    if depth != 1 or shape(features)[:2] != (1, channels):
        return None
    return Correlation(features, kernel, attribute(node, "pads", (0,) * 4), node.outputs[0])


def _correlations(graph: Graph) -> Iterator[Correlation]:
    return filter(None, map(match, graph.nodes("Conv")))


def correlation_as_products(graph: Graph) -> None:
    """y[i, j] = sum over c of p[c, i, j + c], where p[c, i, j] = sum over r of k[r, c] x[i + r, j].

    p is one small matrix product for each channel. This form is fast on a CPU too, where an FP32 folder may run.
    """
    for number, correlation in enumerate(_correlations(graph)):
        channels, _, kernel_h, kernel_w = shape(correlation.kernel)
        out_h, out_w = shape(correlation.result)[2:]
        width = out_w + kernel_w - 1

        x = noted(graph.op("Identity", correlation.features), _FEATURES)
        flat = graph.op("Reshape", _padded(graph, x, correlation), [1, channels, 1, -1])
        shifted = [graph.slice(flat, {3: (row * width, (row + out_h) * width)}) for row in range(kernel_h)]
        columns = noted(graph.op("Transpose", correlation.kernel, perm=(1, 0, 3, 2)), _KERNEL)
        products = graph.op("MatMul", columns, graph.op("Concat", *shifted, axis=2))
        products = graph.op("Reshape", products, [1, channels, kernel_w * out_h, width])
        terms = [graph.slice(products, {2: (c * out_h, (c + 1) * out_h), 3: (c, c + out_w)}) for c in range(kernel_w)]
        y = noted(_sum(graph, terms), _RESULT + json.dumps(correlation.pads))
        last = y.producer()
        assert last
        last.name = f"{number}{CORRELATION}"
        graph.replace(correlation.result, y)


def undo_correlation(graph: Graph) -> None:
    """From `correlation_as_products` back to a convolution."""
    for last in [node for node in graph.body if (node.doc_string or "").startswith(_RESULT)]:
        nodes = upstream(last.outputs, lambda node: node.doc_string in (_FEATURES, _KERNEL))
        taken = {node.doc_string: operands(node)[0] for node in nodes if node.doc_string}
        pads = json.loads(str(last.doc_string).removeprefix(_RESULT))
        channels = shape(taken[_KERNEL])[0]
        graph.replace(last.outputs[0], graph.op("Conv", taken[_FEATURES], taken[_KERNEL], group=channels, pads=pads))
    graph.tidy()


def correlation_as_sums(graph: Graph) -> None:
    """The sum as it is written, for the lower precisions on TensorRT.

    A CPU would copy x once for each term, but TensorRT fuses all of them into one kernel that reads x once.
    """
    undo_correlation(graph)
    for correlation in _correlations(graph):
        _, _, kernel_h, kernel_w = shape(correlation.kernel)
        out_h, out_w = shape(correlation.result)[2:]
        x = _padded(graph, correlation.features, correlation)
        kernel = graph.op("Reshape", correlation.kernel, [1, -1, kernel_h, kernel_w])

        # Row by row, since one long sum in FP16 would round more.
        row_sums = []
        for r in range(kernel_h):
            windows = [graph.slice(x, {2: (r, r + out_h), 3: (c, c + out_w)}) for c in range(kernel_w)]
            taps = [graph.slice(kernel, {2: (r, r + 1), 3: (c, c + 1)}) for c in range(kernel_w)]
            row_sums.append(_sum(graph, [graph.op("Mul", *pair) for pair in zip(windows, taps, strict=True)]))
        graph.replace(correlation.result, _sum(graph, row_sums))
    graph.tidy()


def _padded(graph: Graph, x: Value, correlation: Correlation) -> Value:
    top, left, bottom, right = correlation.pads
    return graph.pad(x, shape(correlation.features), {2: (top, bottom), 3: (left, right)})


def _sum(graph: Graph, terms: Sequence[Value]) -> Value:
    return reduce(lambda total, term: graph.op("Add", total, term), terms)
