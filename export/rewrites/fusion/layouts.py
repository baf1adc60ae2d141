"""1x1 convolutions that stay convolutions. A dilation changes nothing for a kernel of one cell.

On a small map TensorRT makes a matrix product of such a layer, and copies the map into another layout and back for it.
It does not do that to a dilated one.
"""

import math

from ...graph import Graph, conv_weights, set_attributes, shape

_SMALL_MAP = 32 * 32  # cells


def keep_convolutions(graph: Graph) -> None:
    for node in graph.nodes("Conv"):
        weights, cells = conv_weights(node), math.prod(shape(node.outputs[0])[2:])
        if weights and weights[0].shape[2:] == (1, 1) and 1 < cells <= _SMALL_MAP:
            set_attributes(node, dilations=(2, 2))
