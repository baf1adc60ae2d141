"""Depthwise correlation without a convolution whose weight arrives at run time, which TensorRT may not run well."""

from functools import reduce

from ..graph import Graph, attribute, constant, operands, shape


def correlation_as_products(graph: Graph) -> None:
    """One small matrix product per channel sums over the kernel's rows; shifted slices then sum over its columns."""
    for node in graph.nodes("Conv"):
        x, kernel, *bias = operands(node)
        if constant(kernel) is not None or bias:
            continue
        channels, depth, kernel_h, kernel_w = shape(kernel)
        plain = all(attribute(node, name, (1, 1)) == (1, 1) for name in ("strides", "dilations"))
        if (
            not plain
            or depth != 1
            or shape(x)[:2] != (1, channels)
            or attribute(node, "auto_pad", "NOTSET") != "NOTSET"
        ):
            continue
        top, left, bottom, right = attribute(node, "pads", (0,) * 4)
        width, (out_h, out_w) = shape(x)[3] + left + right, shape(node.outputs[0])[2:]
        if top or left or bottom or right:
            x = graph.op("Pad", x, [0, 0, top, left, 0, 0, bottom, right])
        flat = graph.op("Reshape", x, [1, channels, 1, -1])
        shifted = [graph.slice(flat, {3: (row * width, (row + out_h) * width)}) for row in range(kernel_h)]
        columns = graph.op(
            "Reshape", graph.op("Transpose", kernel, perm=(1, 0, 3, 2)), [1, channels, kernel_w, kernel_h]
        )
        sums = graph.op("MatMul", columns, graph.op("Concat", *shifted, axis=2))
        sums = graph.op("Reshape", sums, [1, channels, kernel_w * out_h, width])
        parts = [graph.slice(sums, {2: (i * out_h, (i + 1) * out_h), 3: (i, i + out_w)}) for i in range(kernel_w)]
        graph.replace(node.outputs[0], reduce(lambda total, part: graph.op("Add", total, part), parts))
