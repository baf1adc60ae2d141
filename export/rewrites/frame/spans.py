"""Which rows of each map to compute.

A row is *live* if it depends on the frame, and *needed* if it reaches an output. Only rows that are both must be
computed, since the other needed rows are constants. But joining constants to a map copies it, which can cost more than
computing a few more rows. So neighbouring layers may share one span, whose outer rows are wrong and are never used.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from onnx_ir import Node, Value

from ...graph import constant, has_shape, made_by, only_use, operands, shape
from .layers import ELEMENTWISE, NO_ROWS, Layer, Layers, Span

# Rough costs, in the time of one multiplication. They suit both a GPU in FP16 and a CPU in INT8.
_COST_OF_A_NUMBER = 150  # to read or to write it
_COST_OF_A_STEP = 10_000_000  # to start one more
_RUN_LENGTHS = (1, 2, 3, 5, 8, 13)
_FUSES_WHAT_FOLLOWS = ("Conv", "ConvTranspose", "DeformConv", "BatchNormalization", "Add")


Choices = frozenset[Value | Node]


@dataclass(frozen=True, kw_only=True)
class Spans:
    held: dict[Value, Span]  # the rows that each value is computed for
    usable: dict[Value, Span]  # the rows that its readers take from it; constants stand in for the others
    read: dict[Node, Span]  # the rows that each layer is given
    unchanged: set[Node]  # the layers that keep their usual padding
    requests: set[tuple[Value, Span]]  # each set of rows that is read of a value
    joined: dict[Value, Span]  # the rows of each value that is joined with constants, once for all its readers
    folded: set[Value]  # those of them whose join becomes part of their convolution


def live_rows(layers: Layers, image: Value, frame: Span) -> dict[Value, Span]:
    live = {image: frame}
    for node in layers.nodes:
        layer = layers.by_node.get(node)
        computed = {index: value for index, value in enumerate(node.inputs) if value in live}
        rows = NO_ROWS
        if layer and set(layer.by_rows).issuperset(computed):
            for value in computed.values():
                rows |= layer.changes(live[value])
        elif node.op_type == "Cast" and image in node.inputs:
            rows = frame
        live |= {value: rows if rows.rows else layers.all_rows(value) for value in node.outputs}
    return live


def cheapest_spans(layers: Layers, live: dict[Value, Span], for_tensorrt: bool) -> Spans:
    """Starts with every layer computing the least that it can, and changes choices for as long as that saves work.

    One join is often worth keeping only because of the next, so runs of neighbouring choices change together too.
    """
    planner = _Planner(layers, live, for_tensorrt)
    chosen = frozenset(planner.choices)
    least_spans = planner.spans(chosen)
    choices = [choice for choice in planner.choices if planner.matters(choice, least_spans)]
    runs = [frozenset(choices[start : start + length]) for length in _RUN_LENGTHS for start in range(len(choices))]
    chosen = frozenset(choices)
    least, improved = planner.cost(chosen), True
    while improved:
        improved = False
        for run in runs:
            trial = chosen ^ run if len(run) == 1 else chosen - run
            if trial != chosen and (cost := planner.cost(trial)) < least:
                chosen, least, improved = trial, cost, True
    return planner.spans(chosen)


class _Planner:
    """Turns choices into spans. There are two kinds of choice.

    A *value* that is chosen is computed only where it is live, and its readers need not share its span.
    A *node* that is chosen reads more rows than it gives, where it would otherwise keep its usual padding.
    """

    def __init__(self, layers: Layers, live: dict[Value, Span], for_tensorrt: bool) -> None:
        self._layers, self._live, self._for_tensorrt = layers, live, for_tensorrt
        self._all_rows = {value: layers.all_rows(value) for value in live}
        self._work = {node: _work_per_row(layer) for node, layer in layers.by_node.items()}
        self._by_rows: dict[Node, list[Value]] = {node: [] for node in layers.by_node}
        self._whole = {value for value in live if value.is_graph_output()}
        for value in live:
            for user, index in value.uses():
                if user in layers.by_node and index in layers.by_node[user].by_rows:
                    self._by_rows[user].append(value)
                else:
                    self._whole.add(value)
        self._row_size = {v: math.prod(shape(v)) // rows.rows for v, rows in self._all_rows.items() if has_shape(v)}
        self._concats = {node.outputs[0]: node for node in layers.by_node if node.op_type == "Concat"}
        convolutions = {value: convolution_before(value) for value in live if for_tensorrt}
        self._foldable = {value: conv for value, conv in convolutions.items() if conv and conv in layers.by_node}
        self.choices: list[Value | Node] = []
        for node, layer in layers.by_node.items():
            self.choices += [node] if layer.works_on_any_rows and layer.kernel.extent > 1 else []
            self.choices += [value for value in node.outputs if not _would_fuse(node, value)]

    def matters(self, choice: Value | Node, least: Spans) -> bool:
        """Where even the least that can be computed is the whole map, nothing is left to choose."""
        values = [choice] if isinstance(choice, Value) else [*choice.outputs, *self._by_rows[choice]]
        return any(least.held[value] != self._all_rows[value] for value in values)

    def spans(self, chosen: Choices) -> Spans:
        needed: dict[Value, Span] = defaultdict(
            lambda: NO_ROWS, {value: self._all_rows[value] for value in self._whole}
        )
        exact: dict[Value, Span] = {}
        groups, unchanged = _Groups(), set()
        for node, layer in reversed(self._layers.by_node.items()):
            gives = NO_ROWS
            for value in node.outputs:
                trimmed = needed[value] & self._live[value]
                exact[value] = trimmed if value in chosen and trimmed.rows else needed[value]
                gives |= exact[value]
                groups.join(node, value)
            groups.widen(node, gives)
            reads, stride = layer.reads(gives), layer.kernel.stride
            for value in self._by_rows[node]:
                needed[value] |= reads
            if layer.works_on_any_rows and node not in chosen:
                unchanged.add(node)
                groups.widen(node, Span(reads.start // stride, math.ceil(reads.end / stride)))
                for value in self._by_rows[node]:
                    if stride == 1 and value not in chosen:
                        groups.join(node, value)

        held = self._all_rows | {value: groups.span(value) for value in exact}
        usable = held | {value: rows for value, rows in exact.items() if rows != needed[value]}
        read = {}
        for node, layer in self._layers.by_node.items():
            gives, stride = held[node.outputs[0]], layer.kernel.stride
            read[node] = Span(gives.start * stride, gives.end * stride) if node in unchanged else layer.reads(gives)
        requests = {(value, read[node]) for node, values in self._by_rows.items() for value in values}
        requests |= {(value, self._all_rows[value]) for value in self._whole if value in exact}
        joined: dict[Value, Span] = {}
        for value, wanted in requests:
            if wanted & usable[value] != wanted:
                joined[value] = joined.get(value, NO_ROWS) | wanted
        folded = joined.keys() & self._foldable
        joined |= {value: joined[value] | held[value] for value in folded}
        return Spans(
            held=held, usable=usable, read=read, unchanged=unchanged, requests=requests, joined=joined, folded=folded
        )

    def cost(self, chosen: Choices) -> int:
        spans = self.spans(chosen)
        work = sum(per_row * spans.held[node.outputs[0]].rows for node, per_row in self._work.items())
        for value in spans.folded:  # its convolution gives more rows, and reads a constant of their size
            rows = spans.joined[value].rows
            work += (rows - spans.held[value].rows) * self._work[self._foldable[value]]
            work += rows * self._row_size[value] * _COST_OF_A_NUMBER
        copies = self._copies(spans)
        copied = sum(span.rows * self._row_size[value] for value, span in copies)
        return work + 2 * copied * _COST_OF_A_NUMBER + len(copies) * _COST_OF_A_STEP

    def _copies(self, spans: Spans) -> set[tuple[Value, Span]]:
        """A layer reads some rows of another's output where they lie, but a cut from a joined map is a second copy."""
        joins = {(value, rows) for value, rows in spans.joined.items() if value not in spans.folded}
        cuts = set()
        for value, rows in spans.requests - joins:
            is_from_a_join = rows & spans.usable[value] != rows and value not in spans.folded
            if is_from_a_join or (value in self._concats and rows != spans.held[value]):
                cuts.add((value, rows))
        return joins | cuts | (self._copied_concats(spans) if self._for_tensorrt else set())

    def _copied_concats(self, spans: Spans) -> set[tuple[Value, Span]]:
        """TensorRT writes the parts of a Concat where it wants them, unless one is folded, or is cut for any reader."""
        awkward = {value for value, rows in spans.requests if rows != spans.joined.get(value, spans.held[value])}
        awkward |= spans.folded
        copied = (value for value, node in self._concats.items() if awkward.intersection(self._by_rows[node]))
        return {(value, spans.held[value]) for value in copied}


