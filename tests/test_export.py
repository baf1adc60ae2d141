"""Export, its rewrites, and the folder that it writes."""

import json
import shutil
from functools import partial

import networks
import numpy as np
import onnx
import pytest
import torch
import torchvision
from graphs import one_node, run_graph
from helpers import LABELS, ROOT, SIZE_WH, assert_same_detections, follow, moving_squares, photo
from torch import nn

from anchorless.export import deployment, export, to_onnx
from anchorless.export.network import NetworkOptions, prepare_network
from anchorless.export.rewrites.correlation import correlation_as_products
from anchorless.export.rewrites.deform import deform_as_sampling, sampling_as_gathers
from anchorless.export.rewrites.upsampling import deconv_as_conv
from anchorless.export.torch_backend import torch_model
from anchorless.models.dcn import DeformSampling
from anchorless.postprocess.pose import MIRRORED_JOINTS
from anchorless.runtime import Detector, InputError, MismatchError, ModelError, Tracker, load_model
from anchorless.runtime.folder import ModelFolder
from anchorless.runtime.verification import verify


def in_pytorch(heads, **options):
    own = {"mean": (0.4, 0.45, 0.5)} if heads is networks.BOXES else {}
    network = networks.seeded(networks.TinyDetector(heads))
    return Detector(torch_model(*prepare_network(network, NetworkOptions(**{"size_wh": SIZE_WH, **own, **options}))), 0)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("boxes", {}),
        ("boxes", {"decode": "graph"}),
        ("boxes", {"target": "cpu"}),
        ("boxes", {"decode": "graph", "batch": 3, "size_wh": (32, 64), "top_k": 300}),
        ("pose", {"decode": "graph"}),
        ("pose", {"flip_test": True}),
        ("cuboids", {"decode": "graph"}),
    ],
    ids=str,
)
def test_results_equal_pytorchs(tiny, kind, options, backend):
    folder = tiny(kind, **options)
    expected = in_pytorch(getattr(networks, kind.upper()), **{k: v for k, v in options.items() if k != "target"})
    with Detector(folder, 0, backend=backend) as detector:
        assert verify(folder, detector.model).passed
        width, height = detector.model.manifest.preprocessing.size_wh
        frames = [photo(seed, (3 * width, 3 * height)) for seed in range(4)]
        for found, frame in zip(detector.batch(frames), frames, strict=True):
            assert_same_detections(found, expected(frame))


def test_openvino_caches_what_it_compiles(model_copy, monkeypatch):
    monkeypatch.setattr("anchorless.runtime.backends.openvino._WORTH_CACHING_BYTES", 0)
    folder = model_copy()
    compiled = Detector(folder, 0, backend="openvino")(photo())
    (blob,) = folder.glob("engines/*.blob")
    written, content = blob.stat().st_mtime_ns, blob.read_bytes()
    assert_same_detections(Detector(folder, 0, backend="openvino")(photo()), compiled, atol=0)
    assert blob.stat().st_mtime_ns == written
    blob.write_bytes(content[:100])
    assert_same_detections(Detector(folder, 0, backend="openvino")(photo()), compiled, atol=0)


def test_the_flip_test_is_symmetric(tiny):
    with load_model(tiny("pose", flip_test=True)) as model:
        image = photo(1, SIZE_WH)
        plain, mirrored = (model.runners["detector"].infer(x) for x in (image, image[:, ::-1]))
    back = {name: value[0, ..., ::-1] for name, value in mirrored.items()}
    joints = back["hps"].reshape(17, 2, 16, 24)[list(MIRRORED_JOINTS)] * np.array([-1, 1])[:, None, None]
    for name, expected in {
        "hm": back["hm"],
        "wh": back["wh"],
        "hm_hp": back["hm_hp"][list(MIRRORED_JOINTS)],
        "hps": joints,
    }.items():
        np.testing.assert_allclose(plain[name].ravel(), expected.ravel(), atol=2e-3, err_msg=name)
    assert MIRRORED_JOINTS[:5] == (0, 2, 1, 4, 3) and not np.allclose(plain["reg"][0], back["reg"], atol=0.01)


