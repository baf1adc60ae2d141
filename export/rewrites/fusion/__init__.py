"""Forms of a graph's steps that TensorRT fuses into fewer kernels, so that fewer maps go through memory.

They are for FP16. Each gives the same numbers, and was chosen by reading TensorRT-RTX's build log.
"""

from collections.abc import Container

from ...graph import Graph
from ..deform import sampling_as_gathers
from .layouts import keep_convolutions
from .pooling import pooling_as_shifts
from .ties import break_ties, heatmap_layers
from .upsampling import upsampling_as_gathers

__all__ = ["break_ties", "for_fewer_kernels", "heatmap_layers"]


def for_fewer_kernels(graph: Graph, skip: Container[str | None]) -> None:
    """The layers that `skip` names keep their form."""
    sampling_as_gathers(graph, skip, for_fusion=True)
    upsampling_as_gathers(graph.tidy(), skip)
    keep_convolutions(graph.tidy())
    pooling_as_shifts(graph)
    graph.tidy()
