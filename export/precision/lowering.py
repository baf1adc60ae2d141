"""A model's FP32 graphs at a lower precision, with any choice of layers kept in float."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...runtime.choices import Precision
from ...runtime.model.loaded import Model
from ...runtime.model.manifest import Manifest
from ..graph import Graph, Graphs
from ..probes import Probe, make_probes
from ..rewrites.norms import group_norms_as_layer_norms
from ..rewrites.trackers.correlation import correlation_as_sums
from ..rewrites.winograd import undo_winograd
from .fp16 import Fp16Converter
from .int8 import FORMS, Int8Converter
from .layers import Layer, find_layers, layers_matching, node_names
from .ranges import graph_feeds

_OVERFLOW_FRAMES = 8  # the user's frames that join the probes in the search for FP16 overflow


class Lowering:
    """The slow part, observing the network on `frames`, happens once. Each `graphs()` after it is quick.

    `full` is the loaded FP32 model of `graphs`. `keep_float` holds patterns of layers that are never converted.
    """

    def __init__(
        self, full: Model, graphs: Graphs, precision: Precision, frames: list[Probe], keep_float: Sequence[str] = ()
    ) -> None:
        self.precision: Precision = precision
        self._manifest = full.manifest
        self._form = FORMS[full.manifest.target]
        graphs = {role: _prepared(graph, full.manifest) for role, graph in graphs.items()}
        self._all_layers = find_layers(graphs)
        self._always_kept = layers_matching(self._all_layers, keep_float)
        always_kept = node_names(self._always_kept)

        extremes = make_probes(full.manifest) + frames[:: len(frames) // _OVERFLOW_FRAMES + 1]
        self._overflow_feeds = {role: graph_feeds(full, role, extremes) for role in graphs}
        self._converters: dict[str, Fp16Converter | Int8Converter] = {}
        for role, graph in graphs.items():
            if precision == "int8":
                self._converters[role] = Int8Converter(graph, graph_feeds(full, role, frames), self._form, always_kept)
            else:
                self._converters[role] = Fp16Converter(graph, self._overflow_feeds[role])

        convertible = {name for converter in self._converters.values() for name in converter.convertible}
        self.layers = [layer for layer in self._all_layers if layer.nodes & (convertible - always_kept)]

    def graphs(self, keep: Collection[Layer] = ()) -> Graphs:
        """All of `layers` are converted, but for those in `keep`."""
        lowered = self._convert(keep)
        if self.precision == "int8" and self._manifest.target == "tensorrt":
            # TensorRT runs what is not quantised in the graph's float type, and FP32 would cost it the gain.
            return {role: Fp16Converter(lowered[role], self._overflow_feeds[role]).convert(()) for role in lowered}
        return lowered

    def graphs_with_only(self, layer: Layer) -> Graphs:
        """For measuring what one layer costs: all the others are in FP32."""
        return self._convert([other for other in self.layers if other != layer])

    def manifest(self, keep: Collection[Layer] = ()) -> Manifest:
        kept = tuple(layer.name for layer in self._all_layers if layer in keep or layer in self._always_kept)
        weight_bits = self._form.weight_bits if self.precision == "int8" else Manifest.weight_bits
        return replace(self._manifest, precision=self.precision, weight_bits=weight_bits, kept_float=kept, tuning=None)

    def _convert(self, keep: Collection[Layer]) -> Graphs:
        kept = node_names((*self._always_kept, *keep))
        return {role: converter.convert(kept) for role, converter in self._converters.items()}


def _prepared(graph: Graph, manifest: Manifest) -> Graph:
    """A copy that computes the same in FP32, in the forms that suit a lower precision."""
    prepared = graph.copy()
    undo_winograd(prepared)  # its large tiles magnify rounding
    if manifest.tracker and manifest.target == "tensorrt":  # TensorRT fuses these into fewer kernels
        correlation_as_sums(prepared.tidy())
        group_norms_as_layer_norms(prepared.tidy())
    return prepared.tidy()
