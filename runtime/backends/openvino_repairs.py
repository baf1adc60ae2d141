"""Changes to a model that OpenVINO has read, each of which keeps it from a fault of its own."""

import os
from typing import Any

import numpy as np

from ..errors import require

_INSTRUCTION_CAPS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")
_SHORT_ROW = 16  # values. Rows this short get a gather of their own kind, which crashes on a batch of one


def widened(model: Any) -> Any:
    """With FP32 for FP16 values and INT8 weights. Without its integer kernels, OpenVINO fails on some of those."""
    openvino, ops = require("openvino"), require("openvino.opset13")
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        if kind not in ("Constant", "Convert"):
            continue
        is_half = node.get_output_element_type(0) == openvino.Type.f16
        if kind == "Convert" and is_half:
            node.set_attribute("destination_type", "f32")
        elif kind == "Constant" and (is_half or _is_int8_weight(node)):
            require("openvino.utils").replace_node(node, ops.constant(node.get_data().astype(np.float32)))
    model.validate_nodes_and_infer_types()
    return model


def _is_int8_weight(constant: Any) -> bool:
    users = {target.get_node().get_type_name() for target in constant.output(0).get_target_inputs()}
    return constant.get_output_element_type(0) == require("openvino").Type.i8 and users == {"Convert"}


def with_joins_as_sums(model: Any) -> Any:
    """concat(before, x, after) = pad(x) + concat(before, 0, after), for the stored rows that `--frame-size` joins on.

    OpenVINO holds a map with its channels last, and would reorder it, on one core, to join it with a constant.
    """
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Concat" or node.get_output_element_type(0) != require("openvino").Type.f32:
            continue
        computed = [part for part in node.input_values() if part.get_node().get_type_name() != "Constant"]
        if len(computed) == 1 and len(computed[0].shape) == 4 and node.get_axis() in (2, 3):
            node.output(0).replace(_join_as_sum(node, computed[0]).output(0))
    return model


def _join_as_sum(join: Any, x: Any) -> Any:
    ops = require("openvino.opset13")
    parts, axis = join.input_values(), join.get_axis()
    stored = [np.zeros(x.shape, np.float32) if part == x else part.get_node().get_data() for part in parts]
    sizes, place = [part.shape[axis] for part in stored], parts.index(x)
    before, after = (size * (np.arange(4) == axis) for size in (sum(sizes[:place]), sum(sizes[place + 1 :])))
    return ops.add(ops.pad(x, before, after, "constant"), np.concatenate(stored, axis))


def with_row_gathers(model: Any) -> Any:
    """gather_elements(rows, numbers spread over the channels) = gather(rows, numbers), as the graph decode has it.

    OpenVINO would spread the numbers, and then fetch each value by itself.
    """
    ops = require("openvino.opset13")
    for node in model.get_ordered_ops():
        if node.get_type_name() != "GatherElements" or node.get_attributes()["axis"] != 1:
            continue
        rows, spread = node.input_values()
        if spread.get_node().get_type_name() != "Broadcast" or not spread.get_partial_shape().is_static:
            continue
        numbers = spread.get_node().input_value(0)
        batch, count, *channels = spread.shape
        takes_whole_rows = list(numbers.shape) == [batch, count, 1] and list(rows.shape)[::2] == [batch, *channels]
        if takes_whole_rows and channels[0] > _SHORT_ROW:
            node.output(0).replace(ops.gather(rows, ops.squeeze(numbers, 2), 1, batch_dims=1).output(0))
    return model


def with_safe_norms(model: Any) -> Any:
    """Where oneDNN's instructions are capped, OpenVINO's kernel for norms crashes. They then become plain sums."""
    if not any(name in os.environ for name in _INSTRUCTION_CAPS):
        return model
    for node in model.get_ordered_ops():
        if node.get_type_name() == "MVN":
            require("openvino.utils").replace_node(node, _norm_as_sums(node))
    return model


def _norm_as_sums(norm: Any) -> Any:
    """(x - mean) / sqrt(variance + epsilon), which is what each of ONNX's norms has become."""
    ops = require("openvino.opset13")
    x, axes = norm.input_values()
    centred = ops.subtract(x, ops.reduce_mean(x, axes, keep_dims=True))
    # Not as a second mean, which OpenVINO would recognise, and turn back into that kernel.
    squares = ops.reduce_sum(ops.multiply(centred, centred), axes, keep_dims=True)
    count = ops.reduce_prod(ops.gather(ops.shape_of(x), axes, 0), 0)
    variance = ops.divide(squares, ops.convert_like(count, x))
    epsilon = ops.convert_like(np.float32(norm.get_attributes()["eps"]), x)
    return ops.divide(centred, ops.sqrt(ops.add(variance, epsilon)))
