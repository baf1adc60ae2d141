"""A deformable layer as gathers of whole pixels. GridSample needs its data and its positions in one type; here FP16 or
INT8 data can meet FP32 positions.

    bilinear(x, (row, column)) = sum over the four cells (i, j) around it of tent(row - i) * tent(column - j) * x[i, j]

where tent(d) = max(1 - |d|, 0). Any cell further away has a share of 0. So the four cells can be moved onto the map
where they lie off it, and the map needs no border of zeros.
"""

from collections.abc import Container
from functools import reduce
from typing import NamedTuple

import numpy as np
from onnx_ir import DataType, Value

from ...graph import Graph, constant, made_by, only_use, operands, shape
from ..copying import own_copy
from .layer import Deformable, match_sampling
from .sampling import split_as_planes


class _Corner(NamedTuple):
    """One of the four cells around every sample. Both are (batch, height, width * taps)."""

    pixel: Value  # its number among the pixels of the whole batch
    share: Value


def sampling_as_gathers(
    graph: Graph, skip: Container[str | None] = (), band_bytes: int = 0, *, for_fusion: bool = False
) -> None:
    """Rewrite what `deform_as_sampling` made.

    With `band_bytes`, the map is computed in bands of that many INT8 samples, so that they stay in a CPU's cache.
    `for_fusion` chooses the steps that TensorRT fuses best in FP16, as with the sum that a layer's result goes into.
    """
    old_nodes, offsets = set(graph.body), []
    # One at a time, since a layer's result is the next one's input.
    for layer in filter(None, map(match_sampling, graph.nodes("GridSample"))):
        if layer.name in skip:
            continue
        outputs, inputs, _ = layer.weight.shape
        offsets.append(_own_offsets(layer, 0)[0])
        corners = _corners(graph, layer, by_planes=bool(band_bytes))
        relu = only_use(layer.result, "Relu")  # taken in, so that runtimes fuse it with the step before
        result = relu.outputs[0] if relu else layer.result
        is_merged = for_fusion and any(user.op_type == "Add" for user in result.consumers())
        if band_bytes:
            y = _sample_in_bands(graph, layer, corners, band_bytes, relu=bool(relu))
        elif outputs < inputs or (outputs == inputs and is_merged):
            y = _project_then_sample(graph, layer, corners, relu=bool(relu), tap_by_tap=is_merged)
        else:
            y = _sample_then_project(graph, layer, corners, relu=bool(relu))
        y.shape, y.type = result.shape, result.type
        graph.replace(result, y)
    if for_fusion:
        new_nodes = set(graph.tidy().body) - old_nodes
        for value in offsets:
            split_as_planes(graph, value, new_nodes)


def _sample_then_project(graph: Graph, layer: Deformable, corners: list[_Corner], *, relu: bool) -> Value:
    samples = _interpolated(graph, _pixels(graph, layer.x, layer.weight.shape[1]), corners)
    samples = _channels_first(graph, graph.op("Reshape", samples, [0, *layer.out_hw, -1]))
    kernel = layer.weight.transpose(0, 2, 1).reshape(len(layer.weight), -1, 1, 1)
    y = graph.op("Conv", samples, kernel, layer.bias, name=layer.name)
    return graph.op("Relu", y) if relu else y


def _project_then_sample(
    graph: Graph, layer: Deformable, corners: list[_Corner], *, relu: bool, tap_by_tap: bool
) -> Value:
    """weight[t] @ bilinear(x, position) = bilinear(weight[t] @ x, position): less data, if the layer narrows.

    TensorRT ends a kernel at a reduction, and stores the result. Summed `tap_by_tap`, the kernel goes on, and would
    compute the result again for each step that reads it.
    """
    (outputs, inputs, taps), (height, width) = layer.weight.shape, layer.out_hw
    kernel = layer.weight.transpose(2, 0, 1).reshape(-1, inputs, 1, 1)
    projected = _pixels(graph, graph.op("Conv", layer.x, kernel, name=layer.name), outputs)
    tap_numbers = np.tile(np.arange(taps, dtype=np.int32), width).reshape(1, 1, -1)
    corners = [
        _Corner(graph.op("Add", graph.op("Mul", pixel, np.int32(taps)), tap_numbers), share) for pixel, share in corners
    ]
    samples = graph.op("Reshape", _interpolated(graph, projected, corners), [-1, width, taps, outputs])
    if tap_by_tap:
        y = graph.op("Sum", *(graph.slice(samples, {2: (tap, tap + 1)}) for tap in range(taps)))
    else:
        y = graph.op("ReduceSum", samples, [2], keepdims=1)
    y = graph.op("Add", y, layer.bias)
    y = graph.op("Relu", y) if relu else y
    return _channels_first(graph, graph.op("Reshape", y, [-1, height, width, outputs]))


