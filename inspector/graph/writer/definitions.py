"""Which tensors a graph defines, now that it may have been edited."""

from inspector.base.errors import EditError
from inspector.graph.graph import Graph
from inspector.graph.links import unique
from inspector.graph.tensor import Constant, Tensor


def constants_of(graph: Graph, outer: frozenset[int]) -> list[Constant]:
    """The weights to store in a graph. `outer` holds the ids of those stored around it."""
    used = [*graph.inputs, *(t for node in graph.nodes for t in node.inputs), *graph.outputs]
    scopes = _enclosing(graph)
    read = [
        tensor
        for tensor in used
        if isinstance(tensor, Constant)
        and id(tensor._graph) not in scopes
        and id(tensor) not in outer
    ]
    # A new constant replaces the weight of its name, once nothing reads that.
    taken = {constant.name for constant in read if constant._graph is not graph}
    kept = [
        weight
        for weight in graph.initializers
        if isinstance(weight, Constant) and (weight.name not in taken or _is_read(weight))
    ]
    return unique([*kept, *read])


def require_distinct_names(graph: Graph, constants: list[Constant]) -> None:
    """A file links by name, so two tensors that an edit named alike would become one."""
    made = (t for node in graph.nodes for t in node.outputs if not isinstance(t, Constant))
    first: dict[str, Tensor] = {}
    for tensor in (*graph.inputs, *constants, *made):
        other = first.setdefault(tensor.name, tensor)
        if other is not tensor and tensor.name and not _both_as_loaded(graph, tensor, other):
            raise EditError(
                f"Two tensors of the graph {graph.name!r} are named {tensor.name!r}. Rename one."
            )


def _is_read(tensor: Tensor) -> bool:
    return any(reader.graph for reader in tensor.outputs)


def _both_as_loaded(graph: Graph, *tensors: Tensor) -> bool:
    """Of a name that the file repeats, only weights become two objects."""
    return all(t._graph is graph and t._stored and t._stored.name == t.name for t in tensors)


def _enclosing(graph: Graph) -> set[int]:
    scopes = set()
    while graph.parent is not None and graph.parent.graph is not None:
        graph = graph.parent.graph
        scopes.add(id(graph))
    return scopes
