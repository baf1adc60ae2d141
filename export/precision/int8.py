"""INT8 in the graph itself, as Q/DQ pairs: a QuantizeLinear and a DequantizeLinear before each layer.

A runtime finds the pairs, and computes the layer between them on the integers.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir import Node, Value

from ...runtime.choices import Platform
from ...runtime.errors import ModelError, require
from ...runtime.support.quiet import quiet
from ..graph import IR_VERSION, Graph, attribute, constant, conv_weights, made_by, only_use, operands, shape, upstream
from ..rewrites.deform import deform_as_sampling, sampling_as_gathers
from ..rewrites.winograd import winograd_for_integers
from .biases import corrected_biases, with_biases
from .fp16 import output_stage
from .ranges import Feed, Range, observe_ranges

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_GLUE = ("Add", "Relu", "Clip", "MaxPool", "Concat", "DepthToSpace", "Slice")


@dataclass(frozen=True, kw_only=True)
class Int8Form:
    """What a target's integer kernels need."""

    activations: str  # the name of one of ONNX Runtime's QuantTypes
    weight_bits: int
    options: dict[str, Any]  # more of the quantiser's options
    band_bytes: int = 0  # a deformable layer's samples are computed in bands of this size; 0 is all at once
    integer_glue: bool = False  # whether the cheap nodes between the layers are quantised too
    depthwise_upsampling: bool = False  # whether depthwise transposed convolutions are quantised
    winograd: bool = False  # whether the widest 3x3 layers use Winograd's method


FORMS: dict[Platform, Int8Form] = {
    # TensorRT takes no zero point and no integer bias. Before 10.9 it has no INT8 depthwise transposed convolution.
    "tensorrt": Int8Form(
        activations="QInt8",
        weight_bits=8,
        options={"ActivationSymmetric": True, "QuantizeBias": False, "MinimumRealRange": 1e-4},
    ),
    # An x86 processor without VNNI adds two products in 16 bits. 2 * 255 * 64 fits there, and 2 * 255 * 127 does not.
    "cpu": Int8Form(
        activations="QUInt8",
        weight_bits=7,
        options={"ForceQuantizeNoInputCheck": True},
        band_bytes=9 << 17,
        integer_glue=True,
        depthwise_upsampling=True,
        winograd=True,
    ),
}


class Int8Converter:
    """Observes one graph's ranges once, and then quantises any choice of its layers."""

    def __init__(self, graph: Graph, feeds: list[Feed], form: Int8Form, keep: Container[str | None]) -> None:
        """`keep` names the nodes that will never be quantised, and so need not be prepared for it."""
        self._form = form
        self._graph = graph.copy()
        self._tiled = winograd_for_integers(self._graph, keep) if form.winograd else []
        self._deformable, bands = _expand_deformable_layers(self._graph, form, keep)
        # Each node that can be quantised, with its layer's name. Some layers have become several matrix products.
        self._layers = {node: str(node.name) for node in self._graph.nodes(*_CONVOLUTIONS)} | bands
        self._layers |= {product: layer.name for layer in self._tiled for product in layer.products}
        for node in _sensitive(self._graph, form):
            self._layers.pop(node, None)
        self._ranges = self._observe(feeds) if self._layers else {}
        self._biases = corrected_biases(self._graph, self._layers, feeds, form.weight_bits)

    @property
    def convertible(self) -> set[str]:
        """The names of the layers that are quantised, unless they are kept."""
        return set(self._layers.values())

    def convert(self, keep: Container[str | None]) -> Graph:
        layers = {node for node, name in self._layers.items() if name not in keep}
        if not layers:
            return self._graph.copy()
        quantised = self._quantise(self._with_glue(layers))
        _move_integers(quantised)
        return quantised.tidy()

    @property
    def _quantises_outputs(self) -> bool:
        """ONNX Runtime needs a layer's output quantised too. That does no harm, unless it feeds a depthwise layer."""
        return self._form.integer_glue and not _depthwise(self._graph, "Conv")

    def _with_glue(self, layers: set[Node]) -> set[Node]:
        nodes = set(layers)
        tiled = [layer for layer in self._tiled if layers.issuperset(layer.products)]
        nodes.update(node for layer in tiled for node in layer.moves)
        if self._form.integer_glue:
            nodes |= _sampling_of(layers & self._deformable, self._deformable)
        if self._quantises_outputs:
            results = [node.outputs[0] for node in layers if node.op_type in _CONVOLUTIONS]
            nodes |= _glue_after(self._graph, results + [layer.result for layer in tiled])
        return nodes

    def _observe(self, feeds: list[Feed]) -> dict[str, Range]:
        nodes = self._with_glue(set(self._layers))
        names = {str(value.name) for node in nodes for value in (*operands(node), *node.outputs)}
        ranges = observe_ranges(self._graph, feeds, sorted(names))
        for name, observed in ranges.items():
            if not np.isfinite(observed).all():
                raise ModelError(f"On a calibration frame, the FP32 network's tensor '{name}' is NaN or infinite.")
        for join in (node for layer in self._tiled for node in layer.moves if node.op_type == "Concat"):
            # With one scale for all of its parts, joining them rounds nothing again.
            ranges |= {str(part.name): ranges[str(join.outputs[0].name)] for part in operands(join)}
        return ranges

    def _quantise(self, nodes: set[Node]) -> Graph:
        """By the quantiser behind ONNX Runtime's `quantize_static`, which would observe the ranges anew each time."""
        quantization, form = require("onnxruntime.quantization"), self._form
        ranges = {
            name: quantization.calibrate.TensorData(lowest=np.float32(lowest), highest=np.float32(highest))
            for name, (lowest, highest) in self._ranges.items()
        }
        float_outputs = ["MatMul"] if self._quantises_outputs else [*_CONVOLUTIONS, "MatMul"]
        model = ir.to_proto(with_biases(self._graph, self._biases, {node.name for node in nodes}).model)
        quantization.quant_utils.add_infer_metadata(model)  # it has its shapes, which spares a trip through a file
        with quiet():
            quantiser = quantization.QDQQuantizer(
                model,
                per_channel=True,
                reduce_range=form.weight_bits == 7,
                weight_qType=quantization.QuantType.QInt8,
                activation_qType=quantization.QuantType[form.activations],
                tensors_range=ranges,
                nodes_to_quantize=[node.name for node in nodes],
                nodes_to_exclude=[],
                op_types_to_quantize=sorted({node.op_type for node in nodes}),
                extra_options={
                    "WeightSymmetric": True,
                    "OpTypesToExcludeOutputQuantization": float_outputs,
                    **form.options,
                },
            )
            quantised = Graph(ir.from_proto(quantiser.quantize_model()))
        quantised.model.ir_version = IR_VERSION
        return quantised


