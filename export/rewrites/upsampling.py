"""Transposed convolutions as ordinary ones, which CPU runtimes run faster and can quantise."""

import numpy as np

from ..graph import Graph, attribute, conv_weights, only_use, operands, shape


def deconv_as_conv(graph: Graph) -> None:
    """A kernel of twice the stride is a 2x2 convolution for each phase of the output, then a depth-to-space."""
    for node in graph.nodes("ConvTranspose"):
        weights, (factor, factor_x) = conv_weights(node), attribute(node, "strides", (1, 1))
        usual = {"group": 1, "dilations": (1, 1), "output_padding": (0, 0), "auto_pad": "NOTSET", "output_shape": None}
        if weights is None or factor != factor_x or any(attribute(node, k, v) != v for k, v in usual.items()):
            continue
        (weight, bias), x, result = weights, operands(node)[0], node.outputs[0]
        inputs, outputs, *kernel = weight.shape
        top, left, *_ = pads = attribute(node, "pads", (0,) * 4)
        if kernel == [1, 1] and factor == 1 and not any(pads):
            graph.replace(result, graph.op("Conv", x, weight.transpose(1, 0, 2, 3), bias, name=node.name))
        elif kernel == [2 * factor] * 2:
            taps = weight.reshape(inputs, outputs, 2, factor, 2, factor)[:, :, ::-1, :, ::-1]
            phases = taps.transpose(3, 5, 1, 0, 2, 4).reshape(-1, inputs, 2, 2)
            y = graph.op("Conv", x, phases, np.tile(bias, factor**2), pads=(1, 1, 1, 1), name=node.name)
            if relu := only_use(result, "Relu"):  # next to the convolution, where runtimes fuse it
                y, result = graph.op("Relu", y), relu.outputs[0]
            height, width = shape(result)[2:]
            y = graph.op("DepthToSpace", y, blocksize=factor)
            graph.replace(result, graph.slice(y, {2: (top, top + height), 3: (left, left + width)}))
