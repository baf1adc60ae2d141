"""The graph decode finds the host decode's peaks, in each of its forms."""

import numpy as np
import pytest
from graphs import one_node

from anchorless.export.rewrites.decode import decode_in_graph
from anchorless.export.rewrites.fusion.pooling import pooling_as_shifts
from anchorless.postprocess.peak_values import Heatmap, read_peaks
from anchorless.postprocess.window import Window
from anchorless.runtime.backends.onnxruntime import open_session

MAP_WH = (13, 9)


def outputs_of(graph, feed):
    return dict(zip(graph.outputs, open_session(graph.tidy().to_bytes()).run(None, feed), strict=True))


@pytest.mark.parametrize("shifts", [False, True], ids=["pooled", "shifts"])
@pytest.mark.parametrize("per_channel", [False, True], ids=["overall", "per channel"])
@pytest.mark.parametrize("window", [None, Window(0, 2, 13, 7), Window(3, 0, 13, 9), Window(4, 3, 7, 5)], ids=str)
def test_the_peaks_and_their_values_are_the_hosts(window, per_channel, shifts):
    rng = np.random.default_rng(0)
    feed = {"x": rng.normal(size=(2, 5, *MAP_WH[::-1])).astype(np.float32)}
    graph = one_node("Neg", feed, ["x"])
    edges = graph.op("Conv", graph.inputs["x"], rng.normal(size=(4, 5, 3, 3)) / 9, pads=(1, 1, 1, 1))
    near, far = (graph.op("Gather", graph.op("Exp", edges), channels, axis=1) for channels in ([0, 1], [2, 3]))
    sizes = graph.op("Mul", graph.op("Add", near, far), np.array([2.0, 3.0]).reshape(2, 1, 1))
    graph.set_outputs({"hm": graph.outputs["y"], "wh": sizes})
    dense, heatmap = outputs_of(graph, feed), Heatmap("hm", ("wh",), per_channel, window)

    decode_in_graph(graph, [heatmap], 8)
    if shifts:
        pooling_as_shifts(graph.tidy())
    assert not graph.tidy().nodes("Conv") and bool(graph.nodes("MaxPool")) != shifts
    rows = outputs_of(graph, feed)
    for frame in range(2):
        found, expected = (
            read_peaks({name: value[frame] for name, value in outputs.items()}, heatmap, MAP_WH, 8, 0)
            for outputs in (rows, dense)
        )
        order, expected_order = (np.argsort(each.peaks.logits) for each in (found, expected))
        assert len(order) > 0
        np.testing.assert_array_equal(found.peaks.take(order), expected.peaks.take(expected_order))
        np.testing.assert_allclose(found.heads["wh"][order], expected.heads["wh"][expected_order], rtol=1e-4)