def test_the_tensorrt_graph_has_standard_operators_and_no_private_paths(tiny):
    graph, native = (tiny(**options) / "detector.onnx" for options in ({}, {"target": "cpu"}))
    model = onnx.load(graph)
    onnx.checker.check_model(model, full_check=True)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 19)]
    (sampler,) = (node for node in model.graph.node if node.op_type == "GridSample")
    assert onnx.helper.get_node_attr_value(sampler, "mode") == b"bilinear"
    assert not {"DeformConv", "BatchNormalization"} & {node.op_type for node in model.graph.node}
    assert "DeformConv" in {node.op_type for node in onnx.load(native).graph.node}
    assert str(ROOT).encode() not in graph.read_bytes() and b"site-packages" not in graph.read_bytes()


def test_the_graph_decode_runs_no_dense_regression_head(tiny):
    model = onnx.load(tiny(decode="graph") / "detector.onnx")
    layers = {node.name: node.op_type for node in model.graph.node if node.op_type in ("Conv", "MatMul")}
    assert {op for name, op in layers.items() if name.startswith(("wh", "reg"))} == {"MatMul"}


@pytest.mark.parametrize("spread", [0.4, 3, 40])
@pytest.mark.parametrize(("stride", "padding", "dilation", "outputs"), [(1, 1, 1, 5), (1, 1, 1, 2), (2, 0, 2, 5)])
def test_dcn_equals_torchvisions(spread, stride, padding, dilation, outputs):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 4, 9, 13), torch.randn(outputs, 4, 3, 3), torch.randn(outputs)
    size = torch.conv2d(x, weight, None, stride, padding, dilation).shape[2:]
    offset, mask = torch.randn(2, 18, *size) * spread, torch.rand(2, 9, *size)
    expected = torchvision.ops.deform_conv2d(x, offset, weight, bias, stride, padding, dilation, mask)
    if stride == 1:
        torch.testing.assert_close(DeformSampling()(x, weight, offset, bias, mask), expected, atol=1e-4, rtol=0)
    feed = {"x": x.numpy(), "offset": offset.numpy(), "mask": mask.numpy()}
    geometry = {"strides": [stride] * 2, "pads": [padding] * 4, "dilations": [dilation] * 2}
    graph = one_node("DeformConv", feed, ["x", weight.numpy(), "offset", bias.numpy(), "mask"], **geometry)
    gathers = partial(sampling_as_gathers, band_bytes=500 * (outputs == 2))
    for rewrite, gone in ((deform_as_sampling, "DeformConv"), (gathers, "GridSample")):
        rewrite(graph)
        assert not graph.tidy().nodes(gone)
        np.testing.assert_allclose(run_graph(graph, feed), expected, atol=1e-4)


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(4, 2, 1), (8, 4, 2), (4, 2, 0), (1, 1, 0)])
def test_deconv_as_conv_changes_nothing(kernel, stride, padding):
    layer, x = nn.ConvTranspose2d(3, 5, kernel, stride, padding).requires_grad_(False), torch.randn(2, 3, 6, 7)
    inputs = ["x", layer.weight.numpy(), layer.bias.numpy()]
    graph = one_node("ConvTranspose", {"x": x.numpy()}, inputs, strides=[stride] * 2, pads=[padding] * 4)
    deconv_as_conv(graph)
    assert not graph.tidy().nodes("ConvTranspose")
    np.testing.assert_allclose(run_graph(graph, {"x": x.numpy()}), layer(x), atol=1e-5)


@pytest.mark.parametrize(("kernel", "padding"), [((7, 7), 0), ((4, 4), 1), ((2, 5), 0)])
def test_correlation_as_products_changes_nothing(kernel, padding):
    x, weight = torch.randn(1, 6, 12, 15), torch.randn(6, 1, *kernel)
    feed = {"x": x.numpy(), "w": weight.numpy()}
    graph = one_node("Conv", feed, ["x", "w"], group=6, pads=[padding] * 4)
    correlation_as_products(graph)
    assert not graph.tidy().nodes("Conv")
    np.testing.assert_allclose(run_graph(graph, feed), torch.conv2d(x, weight, padding=padding, groups=6), atol=1e-4)


