"""Feeds for a model's graphs, and the ranges that their tensors reach on them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from onnx_ir import DataType, Value

from ...runtime.backends.onnxruntime import open_session
from ...runtime.check.replay import TEMPLATE
from ...runtime.model.loaded import Model
from ...runtime.runner import IMAGE
from ..graph import Graph
from ..probes import Probe

Feed = dict[str, np.ndarray]


class Range(NamedTuple):
    lowest: float
    highest: float

    @property
    def magnitude(self) -> float:
        return float(np.abs(self).max())


def graph_feeds(model: Model, role: str, probes: Iterable[Probe]) -> list[Feed]:
    """One graph's inputs for each probe. The search graph's include the template graph's outputs."""
    inputs = model.runners[role].spec.inputs
    feeds = []
    for probe in probes:
        feed = {IMAGE: probe[TEMPLATE if role == "template" else IMAGE]}
        if role == "search":
            feed |= model.runners["template"].infer(probe[TEMPLATE])
        feeds.append({name: np.broadcast_to(value, inputs[name].shape) for name, value in feed.items()})
    return feeds


def observe_channel_means(graph: Graph, feeds: Iterable[Feed], axes: Mapping[str, int]) -> dict[str, np.ndarray]:
    """The mean of each channel of some tensors. `axes` has the axis of the channels for each tensor's name."""
    watched, names = graph.copy(), sorted(axes)
    values = {str(value.name): value for value in watched.values()}
    means = []
    for name in names:
        other_axes = np.delete(np.arange(len(values[name].shape or ())), axes[name])
        means.append(watched.op("ReduceMean", values[name], other_axes, keepdims=0))
    watched.set_outputs({f"mean of {name}": mean for name, mean in zip(names, means, strict=True)})
    session = open_session(watched.tidy().to_bytes(), literal=True)
    by_tensor = zip(*(session.run(None, feed) for feed in feeds), strict=True)
    return {name: np.mean(observed, axis=0) for name, observed in zip(names, by_tensor, strict=True)}


def observe_ranges(graph: Graph, feeds: Iterable[Feed], names: Iterable[str] | None = None) -> dict[str, Range]:
    """The ranges of the float tensors with these names. The default is all that are fed or computed."""
    watched = graph.copy()
    values = [*watched.body.inputs, *(value for node in watched.body for value in node.outputs)]
    floats = {str(value.name): value for value in values if value.dtype == DataType.FLOAT}
    if names is not None:
        floats = {name: floats[name] for name in names if name in floats}

    def extremes(reduction: str) -> Value:
        scalars = [watched.op(reduction, value, keepdims=0) for value in floats.values()]
        return watched.op("Concat", *(watched.op("Unsqueeze", scalar, [0]) for scalar in scalars), axis=0)

    watched.set_outputs({"lowest": extremes("ReduceMin"), "highest": extremes("ReduceMax")})
    session = open_session(watched.tidy().to_bytes(), literal=True)
    observed = np.array([session.run(None, feed) for feed in feeds])
    lowest, highest = observed[:, 0].min(axis=0), observed[:, 1].max(axis=0)
    return {name: Range(float(low), float(high)) for name, low, high in zip(floats, lowest, highest, strict=True)}