class _Groups:
    """Sets of nodes and values that share one span."""

    def __init__(self) -> None:
        self._parents: dict[Value | Node, Value | Node] = {}
        self._spans: dict[Value | Node, Span] = {}

    def _root(self, member: Value | Node) -> Value | Node:
        root = member
        while root in self._parents:
            root = self._parents[root]
        if root is not member:
            self._parents[member] = root  # a shortcut for the next time
        return root

    def span(self, member: Value | Node) -> Span:
        return self._spans.get(self._root(member), NO_ROWS)

    def widen(self, member: Value | Node, span: Span) -> None:
        self._spans[self._root(member)] = self.span(member) | span

    def join(self, member: Value | Node, other: Value | Node) -> None:
        kept, merged = self._root(member), self._root(other)
        if kept is not merged:
            self.widen(kept, self.span(merged))
            self._parents[merged] = kept


def convolution_before(value: Value) -> Node | None:
    """The convolution, if `value` is its result after a ReLU, and nothing else reads that result."""
    relu = made_by(value, "Relu")
    conv = relu and made_by(operands(relu)[0], "Conv")
    return conv if conv and only_use(conv.outputs[0], "Relu") else None


def _would_fuse(producer: Node, value: Value) -> bool:
    """A join between a layer and its activation would keep a runtime from fusing them."""
    return producer.op_type in _FUSES_WHAT_FOLLOWS and any(user.op_type in ELEMENTWISE for user in value.consumers())


def _work_per_row(layer: Layer) -> int:
    node = layer.node
    work = sum(math.prod(shape(value)) for value in (operands(node)[0], node.outputs[0])) * _COST_OF_A_NUMBER
    if node.op_type in ELEMENTWISE:
        work //= 8  # most are fused with a neighbour
    if node.op_type in ("Conv", "ConvTranspose", "DeformConv") and (weight := constant(node.inputs[1])) is not None:
        positions = operands(node)[0] if node.op_type == "ConvTranspose" else node.outputs[0]
        batch, _, height, width = shape(positions)
        work += weight.size * batch * height * width
    return work // layer.rows_out
