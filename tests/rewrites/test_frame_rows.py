"""Skipping the padding changes no output inside the frame, for random networks and random frames."""

import numpy as np
import onnx_ir as ir
import pytest

from anchorless.export.graph import IR_VERSION, OPSET, Graph, operands, shape
from anchorless.export.rewrites.frame import spans
from anchorless.export.rewrites.frame.skip import fill_outside, skip_padding
from anchorless.postprocess.window import Window
from anchorless.runtime.backends.onnxruntime import open_session

CHANNELS = 4


class RandomNetwork:
    """Random blocks on the way down to a stride of 4, and on the way up again to 2."""

    def __init__(self, rng, size_wh, batch):
        image = ir.val("image", ir.DataType.UINT8, ir.Shape((batch, *size_wh[::-1], 3)))
        body = ir.Graph([image], [], nodes=[], opset_imports={"": OPSET}, name="random")
        self.graph, self.rng = Graph(ir.Model(body, ir_version=IR_VERSION)), rng
        self.op = self.graph.op
        x = self.op("Mul", self.graph.cast(image, ir.DataType.FLOAT), rng.uniform(0.005, 0.01, (size_wh[0], 3)))
        x = self.conv(self.op("Transpose", x, perm=(0, 3, 1, 2)), inputs=3)
        fine = self.blocks(self.down(x))
        coarse = self.blocks(self.down(fine))
        x = self.blocks(self.op("Add", self.up(coarse), fine))
        self.graph.set_outputs({"first": self.conv(x), "second": self.conv(x, 1)})
        self.graph.tidy()

    def pick(self, *makers):
        return makers[self.rng.integers(len(makers))]()

    def weights(self, *dims):
        return self.rng.normal(size=dims) / np.sqrt(np.prod(dims[1:]))

    def conv(self, x, size=3, inputs=CHANNELS, outputs=CHANNELS, **attributes):
        weight = self.weights(outputs, inputs // attributes.get("group", 1), size, size)
        return self.op("Conv", x, weight, self.weights(outputs), **{"pads": (size // 2,) * 4, **attributes})

    def dims(self, x):
        self.graph.set_outputs({"so far": x})
        self.graph.tidy()
        return shape(x)

    def blocks(self, x):
        op, conv = self.op, self.conv
        for _ in range(self.rng.integers(3)):
            x = self.pick(
                lambda x=x: op("Relu", op("Add", conv(op("Relu", conv(x))), x)),
                lambda x=x: conv(x, dilations=(2, 2), pads=(2, 2, 2, 2)),
                lambda x=x: op("HardSwish", conv(x, 5, group=CHANNELS)),
                lambda x=x: conv(x, 2, pads=(0, 1, 1, 0)),
                lambda x=x: conv(x, auto_pad="SAME_UPPER", pads=None),
                lambda x=x: conv(op("Pad", x, [0, 0, 2, 0, 0, 0, 0, 2], 0.5), pads=(0,) * 4),
                lambda x=x: conv(op("Pad", x, [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"), pads=(0,) * 4),
                lambda x=x: conv(op("Concat", x, conv(x), axis=1), 1, inputs=2 * CHANNELS),
                lambda x=x: op("AveragePool", x, kernel_shape=(3, 3), pads=(1, 1, 1, 1)),
                lambda x=x: op("Mul", x, op("Sigmoid", op("GlobalAveragePool", x))),
                lambda x=x: op("Mul", x, op("Sigmoid", op("ReduceMean", x, [1]))),
                lambda x=x: op("Add", x, self.weights(*self.dims(x)[1:])),
                lambda x=x: op("Add", x, op("Slice", x, [-1], [-(2**31)], [self.rng.integers(2, 4)], [-1])),
                lambda x=x: op("Softmax", op("Gather", x, [2, 0, 1, 3], axis=1), axis=int(self.rng.integers(1, 4))),
                lambda x=x: op("Transpose", op("Tanh", op("Transpose", x, perm=(0, 2, 3, 1))), perm=(0, 3, 1, 2)),
                lambda x=x: self.deformable(x),
            )
        return x

    def deformable(self, x):
        offsets = self.op("Mul", self.conv(x, outputs=18), 4.0)
        mask = self.op("Sigmoid", self.conv(x, outputs=9))
        return self.op("DeformConv", x, self.weights(CHANNELS, CHANNELS, 3, 3), offsets, None, mask, pads=(1,) * 4)

    def down(self, x):
        halve = {"strides": (2, 2)}
        return self.pick(
            lambda: self.conv(x, 7, **halve),
            lambda: self.op("Add", self.conv(x, **halve), self.conv(x, 1, **halve)),
            lambda: self.op("MaxPool", x, kernel_shape=(3, 3), pads=(1, 1, 1, 1), **halve),
            lambda: self.op("MaxPool", x, kernel_shape=(3, 3), ceil_mode=1, **halve),
            lambda: self.op("AveragePool", x, kernel_shape=(2, 2), **halve),
            lambda: self.op("Slice", x, [1, 0], [999, 999], [2, 3], [2, 2]),
        )

    def up(self, x):
        scales, (batch, _, height, width) = np.array([1, 1, 2, 2], float), self.dims(x)

        def transposed(size, **attributes):
            weight = self.weights(CHANNELS, CHANNELS, size, size)
            return self.op("ConvTranspose", x, weight, strides=(2, 2), **attributes)

        return self.pick(
            lambda: transposed(4, pads=(1, 1, 1, 1)),
            lambda: transposed(3, pads=(1, 1, 1, 1), output_padding=(1, 1)),
            lambda: transposed(2),
            lambda: self.op(
                "Resize", x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
            ),
            lambda: self.op("Resize", x, None, None, [batch, CHANNELS, 2 * height, 2 * width], mode="linear"),
            lambda: self.op("Resize", x, None, scales, mode="cubic"),
            lambda: self.op("Resize", x, None, scales, mode="linear", coordinate_transformation_mode="align_corners"),
            lambda: self.op("DepthToSpace", self.conv(x, outputs=4 * CHANNELS), blocksize=2),
        )


def random_window(rng, size_wh):
    """Padding on the rows, the columns or both."""
    padded = [(False, True), (True, False), (True, True)][rng.integers(3)]
    (left, right), (top, bottom) = (
        sorted(rng.choice(side + 1, 2, replace=False).tolist()) if is_padded else (0, side)
        for side, is_padded in zip(size_wh, padded, strict=True)
    )
    return Window(left, top, right, bottom)


def run(graph, image):
    return open_session(graph.to_bytes()).run(None, {"image": image})


@pytest.mark.parametrize("for_tensorrt", [False, True])
@pytest.mark.parametrize("seed", range(80))
def test_outputs_inside_the_frame_are_unchanged(seed, for_tensorrt, monkeypatch):
    rng = np.random.default_rng(seed)
    # These networks are so small that a join would seldom pay. At random prices, every kind of plan comes up.
    monkeypatch.setattr(spans, "_COST_OF_A_STEP", 0)
    monkeypatch.setattr(spans, "_COST_OF_A_NUMBER", int(rng.choice([0, 1, 5, 150])))
    size_wh, batch = (4 * rng.integers(6, 20, 2)).tolist(), int(rng.integers(1, 3))
    graph, frame = RandomNetwork(rng, size_wh, batch).graph, random_window(rng, size_wh)
    padding = np.full((*size_wh[::-1], 3), rng.integers(256, size=3), np.uint8)
    image = np.stack([padding] * batch)
    image[:, frame.rows, frame.columns] = rng.integers(256, size=(batch, frame.height, frame.width, 3))
    expected, cells = run(graph, image), frame.in_cells(2)

    fill_outside(graph, cells, {"first": -7.0, "second": 0.0})
    skip_padding(graph, frame, padding, for_tensorrt=for_tensorrt)
    for found, whole, filler in zip(run(graph, image), expected, (-7, 0), strict=True):
        wanted = np.full_like(whole, filler)
        wanted[..., cells.rows, cells.columns] = whole[..., cells.rows, cells.columns]
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_for_tensorrt_convolutions_join_on_the_stored_rows_themselves(seed, monkeypatch):
    monkeypatch.setattr(spans, "_COST_OF_A_NUMBER", 0)
    rng = np.random.default_rng(seed)
    network = RandomNetwork(rng, (48, 56), batch=1 + seed % 2)
    graph, op = network.graph, network.op
    x = op("Transpose", op("Mul", graph.cast(graph.inputs["image"], ir.DataType.FLOAT), 0.01), perm=(0, 3, 1, 2))
    x = op("Relu", network.conv(x, inputs=3))
    x = op("Relu", network.conv(x, 1 + seed % 3 * 2, strides=(2, 2)))
    graph.set_outputs({"whole": network.conv(op("Relu", network.conv(x, 1 + seed % 4 // 2 * 2)))})
    frame, padding = [Window(0, 20, 48, 33), Window(17, 0, 30, 56)][seed // 6], np.full((56, 48, 3), 90, np.uint8)
    image = np.broadcast_to(padding, shape(graph.inputs["image"])).copy()
    image[:, frame.rows, frame.columns] = rng.integers(256, size=(frame.height, frame.width, 3))
    expected = run(graph.tidy(), image)

    skip_padding(graph, frame, padding, for_tensorrt=True)
    assert graph.nodes("Add") and len(graph.nodes("Conv")) == 4
    np.testing.assert_allclose(run(graph, image), expected, atol=1e-5)


def multiplications(graph):
    layers = graph.nodes("Conv", "DeformConv")
    return sum(np.prod(shape(node.outputs[0])[2:]) * np.prod(shape(operands(node)[1])) for node in layers)


@pytest.mark.parametrize("frame", [Window(0, 96, 256, 160), Window(96, 0, 160, 256)], ids=["wide", "tall"])
def test_most_networks_save_half_of_their_work_on_a_frame_that_fills_a_quarter(frame):
    shares = []
    for seed in range(9):
        graph = RandomNetwork(np.random.default_rng(seed), (256, 256), 1).graph
        before = multiplications(graph)
        fill_outside(graph, frame.in_cells(2), {"first": 0.0, "second": 0.0})
        skip_padding(graph, frame, np.zeros((256, 256, 3), np.uint8))
        shares.append(multiplications(graph) / before)
    assert np.median(shares) < 0.5 and max(shares) < 1
