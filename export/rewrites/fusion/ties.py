"""The graph decode's heatmap in FP16, without the duplicate boxes that its ties would give.

Two neighbouring logits that round to one number are both the highest of their 3x3. So each cell gets a nudge that
differs from all of its neighbours'. The nudges are far smaller than FP16's steps, and FP32 keeps them.
"""

import numpy as np
from onnx_ir import Node, Value

from ...graph import Graph, attribute, made_by, operands, shape, slice_ranges
from ..decode import PEAK_POOL

_NUDGE = 2.0**-18  # FP32 can add it to any logit below 64


def heatmap_layers(graph: Graph) -> set[Node]:
    """The convolutions whose results the graph decode searches for peaks."""
    layers = set()
    for pool in graph.nodes("MaxPool"):
        if pool.doc_string == PEAK_POOL and (layer := made_by(_before_crops(operands(pool)[0]), "Conv")):
            layers.add(layer)
    return layers


def break_ties(graph: Graph, layer: Node) -> set[Node]:
    """Returns the nodes before the nudges, which may be in FP16."""
    logits = layer.outputs[0]
    rows, columns = np.indices(shape(logits)[2:]) % 2
    return {layer} | _nudge_for_each_reader(graph, logits, (2 * rows + columns)[None, None] * _NUDGE)


def _nudge_for_each_reader(graph: Graph, logits: Value, nudges: np.ndarray) -> set[Node]:
    """As late as it can. One nudged map for all readers would be stored, in FP32."""
    moves, others = set(), []
    for reader, index in list(logits.uses()):
        if reader.op_type == "Transpose":
            moved = nudges.transpose(attribute(reader, "perm"))
        elif reader.op_type == "Slice" and set(ranges := slice_ranges(reader)) <= {2, 3}:
            moved = nudges[np.ix_(*(ranges.get(axis, range(size)) for axis, size in enumerate(nudges.shape)))]
        else:
            others.append((reader, index))
            continue
        moves |= {reader} | _nudge_for_each_reader(graph, reader.outputs[0], moved)
    nudged = graph.op("Add", logits, nudges)
    for reader, index in others:
        reader.replace_input_with(index, nudged)
    return moves


def _before_crops(value: Value) -> Value:
    crop = made_by(value, "Slice")
    return _before_crops(operands(crop)[0]) if crop else value
