"""A tracker as two graphs: all that depends on the template alone runs once per target."""

from onnx_ir import Node, Value

from ...runtime.errors import ModelError
from ..graph import Graph, operands


def split_tracker(graph: Graph) -> tuple[Graph, Graph]:
    """From a graph with the inputs `template` and `search`. The first's outputs are the second's other inputs."""
    template_graph, search_graph = graph.copy(), graph.copy()

    template_graph.set_outputs(_handed_over(template_graph))
    template_graph.tidy().body.inputs.remove(template_graph.inputs["search"])

    for name, value in _handed_over(search_graph).items():
        feature = Value(name=name, type=value.type, shape=value.shape)
        search_graph.body.inputs.append(feature)
        search_graph.replace(value, feature)
    search_graph.tidy().body.inputs.remove(search_graph.inputs["template"])
    return template_graph, search_graph


def _handed_over(graph: Graph) -> dict[str, Value]:
    """The values that come from the template alone and feed something that depends on the search patch."""
    from_search, from_template = (_downstream(graph, graph.inputs[name]) for name in ("search", "template"))
    readers: list[Node] = [node for node in graph.body if node.outputs[0] in from_search]
    crossing = dict.fromkeys(
        v for node in readers for v in operands(node) if v in from_template and v not in from_search
    )
    if not crossing:
        raise ModelError("The tracker's outputs do not depend on its template.")
    return {f"template_{number}": value for number, value in enumerate(crossing)}


def _downstream(graph: Graph, start: Value) -> set[Value]:
    reached = {start}
    for node in graph.body:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached
