"""Gives OpenVINO a tracker's depthwise convolution back, where a graph for TensorRT spells it out as products.

Its own is faster than the steps are. They are written by `export/rewrites/trackers/correlation.py`.
"""

from typing import Any

from ..errors import require

# It ends the name of the last of those steps, and must be unlike the name of any layer of a user's own.
CORRELATION = ".correlation_as_products"


def with_native_correlations(model: Any) -> Any:
    """Changes an OpenVINO model in place."""
    ops = require("openvino.opset13")
    for last in model.get_ordered_ops():
        if last.get_friendly_name().endswith(CORRELATION):
            columns, shifted = _first_before(last.output(0), "MatMul").input_values()
            features = _first_before(shifted, "Reshape").input_value(0)
            kernel = ops.unsqueeze(_first_before(columns, "Transpose").input_value(0), 1)
            native = ops.group_convolution(features, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
            last.output(0).replace(native.output(0))
    return model


def _first_before(output: Any, kind: str) -> Any:
    """The nearest node of this kind that leads to `output`, by way of first inputs."""
    node = output.get_node()
    return node if node.get_type_name() == kind else _first_before(node.input_value(0), kind)