def _expand_deformable_layers(
    graph: Graph, form: Int8Form, keep: Container[str | None]
) -> tuple[set[Node], dict[Node, str]]:
    """No runtime has an INT8 DeformConv, so each becomes gathers and a MatMul for each band.

    Returns the new nodes, and the layer's name for each MatMul among them.
    """
    deform_as_sampling(graph, keep)
    others = set(graph.tidy().body)
    sampling_as_gathers(graph, keep, form.band_bytes)
    bands = {node: str(node.name) for node in graph.nodes("MatMul") if node not in others}
    return set(graph.tidy().body) - others, bands


def _depthwise(graph: Graph, op_type: str) -> set[Node]:
    return {node for node in graph.nodes(op_type) if attribute(node, "group", 1) > 1 and conv_weights(node)}


def _sensitive(graph: Graph, form: Int8Form) -> set[Node]:
    """The layers that always stay in float."""
    convolutions = graph.nodes(*_CONVOLUTIONS)
    correlations = {node for node in convolutions if conv_weights(node) is None}
    # The channels of these two kinds differ too much in range to share one scale.
    gates = {node for node in convolutions if shape(node.outputs[0])[2:] == (1, 1)}
    depthwise = _depthwise(graph, "Conv")
    if not form.depthwise_upsampling:
        depthwise |= _depthwise(graph, "ConvTranspose")
    return correlations | gates | depthwise | output_stage(graph)


def _sampling_of(products: set[Node], deformable: set[Node]) -> set[Node]:
    """The gathers and the last reshape of these deformable layers.

    Quantised, the gathers move a quarter of the bytes, and their sum is quantised as it is computed.
    """
    sources = [made_by(operands(product)[0], "Reshape") for product in products]
    reshapes = {node for node in deformable if node in sources}
    sums = upstream([operands(node)[0] for node in reshapes], lambda node: node.op_type not in ("Add", "Mul"))
    return reshapes | {node for node in sums & deformable if node.op_type == "Gather"}


def _glue_after(graph: Graph, results: list[Value]) -> set[Node]:
    """The cheap nodes whose inputs are all quantised, so that a CPU need not go back to floats around them."""
    quantised = set(results)
    glue = set()
    for node in graph.nodes(*_GLUE):
        data = operands(node)[:1] if node.op_type in ("Slice", "Clip") else operands(node)
        if node.op_type == "Concat":  # the stored rows that `--frame-size` joins on are quantised with the map
            data = [value for value in data if constant(value) is None]
        if data and quantised.issuperset(data):
            glue.add(node)
            quantised.update(node.outputs)
    return glue - output_stage(graph)


def _move_integers(graph: Graph) -> None:
    """Q(move(DQ(x))) = move(x) where both have one scale, so such a node can move the integers themselves."""
    for node in graph.nodes("Gather", "Reshape", "Transpose"):
        before = made_by(operands(node)[0], "DequantizeLinear")
        after = only_use(node.outputs[0], "QuantizeLinear")
        if before and after and operands(before)[1:] == operands(after)[1:]:
            attributes = {name: attribute(node, name) for name in node.attributes}
            moved = graph.op(node.op_type, operands(before)[0], *node.inputs[1:], **attributes)
            graph.replace(after.outputs[0], moved)
