"""Which rewrites a graph gets, and in what order: from a plain network to the graphs that a model folder holds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...runtime.choices import Decode, Platform
from ...runtime.errors import InputError
from ...runtime.model.manifest import Manifest
from ..framing import computed_cells, filler, for_frame, on_padding, read_pixels
from ..graph import Graph, Graphs
from .decode import decode_in_graph
from .deform import deform_as_sampling, offsets_as_planes, sampling_as_deform, sampling_as_gathers
from .flip import average_with_mirror
from .frame.skip import fill_outside, skip_padding
from .norms import fold_batch_norms
from .pixels import take_pixels
from .trackers.correlation import correlation_as_products, undo_correlation
from .trackers.split import split_tracker
from .trackers.targets import widen_batch
from .upsampling import deconv_as_conv
from .winograd import keep_channels_last, undo_winograd, winograd_in_search_graph, winograd_within_budget

Rewrites = tuple[Callable[[Graph], None], ...]
USUAL = "usual"

# The forms in which each target can compute a detector's layers. `export` writes the usual one, and `tune` tries all.
# `tensorrt` leaves standard operators only, so it also runs everywhere else.
DETECTOR_FORMS: dict[Platform, dict[str, Rewrites]] = {
    "tensorrt": {USUAL: (deform_as_sampling,), "gathers": (deform_as_sampling, sampling_as_gathers)},
    "cpu": {
        USUAL: (deconv_as_conv, offsets_as_planes, winograd_within_budget, keep_channels_last),
        "direct": (deconv_as_conv, offsets_as_planes),
    },
}
TRACKER_FORMS: dict[Platform, dict[str, Rewrites]] = {
    "tensorrt": {USUAL: (deform_as_sampling, correlation_as_products)},
    "cpu": {USUAL: (deconv_as_conv, winograd_in_search_graph), "direct": (deconv_as_conv,)},
}
# These take a finished graph's layers back to their plain forms.
_UNDOINGS: Rewrites = (undo_winograd, undo_correlation, sampling_as_deform)


def deployment_graphs(plain: Graph, manifest: Manifest) -> Graphs:
    """`plain` takes normalised NCHW floats (a tracker's are `template` and `search`), and gives dense heads by name."""
    fold_batch_norms(plain.tidy())
    if manifest.detector is None:
        return _tracker_graphs(plain, manifest)
    if manifest.detector.flip_test:
        average_with_mirror(plain.tidy(), manifest.detector.task.heads)
    take_pixels(plain, plain.body.inputs[0], manifest.preprocessing)
    _narrow_to_results(plain.tidy(), manifest)
    return {"detector": _apply(plain, DETECTOR_FORMS[manifest.target][USUAL])}


def forms(manifest: Manifest, target: Platform) -> tuple[str, ...]:
    """The forms that `rewritten` takes for this model and target. For some networks, two give the same graph."""
    return tuple(_forms(manifest)[target])


def can_narrow(manifest: Manifest) -> bool:
    """Whether `rewritten` can give this model another decode or a frame size: its graph must still compute all."""
    return manifest.detector is not None and manifest.detector.decode == "host" and manifest.frame_wh is None


def rewritten(
    graphs: Graphs,
    manifest: Manifest,
    *,
    frame_size_wh: tuple[int, int] | None = None,
    decode: Decode | None = None,
    target: Platform | None = None,
    form: str = USUAL,
) -> tuple[Graphs, Manifest]:
    """An FP32 folder's graphs as they would be with other choices, which need no PyTorch. None keeps the folder's."""
    if manifest.precision != "fp32":
        raise InputError(f"This model is in {manifest.precision}. Only an FP32 model can be rewritten.")
    new = replace(manifest, target=target or manifest.target)
    if decode and manifest.detector:
        new = replace(new, detector=replace(manifest.detector, decode=decode))
    if frame_size_wh and frame_size_wh != manifest.frame_wh:
        if manifest.detector and not can_narrow(manifest):
            raise InputError("Only a model with the host decode and no --frame-size can be given a frame size.")
        new = for_frame(new, frame_size_wh)
    narrows = new.detector != manifest.detector
    if narrows and not can_narrow(manifest):
        raise InputError("Only a model with the host decode and no --frame-size can be given another decode.")
    results = {role: _apply(graph.copy(), _UNDOINGS) for role, graph in graphs.items()}
    if narrows:
        _narrow_to_results(results["detector"], new)
    return {role: _apply(graph, _forms(new)[new.target][form]) for role, graph in results.items()}, new


def _forms(manifest: Manifest) -> dict[Platform, dict[str, Rewrites]]:
    return DETECTOR_FORMS if manifest.detector else TRACKER_FORMS


def _apply(graph: Graph, rewrites: Rewrites) -> Graph:
    for step in rewrites:
        step(graph.tidy())
    return graph.tidy()


def _narrow_to_results(graph: Graph, manifest: Manifest) -> None:
    """Leave out what no result needs: the heads away from the peaks, and the padding around the frame."""
    spec, cells, pixels = manifest.detector, computed_cells(manifest), read_pixels(manifest)
    assert spec
    if spec.decode == "graph":
        decode_in_graph(graph, spec.heatmaps.values(), spec.top_k)
    elif cells:
        fill_outside(graph, cells, {name: filler(manifest, name) for name in graph.outputs})
    if pixels:
        width, height = manifest.preprocessing.size_wh
        padding = on_padding(manifest, np.zeros((height, width, 3), np.uint8))
        skip_padding(graph, pixels, padding, for_tensorrt=manifest.target == "tensorrt")


def _tracker_graphs(plain: Graph, manifest: Manifest) -> Graphs:
    if manifest.batch > 1:
        widen_batch(plain, manifest.batch)
    graphs = dict(zip(manifest.roles, split_tracker(plain.tidy()), strict=True))
    for graph in graphs.values():
        take_pixels(graph, graph.body.inputs[0], manifest.preprocessing)
        _apply(graph, TRACKER_FORMS[manifest.target][USUAL])
    return graphs