def _sample_in_bands(graph: Graph, layer: Deformable, corners: list[_Corner], band_bytes: int, *, relu: bool) -> Value:
    (outputs, inputs, taps), (height, width) = layer.weight.shape, layer.out_hw
    pixels = _pixels(graph, own_copy(graph, layer.x), inputs)
    kernel = graph.const(layer.weight.transpose(2, 1, 0).reshape(-1, outputs))
    rows = max(band_bytes // (width * taps * inputs), 1)
    bands = []
    for top in range(0, height, rows):
        band = [_Corner(*(graph.slice(part, {1: (top, top + rows)}) for part in corner)) for corner in corners]
        samples = graph.op("Reshape", _interpolated(graph, pixels, band), [0, -1, taps * inputs])
        y = graph.op("Add", graph.op("MatMul", samples, kernel, name=layer.name), layer.bias)
        bands.append(graph.op("Relu", y) if relu else y)
    y = graph.op("Concat", *bands, axis=1) if len(bands) > 1 else bands[0]
    return _channels_first(graph, graph.op("Reshape", y, [0, height, width, outputs]))


def _pixels(graph: Graph, x: Value, channels: int) -> Value:
    """One row for each pixel. Runtimes keep the channels last below FP32, so this moves nothing."""
    return graph.op("Reshape", graph.op("Transpose", x, perm=(0, 2, 3, 1)), [-1, channels])


def _channels_first(graph: Graph, x: Value) -> Value:
    return graph.op("Transpose", x, perm=(0, 3, 1, 2))


def _interpolated(graph: Graph, pixels: Value, corners: list[_Corner]) -> Value:
    """(batch, height, width * taps, channels)."""
    parts = [
        graph.op("Mul", graph.op("Gather", pixels, pixel), graph.op("Unsqueeze", share, [3]))
        for pixel, share in corners
    ]
    return reduce(lambda total, part: graph.op("Add", total, part), parts)


def _corners(graph: Graph, layer: Deformable, *, by_planes: bool) -> list[_Corner]:
    """A CPU parts the offsets' y from their x fastest `by_planes`. TensorRT fuses more if it is done cell by cell."""
    batch, _, height, width = shape(layer.x)
    (top, row_shares), (left, column_shares) = (_neighbours(graph, layer, axis, by_planes) for axis in (0, 1))
    if layer.mask is not None:
        mask = _cell_by_cell(graph, layer, layer.mask)
        row_shares = [graph.op("Mul", share, mask) for share in row_shares]
    first = graph.op("Add", graph.op("Mul", top, np.int32(width)), left)
    frame_starts = np.arange(batch, dtype=np.int32).reshape(-1, 1, 1) * height * width
    return [
        _Corner(graph.op("Add", first, frame_starts + down * width + right), graph.op("Mul", row_share, column_share))
        for down, row_share in enumerate(row_shares)
        for right, column_share in enumerate(column_shares)
    ]


def _neighbours(graph: Graph, layer: Deformable, axis: int, by_planes: bool) -> tuple[Value, list[Value]]:
    """Along one axis: the first of the two cells around each sample, and the share of each.

    An offset's whole part and its fraction go separate ways, so that even FP16 loses nothing of the fraction.
    """
    (height, width), side, stride = layer.out_hw, shape(layer.x)[2 + axis], layer.axes[axis].stride
    offsets, taps = _own_offsets(layer, axis)
    pairs = graph.op("Reshape", offsets, [0, layer.taps, 2, -1])
    if by_planes:
        offsets = _cell_by_cell(graph, layer, graph.slice(pairs, {2: (axis, axis + 1)}))
    else:
        pairs = graph.op("Transpose", pairs, perm=(0, 3, 1, 2))
        offsets = graph.op("Reshape", graph.slice(pairs, {3: (axis, axis + 1)}), [0, height, -1])
    whole = graph.op("Floor", offsets)
    columns = np.arange(width)[:, None] * (stride if axis else 0)
    cell = graph.op("Add", whole, (columns + taps).reshape(1, 1, -1))
    if axis == 0:
        cell = graph.op("Add", cell, np.arange(height, dtype=float).reshape(1, -1, 1) * stride)
    count = min(side, 2)
    first = graph.op("Clip", cell, 0.0, float(side - count))
    distance = graph.op("Add", graph.op("Sub", cell, first), graph.op("Sub", offsets, whole))
    distances = [distance, graph.op("Sub", distance, 1.0)][:count]
    shares = [graph.op("Relu", graph.op("Sub", 1.0, graph.op("Abs", each))) for each in distances]
    return graph.cast(first, DataType.INT32), shares


def _own_offsets(layer: Deformable, axis: int) -> tuple[Value, np.ndarray]:
    """The offsets and the taps' positions. Whole cells that are added to the offsets move to the taps."""
    taps, addition = layer.tap_positions(axis).astype(float), made_by(layer.offsets, "Add")
    moves = addition and constant(addition.inputs[1])
    if addition and moves is not None and moves.shape == (1, 2 * layer.taps, 1, 1) and (moves % 1 == 0).all():
        return operands(addition)[0], taps + moves.reshape(-1, 2)[:, axis]
    return layer.offsets, taps


def _cell_by_cell(graph: Graph, layer: Deformable, planes: Value) -> Value:
    """(batch, height, width * taps) from a plane of cells for each tap."""
    by_cell = graph.op("Transpose", graph.op("Reshape", planes, [0, layer.taps, -1]), perm=(0, 2, 1))
    return graph.op("Reshape", by_cell, [0, layer.out_hw[0], -1])
