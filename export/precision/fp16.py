"""FP16 in the graph itself, with the fragile parts left in FP32. Inputs and outputs keep their types."""

from collections.abc import Container, Mapping

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType, Node, Value

from ..graph import Graph, attribute, constant, operands, upstream
from ..rewrites.fusion import break_ties, for_fewer_kernels, heatmap_layers
from .layers import LAYER_TYPES
from .ranges import Feed, Range, observe_ranges

_FRAGILE = (
    *("Exp", "Log", "Softmax", "Pow", "Sqrt", "Reciprocal", "Sum", "ReduceSum", "ReduceL2"),
    *("GridSample", "DeformConv", "InstanceNormalization", "GroupNormalization", "LayerNormalization"),
)
_SAFE_MAGNITUDE = 65504 / 8  # FP16's largest number, with room for frames that go further than the probes


class Fp16Converter:
    """Observes once which of a graph's tensors come near overflow, and then converts any choice of its layers."""

    def __init__(self, graph: Graph, feeds: list[Feed]) -> None:
        self._graph = graph
        self._ranges = observe_ranges(graph, feeds)

    @property
    def convertible(self) -> set[str]:
        """The names of the nodes that are converted, unless they are kept."""
        layers = set(self._graph.nodes(*LAYER_TYPES)) - fragile_nodes(self._graph, self._ranges)
        return {str(node.name) for node in layers | self._heatmap_layers(self._graph)}

    def convert(self, keep: Container[str | None]) -> Graph:
        graph = self._graph.copy()
        # The gathers' tensors have no observed range, so a deformable layer that is near overflow keeps its form.
        staying = {node for node in graph.body if node.name in keep} | fragile_nodes(graph, self._ranges)
        rounded = set()
        for layer in self._heatmap_layers(graph):
            if layer.name not in keep:
                rounded |= break_ties(graph, layer)
        for_fewer_kernels(graph.tidy(), {node.name for node in staying})
        kept = [node for node in graph.body if node.name in keep]
        # A kept layer would gain nothing if its input were rounded on the way to it.
        before_kept = _since_last_layers([value for node in kept for value in operands(node)])
        convert_nodes(graph, in_fp32=(fragile_nodes(graph, self._ranges) - rounded) | before_kept | set(kept))
        graph.forget_shapes()
        return graph.tidy()

    def _heatmap_layers(self, graph: Graph) -> set[Node]:
        """The last layers that can be converted, since the graph itself finds their peaks and can break their ties."""
        return heatmap_layers(graph) - _near_overflow(graph, self._ranges)


def _is_layer(node: Node) -> bool:
    return node.op_type in LAYER_TYPES


def output_stage(graph: Graph) -> set[Node]:
    """Each output's last layer and all after it. Rounded heatmaps tie, and tied neighbours are duplicate boxes."""
    return upstream(graph.body.outputs, _is_layer)


def _since_last_layers(values: list[Value]) -> set[Node]:
    """The nodes that lie between `values` and the layers before them."""
    return {node for node in upstream(values, _is_layer) if not _is_layer(node)}


def convert_nodes(graph: Graph, in_fp32: set[Node]) -> None:
    """Give every other node FP16 inputs, and cast wherever a tensor passes from one type to the other."""
    floats = {value for value in graph.values() if value.dtype == DataType.FLOAT}
    halves: set[Value] = set()
    converted: dict[Value, Value] = {}

    def in_other_type(value: Value) -> Value:
        if value not in converted:
            if (content := constant(value)) is not None:
                converted[value] = graph.const(content.astype(np.float16))
            else:
                converted[value] = graph.cast(value, DataType.FLOAT if value in halves else DataType.FLOAT16)
        return converted[value]

    for node in list(graph.body):
        wants_half = node not in in_fp32
        data = node.inputs[:1] if node.op_type == "Resize" else node.inputs  # its region and scales are always FP32
        for index, value in enumerate(data):
            if value in floats and (value in halves) != wants_half:
                node.replace_input_with(index, in_other_type(value))
        if wants_half:
            halves.update(floats.intersection(node.outputs))
            if node.op_type == "Cast" and attribute(node, "to") == DataType.FLOAT:
                node.attributes.add(ir.AttrInt64("to", int(DataType.FLOAT16)))


def fragile_nodes(graph: Graph, ranges: Mapping[str, Range]) -> set[Node]:
    by_kind = output_stage(graph) | set(graph.nodes(*_FRAGILE)) | _sampling_positions(graph)
    return by_kind | _near_overflow(graph, ranges)


def _near_overflow(graph: Graph, ranges: Mapping[str, Range]) -> set[Node]:
    def near_overflow(value: Value) -> bool:
        if value.dtype != DataType.FLOAT:
            return False
        content = constant(value)
        if content is None:
            largest = ranges.get(str(value.name), Range(0, 0)).magnitude
        else:
            largest = np.abs(content).max(initial=0)
        return not largest <= _SAFE_MAGNITUDE  # NaN too

    return {node for node in graph.body if any(map(near_overflow, (*operands(node), *node.outputs)))}


def _sampling_positions(graph: Graph) -> set[Node]:
    """A deformable convolution's arithmetic from its offsets to its cells, and to the fractions between them."""
    floors = graph.nodes("Floor")
    positions = [operands(node)[-1] for node in (*floors, *graph.nodes("GridSample"))]
    positions += [operands(node)[2] for node in graph.nodes("DeformConv")]
    nodes = _since_last_layers(positions)
    exact = {value for node in floors for value in (*operands(node), *node.outputs)}
    for node in graph.body:
        computed = [value for value in operands(node) if constant(value) is None]
        if computed and exact.issuperset(computed):
            nodes.add(node)
            exact.update(node.outputs)
    return nodes
