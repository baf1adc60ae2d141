"""Deformable convolution in standard operators, which TensorRT builds with no plugin."""

from collections.abc import Container
from functools import reduce

import numpy as np
from onnx_ir import DataType, Node, Value

from ...runtime.errors import ModelError
from ..graph import Graph, attribute, constant, conv_weights, made_by, only_use, operands, shape

_SAMPLING = ".sampling"  # ends the names of our GridSample nodes, which tells them from a network's own


def deform_as_sampling(graph: Graph, skip: Container[str | None] = ()) -> None:
    """DeformConv as one GridSample for all taps, the mask, and a 1x1 convolution."""
    for node in graph.nodes("DeformConv"):
        if node.name in skip:
            continue
        x, weight_value, offset, bias, mask = [*node.inputs, None, None][:5]
        weight = constant(weight_value)
        assert x is not None and offset is not None
        if weight is None or attribute(node, "group", 1) != 1 or attribute(node, "offset_group", 1) != 1:
            raise ModelError(f"The deformable convolution {node.name} has groups, which only --for cpu supports.")
        out_hw, taps = shape(offset)[2:], weight[0, 0].size
        if split := made_by(offset, "Split"):
            _split_flat(graph, split)
        offset = graph.op("Reshape", offset, [0, taps, 2, -1])
        coordinates = []
        for axis in (1, 0):  # the offsets have y first, and GridSample x
            stride, dilation = (attribute(node, name, (1, 1))[axis] for name in ("strides", "dilations"))
            # A tap's part and a cell's part, kept apart so that the constants stay small.
            of_tap = np.indices(weight.shape[2:])[axis] * dilation - attribute(node, "pads", (0,) * 4)[axis]
            of_cell = np.indices(out_hw)[axis] * stride
            per_cell = 2 / shape(x)[2 + axis]  # GridSample spans a map with -1..1
            along = graph.op("Reshape", graph.slice(offset, {2: (axis, axis + 1)}), [0, taps, -1])
            along = graph.op("Add", graph.op("Mul", along, per_cell), of_tap.reshape(1, -1, 1) * per_cell)
            along = graph.op("Add", along, (of_cell.reshape(1, 1, -1) + 0.5) * per_cell - 1)
            coordinates.append(graph.op("Unsqueeze", along, [2]))
        grid = graph.op("Transpose", graph.op("Concat", *coordinates, axis=2), perm=(0, 1, 3, 2))
        samples = graph.op(
            "GridSample",
            x,
            grid,
            name=f"{node.name}{_SAMPLING}",
            mode="bilinear",
            padding_mode="zeros",
            align_corners=0,
        )
        if mask is not None:
            samples = graph.op("Mul", samples, graph.op("Reshape", mask, [0, 1, taps, -1]))
        samples = graph.op("Reshape", samples, [0, -1, *out_hw])
        kernel = weight.reshape(len(weight), -1, 1, 1)
        graph.replace(node.outputs[0], graph.op("Conv", samples, kernel, *[bias] * (bias is not None), name=node.name))


def _split_flat(graph: Graph, split: Node) -> None:
    """Offsets and mask come from one convolution. Flattened first, they are split as planes, not pixel by pixel."""
    if attribute(split, "axis") == 1 and all(user.op_type in ("DeformConv", "Sigmoid") for user in split.successors()):
        split.replace_input_with(0, graph.op("Reshape", operands(split)[0], [0, 0, -1]))
        for part in split.outputs:
            for value in (part, *(user.outputs[0] for user in part.consumers() if user.op_type == "Sigmoid")):
                value.shape = None


