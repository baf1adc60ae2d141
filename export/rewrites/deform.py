"""Deformable convolution in standard operators, which TensorRT builds with no plugin."""

import numpy as np

from ...runtime.errors import ModelError
from ..graph import DataType, Graph, Value, attribute, constant, operands, shape


def deform_as_sampling(graph: Graph) -> None:
    """DeformConv as one GridSample for all taps, the mask, and a 1x1 convolution."""
    for node in graph.nodes("DeformConv"):
        x, weight_value, offset, bias, mask = [*node.inputs, None, None][:5]
        weight = constant(weight_value)
        assert x is not None and offset is not None
        if weight is None or attribute(node, "group", 1) != 1 or attribute(node, "offset_group", 1) != 1:
            raise ModelError(f"The deformable convolution {node.name} has groups, which only --for cpu supports.")
        channels, height, width = shape(x)[1:]
        out_hw, taps = shape(offset)[2:], weight[0, 0].size
        cells = out_hw[0] * out_hw[1]

        # Each (y, x) position is a tap's part plus a cell's part, kept apart so that the constants stay small.
        strides, dilations = (np.array(attribute(node, name, (1, 1)))[:, None] for name in ("strides", "dilations"))
        of_tap = (
            np.indices(weight.shape[2:]).reshape(2, -1) * dilations
            - np.array(attribute(node, "pads", (0,) * 4))[:2, None]
        )
        of_cell = np.indices(out_hw).reshape(2, -1) * strides
        per_cell = 2 / np.array([[height], [width]])  # GridSample spans a map with -1..1
        grid = graph.op("Mul", graph.op("Reshape", offset, [0, taps, 2, cells]), per_cell[None, None])
        grid = graph.op("Add", grid, (of_tap * per_cell).T[None, :, :, None])
        grid = graph.op("Add", grid, ((of_cell + 0.5) * per_cell - 1)[None, None])
        grid = graph.op("Transpose", graph.op("Gather", grid, [1, 0], axis=2), perm=(0, 1, 3, 2))

        samples = graph.op("GridSample", x, grid, mode="bilinear", padding_mode="zeros", align_corners=0)
        if mask is not None:
            samples = graph.op("Mul", samples, graph.op("Reshape", mask, [0, 1, taps, cells]))
        samples = graph.op("Reshape", samples, [0, channels * taps, *out_hw])
        kernel = weight.reshape(len(weight), -1, 1, 1)
        graph.replace(node.outputs[0], graph.op("Conv", samples, kernel, *[bias] * (bias is not None), name=node.name))


def sampling_as_gathers(graph: Graph) -> None:
    """GridSample wants its data and its grid in one type. Four gathers let FP16 data meet FP32 positions."""
    for node in graph.nodes("GridSample"):
        usual = {"mode": "bilinear", "padding_mode": "zeros", "align_corners": 0}
        if any(attribute(node, name, wanted) != wanted for name, wanted in usual.items()):
            continue
        x, grid = operands(node)
        channels, height, width = shape(x)[1:]
        rows = graph.op("Reshape", graph.op("Transpose", x, perm=(0, 2, 3, 1)), [0, height * width, channels])
        lefts, tops = (_neighbours(graph, graph.slice(grid, {3: (i, i + 1)}), n) for i, n in enumerate((width, height)))
        total = None
        for row, row_share in tops:
            for column, column_share in lefts:
                cell = graph.cast(graph.op("Add", graph.op("Mul", row, float(width)), column), DataType.INT64)
                values = graph.op("GatherND", rows, cell, batch_dims=1)
                corner = graph.op("Mul", values, graph.op("Mul", row_share, column_share))
                total = corner if total is None else graph.op("Add", total, corner)
        graph.replace(node.outputs[0], graph.op("Transpose", total, perm=(0, 3, 1, 2)))


def _neighbours(graph: Graph, coordinate: Value, side: int) -> list[tuple[Value, Value]]:
    """The two cells around a position along one axis, each with its share. A cell off the map has none."""
    position = graph.op("Add", graph.op("Mul", coordinate, side / 2), (side - 1) / 2)
    before = graph.op("Floor", position)
    fraction = graph.op("Sub", position, before)
    pairs = []
    for cell, share in ((before, graph.op("Sub", 1.0, fraction)), (graph.op("Add", before, 1.0), fraction)):
        clamped = graph.op("Clip", cell, 0.0, float(side - 1))
        pairs.append((clamped, graph.op("Where", graph.op("Equal", clamped, cell), share, 0.0)))
    return pairs
