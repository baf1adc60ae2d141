"""Batch norms folded into the layers before them."""

import numpy as np

from ..graph import Graph, attribute, constant, only_use, operands


def fold_batch_norms(graph: Graph) -> None:
    """Also where the generic optimiser gives up: in DeformConv, and in weights that a tracker's branches share."""
    for node in graph.nodes("Conv", "DeformConv"):
        norm, bias_at = only_use(node.outputs[0], "BatchNormalization"), 2 if node.op_type == "Conv" else 3
        if norm is None:
            continue
        inputs = [*node.inputs, None][: max(len(node.inputs), bias_at + 1)]
        bias = np.zeros(1) if inputs[bias_at] is None else constant(inputs[bias_at])
        tensors = [tensor for tensor in (bias, *map(constant, (inputs[1], *operands(norm)[1:]))) if tensor is not None]
        if len(tensors) < 6:
            continue
        bias, weight, scale, shift, mean, variance = (tensor.astype(float) for tensor in tensors)
        gain = scale / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
        inputs[1] = graph.const(weight * gain.reshape(-1, *[1] * (weight.ndim - 1)))
        inputs[bias_at] = graph.const((bias - mean) * gain + shift)
        attributes = {name: attribute(node, name) for name in node.attributes}
        graph.replace(norm.outputs[0], graph.op(node.op_type, *inputs, name=node.name, **attributes))
