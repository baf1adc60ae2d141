"""FP16 and INT8: what is converted, what is spared, and what is refused."""

import networks
import numpy as np
import pytest
import torch
from graphs import one_node, run_graph
from helpers import SIZE_WH, follow, moving_squares, photo, write_frames, write_video
from onnx_ir import DataType

from anchorless.export import convert, export
from anchorless.export.graph import Graph, constant, operands
from anchorless.export.precision.calibration import read_calibration
from anchorless.export.precision.emulation import emulate_fp16
from anchorless.export.precision.fp16 import output_stage
from anchorless.export.precision.int8 import FORMS, Int8Converter
from anchorless.runtime import InputError, MismatchError, Tracker, load_model
from anchorless.runtime.backends.tensorrt.builder import parse_network
from anchorless.runtime.backends.tensorrt.engine import build_engines
from anchorless.runtime.backends.tensorrt.library import load_tensorrt
from anchorless.runtime.commands.verify import verify
from anchorless.runtime.model.folder import ModelFolder


@pytest.fixture
def frames(tmp_path):
    return write_frames(tmp_path / "frames", [photo(seed, (192, 128)) for seed in range(12)])


def graph_of(folder, role="detector"):
    return Graph.load(folder.graph(role)).tidy()


def layer_types(graph):
    return {node.name: node.outputs[0].dtype for node in graph.nodes("Conv", "ConvTranspose")}


def quantised_layers(graph):
    layers = graph.nodes("Conv", "ConvTranspose", "MatMul")
    return {n.name for n in layers if (source := operands(n)[1].producer()) and source.op_type == "DequantizeLinear"}


@pytest.mark.parametrize(
    ("kind", "options"), [("boxes", {}), ("pose", {"decode": "graph"}), ("pose", {"flip_test": True})]
)
def test_fp16_reaches_tensorrt_with_the_fragile_parts_in_fp32(tiny, tmp_path, kind, options):
    folder = convert(tiny(kind, **options), tmp_path / "half", "fp16")
    graph, tensorrt = graph_of(folder), load_tensorrt(without_gpu=True)
    breaks_ties = options.get("decode") == "graph"
    assert layer_types(graph)["hm.0"] == DataType.FLOAT16
    assert layer_types(graph)["hm.2"] == (DataType.FLOAT16 if breaks_ties else DataType.FLOAT)
    assert {node.outputs[0].dtype for node in graph.nodes("Floor", "TopK")} == {DataType.FLOAT}
    assert [node.outputs[0].dtype for node in graph.nodes("Gather")].count(DataType.FLOAT16) == 4

    builder = tensorrt.module.Builder(tensorrt.logger)
    network, _parser = parse_network(tensorrt, builder, folder.graph("detector"))
    layers = [network.get_layer(i) for i in range(network.num_layers)]
    types = [layer.get_output(0).dtype.name for layer in layers if layer.type.name == "CONVOLUTION"]
    assert types.count("HALF") >= 5
    build_engines(folder, "sm86")
    for backend in ("onnxruntime", "openvino"):
        assert verify(folder.path, load_model(folder.path, backend)).passed


def test_fp16_spares_what_would_overflow(tmp_path):
    network = networks.TinyTracker()
    with torch.no_grad():
        network.colors.weight.mul_(300), network.head.weight.div_(300**2)
    folder = export(network, tmp_path / "model", precision="fp16")
    search = graph_of(folder, "search")
    assert layer_types(search)["colors"] == DataType.FLOAT16 and layer_types(search)["mix"] == DataType.FLOAT
    images, red, _ = moving_squares()
    np.testing.assert_allclose(follow(Tracker(folder.path), images, red[0]), red, atol=6)


def test_fp16_that_loses_the_signal_is_refused_or_mended(tmp_path):
    network = networks.seeded(networks.TinyDetector())
    with torch.no_grad():  # features that ride on a large offset, which the next layer takes off again
        network.body[9].bias.add_(4000)
        for name in network.names:
            hidden = network.get_submodule(name)[0]
            hidden.weight[:, :, ::2], hidden.weight[:, :, :, ::2] = 0, 0
            hidden.bias.sub_(4000 * hidden.weight.sum((1, 2, 3)))
    source = export(network, tmp_path / "model", size_wh=SIZE_WH, verify=False).path
    with pytest.raises(MismatchError, match="FP16 drifts too far"):
        convert(source, tmp_path / "half", "fp16", fit_bound=False)
    kept = convert(source, tmp_path / "half", "fp16").manifest.kept_float
    assert {"body.8", "hm.0"} <= set(kept) <= {"body.8", "hm.0", "wh.0", "reg.0"}


def test_the_emulation_rounds_and_overflows_like_a_gpu():
    feed = {"x": np.float32([1.0002, 300, 2049])}
    graph = one_node("Identity", feed, ["x"])
    half = graph.cast(graph.inputs["x"], DataType.FLOAT16)
    graph.set_outputs({"y": graph.cast(graph.op("Div", graph.op("Mul", half, half), half), DataType.FLOAT)})
    assert run_graph(emulate_fp16(graph.tidy()), feed).tolist() == [1, np.inf, np.inf]


