"""Compute only the rows and columns that a frame of known shape needs.

A layer's output row is a function of the input rows under its kernel. If those are all padding, it is the same for
every frame: f(frame on padding)[row] = f(bare padding)[row]. So one run on the bare padding gives it as a constant.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from onnx_ir import Value

from ....postprocess.window import Window
from ...graph import Graph, attribute, constant, has_shape, numpy_type, operands, set_attributes, shape, slice_ranges
from .layers import Layer, Layers, Span
from .spans import Spans, cheapest_spans, live_rows
from .stored import Join, fold_into_convolutions, on_bare_padding


def skip_padding(graph: Graph, frame: Window, padding: np.ndarray, *, for_tensorrt: bool = False) -> None:
    """The graph takes uint8 images, which outside the pixels of `frame` must equal the image `padding`.

    `for_tensorrt`, stored rows are joined on by the convolution that makes a map, wherever it can do that.
    """
    for image_axis, rows in ((1, Span(frame.top, frame.bottom)), (2, Span(frame.left, frame.right))):
        image = graph.tidy().body.inputs[0]
        if rows.rows == shape(image)[image_axis]:
            continue
        layers = Layers(graph, image_axis)
        live = live_rows(layers, image, rows)
        spans = cheapest_spans(layers, live, for_tensorrt)
        partly_constant = [value for value in spans.joined if live[value] != layers.all_rows(value)]
        cropper = _Cropper(graph, layers, spans, on_bare_padding(graph, partly_constant, padding))
        cropper.rewrite()
        fold_into_convolutions(graph, cropper.joins_to_fold, padding)
    _drop_whole_slices(graph.tidy())


def fill_outside(graph: Graph, cells: Window, fillers: dict[str, float]) -> None:
    """Each output keeps its shape, but holds a filler outside `cells`, so that nothing there needs computing."""
    filled = {}
    for name, dense in graph.outputs.items():
        batch, channels, height, width = shape(dense)
        kept = graph.crop(dense, {2: (cells.top, cells.bottom), 3: (cells.left, cells.right)})
        margins = {2: (cells.top, height - cells.bottom), 3: (cells.left, width - cells.right)}
        kept_shape = batch, channels, cells.bottom - cells.top, cells.right - cells.left
        filled[name] = graph.pad(kept, kept_shape, margins, fillers[name])
    graph.set_outputs(filled)


def _drop_whole_slices(graph: Graph) -> None:
    for node in graph.nodes("Slice"):
        (x, *bounds), result = operands(node), node.outputs[0]
        known = has_shape(x) and all(constant(bound) is not None for bound in bounds)
        if known and all(rows == range(shape(x)[axis]) for axis, rows in slice_ranges(node).items()):
            graph.replace(result, x)
    graph.tidy()


class _Cropper:
    """Changes each layer in place, so that it computes only its span. Values keep their old shapes until the end."""

    def __init__(self, graph: Graph, layers: Layers, spans: Spans, bare: dict[Value, np.ndarray]) -> None:
        self._graph, self._layers, self._spans, self._bare = graph, layers, spans, bare
        self._held = dict(spans.held)  # a layer that enlarges may give more rows than it was asked for
        self._rows, self._joined = cache(self._take_rows), cache(self._join_constants)  # for all that read the same
        self.joins_to_fold: list[Join] = []

    def rewrite(self) -> None:
        for node in self._layers.nodes:
            layer = self._layers.by_node.get(node)
            if layer and node not in self._spans.unchanged:
                self._adapt(layer)
            map_shape = shape(operands(node)[0]) if node.op_type == "DeformConv" else None
            for index, value in enumerate(node.inputs):
                if value is not None and layer and index in layer.by_rows:
                    node.replace_input_with(index, self._rows(value, self._spans.read[node], layer.axis))
                elif value is not None and value in self._held:
                    node.replace_input_with(index, self._whole(value))
            if layer and map_shape:
                self._narrow_deformable(layer, map_shape[layer.axis])
        self._graph.set_outputs({name: self._whole(value) for name, value in self._graph.outputs.items()})
        self._graph.forget_shapes()

    def _whole(self, value: Value) -> Value:
        return self._rows(value, self._layers.all_rows(value), self._layers.axis(value))

    def _take_rows(self, value: Value, wanted: Span, axis: int) -> Value:
        if value not in self._held:
            return self._constant_rows(np.asarray(constant(value)), wanted, axis)
        if wanted & self._spans.usable[value] == wanted and value not in self._spans.folded:
            return self._cut(value, self._held[value], wanted, axis)
        return self._cut(self._joined(value, axis), self._spans.joined[value], wanted, axis)

    def _cut(self, value: Value, held: Span, wanted: Span, axis: int) -> Value:
        if wanted == held:
            return value
        return self._graph.slice(value, {axis: (wanted.start - held.start, wanted.end - held.start)})

    def _join_constants(self, value: Value, axis: int) -> Value:
        wanted = self._spans.joined[value]
        kept = wanted & self._spans.usable[value]
        # Beside a map that is live throughout, the rows that are joined on reach no output.
        bare = self._bare[value] if value in self._bare else np.zeros(shape(value), numpy_type(value))
        if not kept.rows:
            return self._constant_rows(bare, wanted, axis)
        margins = Span(wanted.start, kept.start), Span(kept.end, wanted.end)
        before, after = ([self._constant_rows(bare, rows, axis)] if rows.rows else [] for rows in margins)
        joined = self._graph.op("Concat", *before, self._cut(value, self._held[value], kept, axis), *after, axis=axis)
        if value in self._spans.folded:
            self.joins_to_fold.append(Join(value, joined, axis, self._held[value], kept, wanted))
        return joined

    def _constant_rows(self, content: np.ndarray, rows: Span, axis: int) -> Value:
        return self._graph.const(content.take(range(rows.start, rows.end), axis=axis - 4))

    def _adapt(self, layer: Layer) -> None:
        """Make the node give its span from just the rows that it reads."""
        graph, node, axis, kernel = self._graph, layer.node, layer.axis, layer.kernel
        read, gives = self._spans.read[node], self._spans.held[node.outputs[0]]
        covered, inner = (kernel.under(read), gives) if kernel.transposed else (kernel.under(gives), read)
        pads = inner.start - covered.start, covered.end - inner.end
        if node.op_type in ("Conv", "ConvTranspose", "MaxPool", "AveragePool"):
            _set_along(layer, "pads", (0,) * 4, pads)
            if attribute(node, "output_padding"):
                _set_along(layer, "output_padding", (0, 0), [0])
        elif node.op_type == "Pad":
            all_pads = np.array(constant(node.inputs[1]))
            all_pads[axis::4] = pads
            node.replace_input_with(1, graph.const(all_pads))
        elif node.op_type == "Slice" and not layer.mirrors:
            self._set_slice(layer, slice_ranges(node) | {axis: range(0, read.rows, kernel.stride)})
        elif node.op_type in ("Resize", "DepthToSpace"):
            self._held[node.outputs[0]] = Span(read.start * kernel.stride, read.end * kernel.stride)
            if len(node.inputs) > 3 and (sizes := constant(node.inputs[3])) is not None:
                sizes = np.where(np.arange(4) == axis, read.rows * kernel.stride, sizes)
                node.replace_input_with(3, graph.const(sizes))

    def _set_slice(self, layer: Layer, ranges: dict[int, range]) -> None:
        starts, steps = [rows.start for rows in ranges.values()], [rows.step for rows in ranges.values()]
        ends = [rows.stop if rows.stop >= 0 else -(2**31) for rows in ranges.values()]
        layer.node.resize_inputs(5)
        for index, bounds in enumerate((starts, ends, list(ranges), steps), 1):
            layer.node.replace_input_with(index, self._graph.const(bounds))

    def _narrow_deformable(self, layer: Layer, map_rows: int) -> None:
        """Its output's size follows from its whole input's. A wider dilation shortens it, and the offsets undo that:

        row * stride + tap * dilation + offset = (row - first) * stride + tap * wider + moved offset
        """
        node, index, gives = layer.node, layer.axis - 2, self._spans.held[layer.node.outputs[0]]
        if gives.rows == layer.rows_out:
            return
        weight, offset = operands(node)[1:3]
        stride, dilation = (attribute(node, name, (1, 1))[index] for name in ("strides", "dilations"))
        pad, gaps = attribute(node, "pads", (0,) * 4)[index], shape(weight)[layer.axis] - 1
        spare_rows = map_rows + pad - ((gives.rows - 1) * stride + 1)
        wider = max(math.ceil(spare_rows / gaps), 1)
        _set_along(layer, "dilations", (1, 1), [wider])
        _set_along(layer, "pads", (0,) * 4, [pad, wider * gaps - spare_rows])
        moves = np.zeros((attribute(node, "offset_group", 1), *shape(weight)[2:], 2))
        moves[..., index] = gives.start * stride + np.indices(shape(weight)[2:])[index] * (dilation - wider)
        node.replace_input_with(2, self._graph.op("Add", offset, moves.reshape(1, -1, 1, 1)))


def _set_along(layer: Layer, name: str, default: tuple[int, ...], values: Sequence[int]) -> None:
    """Set the entries that belong to the layer's axis, in an attribute that has some for rows and some for columns."""
    entries = list(attribute(layer.node, name, default))
    entries[layer.axis - 2 :: 2] = values
    set_attributes(layer.node, **{name: entries})
