"""Problems in how nodes and tensors are wired and named."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from inspector.analysis.checks.results import Problem, error, warning
from inspector.base.terms import command
from inspector.base.text import did_you_mean, listed, plural, short_bytes
from inspector.base.walks import post_order, reachable
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.weights import byte_count

REPEATED = "repeated-name"

# Each costs a pass over all names.
_MAX_SUGGESTIONS = 5


def _tidy() -> str:
    return f"{command('edit --remove-dead-nodes')} removes it."


def structure_problems(model: Model) -> Iterator[Problem]:
    if not model.graph.outputs:
        advice = f"Add one with {command('edit --add-output')}."
        yield error("no-outputs", None, f"The graph has no outputs. {advice}")
    yield from _dangling(model)
    for graph in model.graphs():
        yield from _order(graph)
        yield from _repeated_nodes(graph)
        yield from _repeated_tensors(graph)
        if graph.outputs:
            yield from _dead_nodes(graph)
        yield from _unused(graph, is_main=graph is model.graph)


def _is_undefined(tensor: Tensor) -> bool:
    return bool(tensor.name) and tensor.graph is None and not isinstance(tensor, Constant)


def _dangling(model: Model) -> Iterator[Problem]:
    suggestions = 0
    for graph in model.graphs():
        for node in graph.nodes:
            for name in dict.fromkeys(t.name for t in node.inputs if _is_undefined(t)):
                advice = "Connect it, or declare it as an input."
                if (suggestions := suggestions + 1) <= _MAX_SUGGESTIONS:
                    known = [t.name for t in graph.tensors() if not _is_undefined(t)]
                    advice = f"{advice} {did_you_mean(name, known)}".rstrip()
                message = f"{node.op} reads {name!r}, which nothing defines. {advice}"
                yield error("dangling-input", node, message)
        for tensor in filter(_is_undefined, graph.outputs):
            message = f"No node makes the output {tensor.name!r}. Connect it, or drop it."
            yield error("dangling-output", tensor, message)


def _order(graph: Graph) -> Iterator[Problem]:
    nodes = graph.nodes
    positions = {id(node): index for index, node in enumerate(nodes)}
    makers = {id(node): _makers(graph, node_reads(node)) for node in nodes}
    early = [n for at, n in enumerate(nodes) if any(positions[id(m)] >= at for m in makers[id(n)])]
    if not early:
        return
    cycles = [
        sorted(part, key=lambda node: positions[id(node)])
        for part in _strong_components(nodes, makers)
        if part[1:] or any(maker is part[0] for maker in makers[id(part[0])])
    ]
    for cycle in cycles:
        names = listed([node.label for node in cycle], most=5)
        message = f"A cycle of {plural(len(cycle), 'node')} feeds itself: {names}. Cut one link."
        yield error("cycle", cycle[0], message)
    in_cycles = {id(node) for cycle in cycles for node in cycle}
    if early := [node for node in early if id(node) not in in_cycles]:
        yield warning(
            "unsorted",
            early[0],
            f"It is listed before a node that it reads from ({plural(len(early), 'such node')}). "
            f"onnxruntime accepts that, but other tools do not. Use {command('edit --sort')}.",
        )


def _strong_components(nodes: list[Node], makers: dict[int, list[Node]]) -> Iterator[list[Node]]:
    """Kosaraju's algorithm."""
    readers = defaultdict(list)
    for node in nodes:
        for maker in makers[id(node)]:
            readers[id(maker)].append(node)
    left = set(makers)
    for root in reversed(post_order(nodes, lambda node: makers[id(node)])):
        if id(root) in left:
            part = list(reachable([root], lambda n: [r for r in readers[id(n)] if id(r) in left]))
            left.difference_update(map(id, part))
            yield part


def _repeated_nodes(graph: Graph) -> Iterator[Problem]:
    by_name = defaultdict(list)
    for node in graph.nodes:
        by_name[node.name].append(node)
    for name, nodes in by_name.items():
        if name and len(nodes) > 1:
            yield error(
                REPEATED,
                nodes[1],
                f"{len(nodes):,} nodes are named {name!r} ({listed([n.id for n in nodes])}), "
                f"which the specification forbids. Use {command('edit --rename-node')}.",
            )


def _repeated_tensors(graph: Graph) -> Iterator[Problem]:
    made = [tensor for node in graph.nodes for tensor in node.outputs]
    defined = [*graph.inputs, *graph.initializers, *made]
    tensors = {tensor.name: tensor for tensor in defined}
    for name, count in Counter(tensor.name for tensor in defined).items():
        if name and count > 1:
            message = f"The tensor {name!r} is defined {count} times. Give each its own name."
            yield error(REPEATED, tensors[name], message)


def _makers(graph: Graph, tensors: Iterable[Tensor]) -> list[Node]:
    """Where a name is defined twice, both of its makers count."""
    return [node for tensor in tensors for node in tensor.inputs if node.graph is graph]


def _dead_nodes(graph: Graph) -> Iterator[Problem]:
    last = _makers(graph, graph.outputs)
    live = set(map(id, reachable(last, lambda node: _makers(graph, node_reads(node)))))
    for node in graph.nodes:
        if id(node) not in live:
            yield warning("dead-node", node, f"No output depends on this {node.op}. {_tidy()}")


def _unused(graph: Graph, is_main: bool) -> Iterator[Problem]:
    returned = {id(tensor) for tensor in graph.outputs}
    for weight in graph.initializers:
        if not weight.outputs and id(weight) not in returned:
            size = short_bytes(byte_count(weight))
            yield warning(
                "unused-weight", weight, f"No node reads this weight of {size}. {_tidy()}"
            )
    for tensor in graph.inputs if is_main else ():
        if not tensor.outputs and id(tensor) not in returned:
            message = "No node reads this input, yet it must be fed. Connect it, or drop it."
            yield warning("unused-input", tensor, message)