def sampling_as_gathers(graph: Graph, skip: Container[str | None] = (), band_bytes: int = 0) -> None:
    """What `deform_as_sampling` made, as four gathers of whole pixels and their weighted sum.

    GridSample needs its data and its positions in one type. Here FP16 or INT8 data can meet FP32 positions.
    With `band_bytes`, the map is computed in bands of that many INT8 samples, so that they stay in a CPU's cache.
    """
    for node in graph.nodes("GridSample"):
        (x, grid), masking = operands(node), only_use(node.outputs[0], "Mul")
        reshape = only_use((masking or node).outputs[0], "Reshape")
        conv, interleave = reshape and only_use(reshape.outputs[0], "Conv"), made_by(grid, "Transpose")
        joined = interleave and made_by(operands(interleave)[0], "Concat")
        ours = str(node.name).endswith(_SAMPLING)
        if not (ours and conv and joined and (weights := conv_weights(conv))) or conv.name in skip:
            continue
        (batch, channels, height, width), taps = shape(x), shape(grid)[1]

        # A border of zeros stands for all that lies off the map: one cell before it, and two after.
        pixels = graph.op("Pad", graph.op("Transpose", x, perm=(0, 2, 3, 1)), [0, 1, 1, 0, 0, 2, 2, 0])
        pixels, row_length = graph.op("Reshape", pixels, [-1, channels]), width + 3
        (left, column_shares), (top, row_shares) = (
            _neighbours(graph, _cell_by_cell(graph, along, taps), side)
            for along, side in zip(operands(joined), (width, height), strict=True)
        )
        if masking:
            mask = _cell_by_cell(graph, operands(masking)[1], taps)
            row_shares = [graph.op("Mul", share, mask) for share in row_shares]
        first = graph.cast(graph.op("Add", graph.op("Mul", top, float(row_length)), left), DataType.INT32)
        starts = np.arange(batch, dtype=np.int32)[:, None] * (height + 3) * row_length

        corners = [
            (graph.op("Add", first, starts + down * row_length + right), graph.op("Mul", row_share, column_share))
            for down, row_share in enumerate(row_shares)
            for right, column_share in enumerate(column_shares)
        ]
        kernel = graph.const(weights[0].reshape(-1, channels, taps).transpose(2, 1, 0).reshape(taps * channels, -1))
        count = shape(grid)[2] * taps
        band = max(band_bytes // (taps * channels), 1) * taps if band_bytes else count
        bands = []
        for start in range(0, count, band):
            samples = _interpolated(graph, pixels, corners, (start, start + band) if band < count else None)
            bands.append(
                graph.op("MatMul", graph.op("Reshape", samples, [0, -1, taps * channels]), kernel, name=conv.name)
            )
        y = graph.op("Concat", *bands, axis=1) if len(bands) > 1 else bands[0]
        y = graph.op("Reshape", graph.op("Add", y, weights[1][None, None]), [0, *shape(conv.outputs[0])[2:], -1])
        # Runtimes that keep channels last, as they do below FP32, drop this transpose and the first.
        graph.replace(conv.outputs[0], graph.op("Transpose", y, perm=(0, 3, 1, 2)))


def _interpolated(
    graph: Graph, pixels: Value, corners: list[tuple[Value, Value]], span: tuple[int, int] | None
) -> Value:
    """The sum over the four corners, each given as indices and shares, for a span of the samples or for all."""
    parts = []
    for corner in corners:
        index, share = (graph.slice(value, {1: span}) if span else value for value in corner)
        parts.append(graph.op("Mul", graph.op("Gather", pixels, index), graph.op("Unsqueeze", share, [2])))
    return reduce(lambda total, part: graph.op("Add", total, part), parts)


def _cell_by_cell(graph: Graph, planes: Value, taps: int) -> Value:
    """(batch, cells * taps) from a plane of cells for each tap."""
    return graph.op(
        "Reshape", graph.op("Transpose", graph.op("Reshape", planes, [0, taps, -1]), perm=(0, 2, 1)), [0, -1]
    )


def _neighbours(graph: Graph, coordinate: Value, side: int) -> tuple[Value, list[Value]]:
    """Along one axis: the cell before each sample in the bordered map, and the shares of that cell and the next."""
    position = graph.op("Add", graph.op("Mul", coordinate, side / 2), (side + 1) / 2)
    position = graph.op("Clip", position, 0.0, side + 1.0)
    before = graph.op("Floor", position)
    fraction = graph.op("Sub", position, before)
    return before, [graph.op("Sub", 1.0, fraction), fraction]
