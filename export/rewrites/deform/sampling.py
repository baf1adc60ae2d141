"""A deformable layer as one GridSample for all taps, the mask, and a 1x1 convolution. And the way back.

    samples[channel, t, p] = bilinear(x[channel], position[p, t])        y = conv1x1(mask * samples)

The 1x1 convolution takes each (channel, tap) pair as one input channel. Folders hold this form in FP32, and both
`layer.match_sampling` and the OpenVINO backend recognise it step by step.
"""

from collections.abc import Container, Set

import numpy as np
from onnx_ir import Node, Value

from ....runtime.backends.deformable import SAMPLING
from ...graph import Graph, attribute, made_by, operands, shape
from .layer import Deformable, match_native, match_sampling


def deform_as_sampling(graph: Graph, skip: Container[str | None] = ()) -> None:
    for node in graph.nodes("DeformConv"):
        if node.name not in skip:
            layer = match_native(node)
            split_as_planes(graph, layer.offsets, {node})
            _write_sampling(graph, layer)


def sampling_as_deform(graph: Graph) -> None:
    for layer in filter(None, map(match_sampling, graph.nodes("GridSample"))):
        _write_native(graph, layer)


def offsets_as_planes(graph: Graph) -> None:
    """For a DeformConv that stays one: planes = transpose(flatten(channels_last(planes))).

    OpenVINO holds the offsets' convolution with the channels last, and splits that slowly. It transposes quickly.
    """
    for split in graph.nodes("Split"):
        source = operands(split)[0]
        if made_by(source, "Conv") and any(user.op_type == "DeformConv" for user in split.successors()):
            by_cell = graph.op("Reshape", graph.op("Transpose", source, perm=(0, 2, 3, 1)), [0, -1, shape(source)[1]])
            planes = graph.op("Transpose", by_cell, perm=(0, 2, 1))
            split.replace_input_with(0, graph.op("Reshape", planes, [0, *shape(source)[1:]]))


def _write_sampling(graph: Graph, layer: Deformable) -> None:
    offsets = graph.op("Reshape", layer.offsets, [0, layer.taps, 2, -1])
    rows, columns = (_coordinates(graph, layer, offsets, axis) for axis in (0, 1))
    grid = graph.op("Transpose", graph.op("Concat", columns, rows, axis=2), perm=(0, 1, 3, 2))
    samples = graph.op("GridSample", layer.x, grid, name=f"{layer.name}{SAMPLING}", mode="bilinear", align_corners=0)
    if layer.mask is not None:
        samples = graph.op("Mul", samples, graph.op("Reshape", layer.mask, [0, 1, layer.taps, -1]))
    samples = graph.op("Reshape", samples, [0, -1, *layer.out_hw])
    kernel = layer.weight.reshape(len(layer.weight), -1, 1, 1)
    graph.replace(layer.result, graph.op("Conv", samples, kernel, layer.bias, name=layer.name))


def _coordinates(graph: Graph, layer: Deformable, offsets: Value, axis: int) -> Value:
    """(batch, taps, 1, cells) positions along one axis, on GridSample's scale, which spans a map with -1 to 1."""
    per_cell = 2 / shape(layer.x)[2 + axis]
    # A tap's part and a cell's part are kept apart, so that the constants stay small.
    of_tap = layer.tap_positions(axis).reshape(1, -1, 1) * per_cell
    of_cell = (np.indices(layer.out_hw)[axis].reshape(1, 1, -1) * layer.axes[axis].stride + 0.5) * per_cell - 1
    along = graph.op("Reshape", graph.slice(offsets, {2: (axis, axis + 1)}), [0, layer.taps, -1])
    along = graph.op("Add", graph.op("Mul", along, per_cell), of_tap)
    return graph.op("Unsqueeze", graph.op("Add", along, of_cell), [2])


def split_as_planes(graph: Graph, offsets: Value, readers: Set[Node]) -> None:
    """Offsets and mask come from one convolution. Flattened first, they are split as planes, not pixel by pixel.

    Only if nothing reads them but `readers`, which take flat planes as well as maps.
    """
    split = made_by(offsets, "Split")
    if split is None or attribute(split, "axis") != 1 or len(shape(operands(split)[0])) != 4:
        return
    sigmoids = [user for user in split.successors() if user.op_type == "Sigmoid"]
    users = {*split.successors(), *(user for sigmoid in sigmoids for user in sigmoid.successors())}
    if not users.difference(sigmoids) <= readers:
        return
    split.replace_input_with(0, graph.op("Reshape", operands(split)[0], [0, 0, -1]))
    for value in (*split.outputs, *(sigmoid.outputs[0] for sigmoid in sigmoids)):
        value.shape = None


def _write_native(graph: Graph, layer: Deformable) -> None:
    rows, columns = layer.axes
    height, width = shape(layer.x)[2:]
    offsets, *mask = _as_maps(graph, layer)
    weight = layer.weight.reshape(*layer.weight.shape[:2], rows.size, columns.size)
    geometry = {
        "strides": (rows.stride, columns.stride),
        "dilations": (rows.dilation, columns.dilation),
        "pads": (rows.pad, columns.pad, rows.end_pad(height, layer.out_hw[0]), columns.end_pad(width, layer.out_hw[1])),
    }
    native = graph.op("DeformConv", layer.x, weight, offsets, layer.bias, *mask, name=layer.name, **geometry)
    graph.replace(layer.result, native)


def _as_maps(graph: Graph, layer: Deformable) -> list[Value]:
    """The offsets and the mask, with `split_as_planes` undone."""
    values = [value for value in (layer.offsets, layer.mask) if value is not None]
    split = made_by(layer.offsets, "Split")
    flattening = split and made_by(operands(split)[0], "Reshape")
    if split and flattening and len(shape(layer.offsets)) == 3:
        split.replace_input_with(0, operands(flattening)[0])
        for value in (*split.outputs, *values):
            value.shape = None
    return values
