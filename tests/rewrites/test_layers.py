"""The rewrites of single layers change no result."""

from functools import partial

import numpy as np
import openvino
import pytest
import torch
import torchvision
from graphs import one_node, run_graph
from onnx_ir import DataType
from torch import nn

from anchorless.export.rewrites.deform import deform_as_sampling, sampling_as_deform, sampling_as_gathers
from anchorless.export.rewrites.norms import fold_batch_norms
from anchorless.export.rewrites.upsampling import deconv_as_conv
from anchorless.models.detectors.dcn import DeformSampling
from anchorless.runtime import ModelError
from anchorless.runtime.backends.deformable import with_native_deformable_layers
from anchorless.runtime.backends.openvino_repairs import with_joins_as_sums, with_row_gathers

DEFORMABLE = {
    "usual": {},
    "narrowing": {"outputs": 2},
    "strided": {"stride": (2, 1), "padding": (0, 1), "dilation": (2, 1)},
    "unmasked": {"kernel": (1, 3), "padding": (0, 2), "masked": False},
    "one row": {"size": (1, 5), "outputs": 2},
}


def deformable(
    spread, size=(9, 13), outputs=5, kernel=(3, 3), stride=(1, 1), padding=(1, 1), dilation=(1, 1), masked=True
):
    """A graph of one DeformConv, its feed, and torchvision's result."""
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 4, *size), torch.randn(outputs, 4, *kernel), torch.randn(outputs)
    out_size, taps = torch.conv2d(x, weight, None, stride, padding, dilation).shape[2:], kernel[0] * kernel[1]
    offset = torch.randn(2, 2 * taps, *out_size) * spread
    mask = torch.rand(2, taps, *out_size) if masked else None
    expected = torchvision.ops.deform_conv2d(x, offset, weight, bias, stride, padding, dilation, mask)
    feed = {"x": x.numpy(), "offset": offset.numpy()} | ({"mask": mask.numpy()} if masked else {})
    inputs = ["x", weight.numpy(), "offset", bias.numpy(), *["mask"] * masked]
    return one_node("DeformConv", feed, inputs, strides=stride, pads=padding * 2, dilations=dilation), feed, expected


@pytest.mark.parametrize("spread", [0, 0.4, 3, 40])
@pytest.mark.parametrize("kind", DEFORMABLE)
def test_every_form_of_a_deformable_layer_equals_torchvisions(kind, spread):
    graph, feed, expected = deformable(spread, **DEFORMABLE[kind])
    deform_as_sampling(graph)
    assert not graph.tidy().nodes("DeformConv")
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-4)
    for rewrite in (sampling_as_deform, sampling_as_gathers, partial(sampling_as_gathers, band_bytes=1000)):
        form = graph.copy()
        rewrite(form)
        assert not form.tidy().nodes("GridSample", "Pad")
        np.testing.assert_allclose(run_graph(form, feed), expected, atol=1e-4)


@pytest.mark.parametrize("kind", DEFORMABLE)
def test_openvino_runs_the_sampling_form_as_its_own_operator(kind):
    graph, feed, expected = deformable(3, **DEFORMABLE[kind])
    deform_as_sampling(graph)
    core = openvino.Core()
    model = with_native_deformable_layers(core.read_model(graph.tidy().to_bytes()))
    kinds = {node.get_type_name() for node in model.get_ordered_ops()}
    assert "DeformableConvolution" in kinds and "GridSample" not in kinds
    found = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feed)[0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_openvino_finds_the_deformable_layer_of_a_default_export(tiny):
    model = with_native_deformable_layers(openvino.Core().read_model(tiny() / "detector.onnx"))
    assert [node.get_type_name() for node in model.get_ordered_ops()].count("DeformableConvolution") == 1


def test_the_reference_layer_equals_torchvisions():
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 4, 9, 13), torch.randn(5, 4, 3, 3), torch.randn(5)
    offset, mask = torch.randn(2, 18, 9, 13) * 3, torch.rand(2, 9, 9, 13)
    expected = torchvision.ops.deform_conv2d(x, offset, weight, bias, padding=1, mask=mask)
    torch.testing.assert_close(DeformSampling()(x, weight, offset, bias, mask), expected, atol=1e-4, rtol=0)