class WithTorchvision(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.offsets = nn.Conv2d(3, 4, 8, 8), nn.Conv2d(4, 18, 1)
        self.dcn = torchvision.ops.DeformConv2d(4, 5, 3, padding=1, bias=False)

    def forward(self, image):
        x = self.stem(image)
        maps = self.dcn(x, self.offsets(x))
        return {"hm": maps[:, :3], "wh": maps[:, 3:].exp(), "embedding": x}


@pytest.mark.parametrize("exporter", ["_with_dynamo", "_with_torchscript"])
def test_a_users_network_may_have_its_own_stride_and_torchvisions_dcn(tmp_path, monkeypatch, exporter):
    monkeypatch.setattr(to_onnx, "_with_dynamo", getattr(to_onnx, exporter))
    network = WithTorchvision().train()
    folder = export(network, tmp_path / "model", size_wh=SIZE_WH, decode="graph")
    assert folder.manifest.detector.stride == 8 and folder.manifest.detector.heads == {"hm": 3, "wh": 2}
    assert network.training, "the caller's module must be left as it was"


@pytest.mark.parametrize("kind", ["siamcar", "siamban"])
def test_two_templates_give_two_right_tracks(tiny, kind):
    frames, red, blue = moving_squares()
    with Tracker(tiny(kind)) as tracker:
        for boxes in (red, blue):
            np.testing.assert_allclose(follow(tracker, frames, boxes[0]), boxes, atol=6)
    search = onnx.load(tiny(kind) / "search.onnx").graph
    assert [value.name for value in search.input] == ["image", "template_0"]
    assert sum(node.op_type == "Conv" for node in search.node) == 3, "the template's own layers must not be in it"


def test_a_faulty_rewrite_fails_the_export_and_keeps_the_old_model(model_copy, monkeypatch):
    def shift_sizes(graph):
        graph.set_outputs(graph.outputs | {"wh": graph.op("Add", graph.outputs["wh"], 0.1)})

    folder = model_copy()
    monkeypatch.setitem(deployment.TARGET_REWRITES, "tensorrt", (shift_sizes,))
    with pytest.raises(MismatchError, match=r"boxes 0\.2 px"):
        export(networks.seeded(networks.TinyDetector()), folder, size_wh=SIZE_WH)
    assert Detector(folder).labels == LABELS and [path.name for path in folder.parent.iterdir()] == [folder.name]


@pytest.mark.parametrize("stranger", ["folder", "file", "manifest", "model with notes"])
def test_only_a_model_is_ever_replaced(tmp_path, tiny, stranger):
    out = tmp_path / "out"
    if stranger == "model with notes":
        shutil.copytree(tiny(), out)
    kept = out if stranger == "file" else out / ("manifest.json" if stranger == "manifest" else "notes.txt")
    kept.parent.mkdir(exist_ok=True)
    kept.write_text("mine")
    with pytest.raises(InputError, match=r"left alone|notes\.txt"):
        export(networks.TinyDetector(), out)
    assert kept.read_text() == "mine"


def edit_manifest(change):
    def damage(folder):
        manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
        change(manifest)
        (folder / "manifest.json").write_text(json.dumps(manifest))

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "detector.onnx").write_bytes(b"cut"), "detector.onnx is truncated"),
        (lambda folder: (folder / "reference.npz").unlink(), "reference.npz is missing"),
        (lambda folder: (folder / "manifest.json").unlink(), "no manifest.json"),
        (lambda folder: (folder / "manifest.json").write_text('{"format_version": 1, "ta'), "is damaged"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "is damaged"),
        (edit_manifest(lambda m: m.update(format_version=2)), "newer anchorless"),
        (edit_manifest(lambda m: m.pop("task")), "'task' is missing"),
        (edit_manifest(lambda m: m["detector"].update(top_k="many")), "detector.top_k"),
        (edit_manifest(lambda m: m["detector"]["labels"].pop()), "6 labels"),
        (edit_manifest(lambda m: m["preprocessing"].update(size_wh=[128, 128])), "do not agree"),
        (edit_manifest(lambda m: m["detector"].update(stride=8)), "do not agree"),
        (edit_manifest(lambda m: m["files"].update({"../secret": "0"})), "outside the folder"),
        (edit_manifest(lambda m: m["files"].update({"/etc/passwd": "0"})), "outside the folder"),
        (edit_manifest(lambda m: m["graphs"]["detector"].update(file="../other.onnx")), "not among"),
    ],
)
def test_a_damaged_folder_names_the_cause(model_copy, damage, message):
    damage(folder := model_copy())
    with pytest.raises(ModelError, match=message):
        ModelFolder.open(folder)


@pytest.mark.parametrize("name", ["detector", "tracker"])
def test_folders_of_format_1_still_open(name):
    """These were written by the first release. Never regenerate them."""
    folder = ROOT / "tests/stored/format-1" / name
    with load_model(folder) as model:
        assert verify(folder, model).passed
        assert name == "tracker" or Detector(model).labels == LABELS