@pytest.mark.parametrize("target", ["tensorrt", "cpu"])
def test_int8_has_each_targets_form_and_leaves_the_decode_alone(tiny, tmp_path, frames, target):
    source = tiny(decode="graph") if target == "tensorrt" else tiny(target="cpu")
    folder = convert(source, tmp_path / "int8", "int8", calibration=frames, keep_float=["body.3"], verify=False)
    graph = graph_of(folder)
    assert "hm.0" in quantised_layers(graph) and not quantised_layers(graph) & {"hm.2", "wh.2", "body.3"}
    assert not {node.op_type for node in output_stage(graph)} & {"QuantizeLinear"}
    zero_points = [constant(operands(node)[2]) for node in graph.nodes("QuantizeLinear")]
    assert {point.dtype.name for point in zero_points} == {"int8" if target == "tensorrt" else "uint8"}
    if target == "tensorrt":
        assert not any(point.any() for point in zero_points)
        assert {node.outputs[0].dtype for node in graph.nodes("DequantizeLinear")} == {DataType.FLOAT16}
        build_engines(folder, "sm86")


def test_depthwise_upsampling_stays_in_float_for_tensorrt():
    """DLA has it, and TensorRT before 10.9 has no INT8 kernel for it."""
    feed = {"x": np.random.default_rng(0).normal(size=(1, 4, 6, 6)).astype("f")}
    graph = one_node("Identity", feed, ["x"])
    weight = np.ones((4, 4, 1, 1))
    y = graph.op("Conv", graph.inputs["x"], weight, name="project")
    y = graph.op("ConvTranspose", y, np.ones((4, 1, 4, 4)), name="up", group=4, strides=(2, 2), pads=(1, 1, 1, 1))
    graph.set_outputs({"y": graph.op("Conv", graph.op("Conv", y, weight, name="node"), weight, name="head")})
    converter = Int8Converter(graph.tidy(), [feed], FORMS["tensorrt"], keep=())
    assert quantised_layers(converter.convert(keep=())) == {"project", "node"}


@pytest.mark.parametrize("target", FORMS)
def test_the_bias_makes_up_for_rounded_weights(target):
    """Beside one large weight, 63 small ones all round to zero. Together they add 0.19 to an output of 1.19."""
    feed = {"x": np.ones((1, 64, 2, 2), "f")}
    graph = one_node("Identity", feed, ["x"])
    weight = np.reshape([1] + [0.003] * 63, (1, 64, 1, 1))
    graph.set_outputs({"y": graph.op("Conv", graph.op("Conv", graph.inputs["x"], weight), np.ones((1, 1, 1, 1)))})
    quantised = Int8Converter(graph.tidy(), [feed], FORMS[target], keep=()).convert(keep=())
    assert quantised_layers(quantised)
    np.testing.assert_allclose(run_graph(quantised, feed), 1.189, atol=0.01)


def test_a_bad_calibration_is_refused_on_held_out_frames(tiny, tmp_path):
    grey = np.full((64, 96, 3), 115, np.uint8)
    source = write_frames(tmp_path / "frames", [photo(i, SIZE_WH) if i % 4 == 3 else grey for i in range(8)])
    with pytest.raises(MismatchError, match="INT8 drifts too far"):
        convert(tiny(), tmp_path / "int8", "int8", calibration=source)
    assert not (tmp_path / "int8").exists()


def test_a_tracker_calibrates_on_real_pairs(tiny, tmp_path):
    images, red, _ = moving_squares()
    manifest = ModelFolder.open(tiny("siamcar")).manifest
    write_frames(tmp_path / "clip/img", images)
    np.savetxt(tmp_path / "clip/groundtruth_rect.txt", red)
    pairs = read_calibration(tmp_path / "clip", manifest)
    assert (len(pairs.fitting), len(pairs.held_out)) == (9, 3)
    assert all(pair["template"][63, 63].tolist() == [0, 0, 255] for pair in pairs.fitting)
    assert len(read_calibration(write_video(tmp_path / "clip.avi", images), manifest).fitting) == 9
    folder = convert(tiny("siamcar"), tmp_path / "int8", "int8", calibration=tmp_path / "clip")
    assert quantised_layers(graph_of(folder, "search"))
    np.testing.assert_allclose(follow(Tracker(folder.path), images, red[0]), red, atol=6)
    build_engines(folder, "sm86")


def test_mistakes_are_named(tiny, tmp_path, frames):
    for options, message in [
        ({"precision": "int8"}, "--calibration"),
        ({"precision": "int8", "calibration": frames / "1.png"}, "has 1 frames"),
        ({"precision": "fp16", "keep_float": ["nothing*"]}, "No layer matches"),
        ({"precision": "fp8"}, "expected fp32 or fp16 or int8"),
    ]:
        with pytest.raises(InputError, match=message):
            convert(tiny(), tmp_path / "out", **options)
    with pytest.raises(InputError, match="also an input"):
        convert(tiny(), tiny(), "fp16")
    with pytest.raises(InputError, match="already fp16"):
        convert(convert(tiny(), tmp_path / "half", "fp16").path, tmp_path / "out", "fp16")