def test_a_grouped_deformable_layer_names_the_target_that_runs_it():
    feed = {"x": np.zeros((1, 4, 3, 3), np.float32), "offset": np.zeros((1, 18, 3, 3), np.float32)}
    graph = one_node("DeformConv", feed, ["x", np.zeros((2, 2, 3, 3)), "offset"], group=2, pads=[1] * 4)
    with pytest.raises(ModelError, match="--for cpu"):
        deform_as_sampling(graph)


@pytest.mark.parametrize("biased", [False, True])
def test_a_folded_batch_norm_changes_nothing(biased):
    rng = np.random.default_rng(0)
    feed = {"x": rng.normal(size=(1, 3, 5, 5)).astype(np.float32)}
    graph = one_node("Conv", feed, ["x", rng.normal(size=(2, 3, 3, 3)), *[rng.normal(size=2)] * biased])
    graph.set_outputs({"y": graph.op("BatchNormalization", graph.outputs["y"], *rng.uniform(0.5, 2, (4, 2)))})
    expected = run_graph(graph.tidy(), feed)
    fold_batch_norms(graph)
    assert not graph.tidy().nodes("BatchNormalization")
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-5)


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(4, 2, 1), (8, 4, 2), (4, 2, 0), (4, 2, 3), (1, 1, 0)])
def test_deconv_as_conv_changes_nothing(kernel, stride, padding):
    layer, x = nn.ConvTranspose2d(3, 5, kernel, stride, padding).requires_grad_(False), torch.randn(2, 3, 6, 7)
    inputs = ["x", layer.weight.numpy(), layer.bias.numpy()]
    graph = one_node("ConvTranspose", {"x": x.numpy()}, inputs, strides=[stride] * 2, pads=[padding] * 4)
    deconv_as_conv(graph)
    assert not graph.tidy().nodes("ConvTranspose")
    np.testing.assert_allclose(run_graph(graph, {"x": x.numpy()}), layer(x), atol=1e-5)


@pytest.mark.parametrize(("axis", "before", "after"), [(2, 2, 3), (2, 0, 1), (3, 2, 0)])
def test_openvino_joins_stored_rows_as_a_sum(axis, before, after):
    rng = np.random.default_rng(0)
    feed = {"x": rng.standard_normal((1, 3, 4, 4), np.float32)}
    rows = [rng.standard_normal(np.where(np.arange(4) == axis, size, (1, 3, 4, 4))) for size in (before, after)]
    graph = one_node("Concat", feed, [*rows[: bool(before)], "x", *rows[1 : 1 + bool(after)]], axis=axis)
    model = with_joins_as_sums(openvino.Core().read_model(graph.to_bytes()))
    assert "Concat" not in {node.get_type_name() for node in model.get_ordered_ops()}
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_array_equal(compiled(feed)[0], run_graph(graph, feed))


def openvino_gathers_whole_rows(batch, channels, numbers_shape):
    """Its result must be right either way."""
    rng = np.random.default_rng(0)
    rows, numbers = rng.standard_normal((batch, 384, channels), "f"), rng.integers(384, size=numbers_shape)
    feed = {"x": rows, "numbers": numbers.astype("f")}
    graph = one_node("Cast", feed, ["numbers"], to=int(DataType.INT32))
    spread = graph.op("Expand", graph.outputs["y"], [batch, 100, channels])
    graph.set_outputs({"y": graph.op("GatherElements", graph.inputs["x"], spread, axis=1)})
    model = with_row_gathers(openvino.Core().read_model(graph.tidy().to_bytes()))
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_array_equal(compiled(feed)[0], run_graph(graph, feed))
    return "Gather" in {node.get_type_name() for node in model.get_ordered_ops()}


@pytest.mark.parametrize("numbers_shape", [(2, 1, 24), (1, 100, 1)])
def test_openvino_gathers_whole_rows_only_where_the_numbers_are_spread_over_the_channels_alone(numbers_shape):
    assert not openvino_gathers_whole_rows(2, 24, numbers_shape)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("channels", [1, 2, 8, 16, 17, 80])
def test_openvino_gathers_long_rows_whole_and_does_not_crash_on_short_ones(batch, channels):
    assert openvino_gathers_whole_rows(batch, channels, (batch, 100, 1)) == (channels > 16)
