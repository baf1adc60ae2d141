"""The forms that TensorRT fuses better give the same maps, and the heatmap's ties in FP16 give no second box."""

import numpy as np
import pytest
from graphs import one_node, run_graph
from onnx_ir import DataType

from anchorless.export.graph import attribute, shape
from anchorless.export.precision.emulation import emulate_fp16
from anchorless.export.precision.fp16 import Fp16Converter
from anchorless.export.rewrites.decode import decode_in_graph
from anchorless.export.rewrites.deform import deform_as_sampling
from anchorless.export.rewrites.fusion import for_fewer_kernels, ties
from anchorless.postprocess.peak_values import Heatmap
from anchorless.postprocess.peaks import NO_PEAK
from anchorless.postprocess.window import Window
from anchorless.runtime.backends.onnxruntime import open_session


def merge_of_two_levels(rng, factor, pads):
    """As in DLA: a fine map's deformable layer, plus a coarse map's, enlarged."""
    coarse_hw = rng.integers(3, 7, 2)
    fine_hw = (coarse_hw + 1) * factor - np.reshape(pads, (2, 2)).sum(axis=0)
    feed = {"fine": rng.standard_normal((2, 4, *fine_hw), "f"), "coarse": rng.standard_normal((2, 8, *coarse_hw), "f")}
    graph = one_node("Identity", feed, ["fine"])

    def deformable(x, inputs):
        offsets = graph.op("Conv", x, rng.standard_normal((18, inputs, 3, 3)) / 3, pads=(1,) * 4)
        weight, bias = rng.standard_normal((4, inputs, 3, 3)), rng.standard_normal(4)
        return graph.op("Relu", graph.op("DeformConv", x, weight, offsets, bias, pads=(1,) * 4))

    weight, bias = rng.standard_normal((4, 1, 2 * factor, 2 * factor)), rng.standard_normal(4)
    coarse = deformable(graph.inputs["coarse"], 8)
    raised = graph.op("ConvTranspose", coarse, weight, bias, group=4, strides=(factor, factor), pads=pads, name="up")
    graph.set_outputs({"y": graph.op("Add", raised, deformable(graph.inputs["fine"], 4))})
    return graph.tidy(), feed


@pytest.mark.parametrize("seed", range(8))
def test_a_merge_of_two_levels_is_unchanged(seed):
    rng = np.random.default_rng(seed)
    graph, feed = merge_of_two_levels(rng, factor=[2, 4][seed % 2], pads=rng.integers(3, size=4).tolist())
    expected = run_graph(graph, feed)
    deform_as_sampling(graph)
    for_fewer_kernels(graph.tidy(), skip=())
    assert not graph.nodes("ConvTranspose", "GridSample")
    assert (len(graph.nodes("Sum")), len(graph.nodes("ReduceSum"))) == (1, 1)
    assert (2, 2) in [attribute(node, "dilations") for node in graph.nodes("Conv")]
    np.testing.assert_allclose(run_graph(graph, feed), expected, atol=2e-4)


def test_an_upsampling_that_is_kept_in_float_keeps_its_form():
    graph, _ = merge_of_two_levels(np.random.default_rng(0), factor=2, pads=[1] * 4)
    deform_as_sampling(graph)
    for_fewer_kernels(graph.tidy(), skip={"up"})
    assert graph.nodes("ConvTranspose")


def heatmap_in_fp16(logits, window=None, per_channel=False, keep=()):
    """The type of the heatmap's layer, and the peaks above 0 as (class, row, column)."""
    feed = {"x": logits}
    graph = one_node("Conv", feed, ["x", np.eye(2).reshape(2, 2, 1, 1)], name="hm")
    decode_in_graph(graph, [Heatmap("y", (), top_k_per_channel=per_channel, window=window)], top_k=8)
    half = Fp16Converter(graph.tidy(), [feed]).convert(keep)
    (layer,) = half.nodes("Conv")
    found, places = open_session(emulate_fp16(half).to_bytes()).run(None, feed)
    assert found.min() >= NO_PEAK
    peaks = np.transpose(np.unravel_index(places[found > 0], shape(layer.outputs[0])[1:]))
    return layer.outputs[0].dtype, peaks.tolist()


def blob_whose_top_rounds_flat(row, column):
    logits = np.full((1, 2, 12, 14), -5, np.float32)
    logits[0, 1, row : row + 2, column : column + 2] = [[3.0001, 3.0003], [3.0002, 3.0]]
    return logits


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("window", [None, Window(3, 2, 11, 9)])
@pytest.mark.parametrize("corner", [(4, 4), (5, 4), (4, 7), (3, 5)])
def test_neighbours_that_round_to_one_number_are_one_peak(corner, window, per_channel):
    dtype, peaks = heatmap_in_fp16(blob_whose_top_rounds_flat(*corner), window, per_channel)
    ((class_id, *cell),) = peaks
    assert dtype == DataType.FLOAT16 and class_id == 1
    assert set(np.subtract(cell, corner)) <= {0, 1}


def test_without_the_nudges_they_would_be_four(monkeypatch):
    monkeypatch.setattr(ties, "_NUDGE", 0.0)
    assert len(heatmap_in_fp16(blob_whose_top_rounds_flat(4, 4))[1]) == 4


def test_a_heatmap_that_is_kept_or_would_overflow_stays_in_fp32():
    logits = blob_whose_top_rounds_flat(4, 4)
    assert heatmap_in_fp16(logits, keep={"hm"}) == (DataType.FLOAT, [[1, 4, 5]])
    assert heatmap_in_fp16(logits * 1e4) == (DataType.FLOAT, [[1, 4, 5]])
