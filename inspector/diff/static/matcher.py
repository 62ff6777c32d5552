"""The partners among the nodes of two graphs.

Nodes that compute exactly the same are paired first, as far as that goes. Then the earliest node
that is left takes the most similar one near it, and with it that node's numbers. So one change is
one finding, and what lies below it is exactly the same again.
"""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.analysis.operands import converted_input, plain_inputs, plain_op
from inspector.base.progress import Progress
from inspector.diff.differences.originals import start_alike
from inspector.diff.differences.weights import LEARNT, weight_behind
from inspector.diff.static.value_numbers import Numbering, working_nodes
from inspector.graph.graph import Graph
from inspector.graph.node import Node, node_reads
from inspector.graph.weights import constant_of, weight_problem

# How far below its inputs a node's partner is looked for, in nodes.
_POOL = 48
# Likeness adds up from the operator (3), the inputs (3), the readers (2), the name (2) and weights.
_FOR_WEIGHTS = 2.5
_ENOUGH = 5


class _Traits(NamedTuple):
    op: str
    name: str
    converts: bool
    # The numbers of the inputs that are not weights.
    data: frozenset[int]
    future: Hashable


@dataclass
class Matching:
    """The nodes of two graphs, as equal or changed partners and as those with none."""

    equal: list[tuple[Node, Node]] = field(default_factory=list)
    changed: list[tuple[Node, Node]] = field(default_factory=list)
    removed: list[Node] = field(default_factory=list)
    added: list[Node] = field(default_factory=list)


class Matcher:
    """The search for those partners. The graphs' inputs must have their numbers."""

    def __init__(self, reference: Numbering, candidate: Numbering, graph: Graph) -> None:
        self._reference, self._candidate = reference, candidate
        self._nodes = working_nodes(graph)
        self._waiting: defaultdict[int, dict[int, Node]] = defaultdict(dict)
        self._readers: defaultdict[int, dict[int, Node]] = defaultdict(dict)
        self._computations: dict[int, int] = {}
        self._traits: dict[int, _Traits] = {}
        self._conversions = {node.op for node in self._nodes if converted_input(node) is not None}
        self._named = {node.name: node for node in self._nodes if node.name}
        for node in self._nodes:
            computation = self._computations[id(node)] = reference.computation(node)
            reference.number_outputs(node, computation)
            self._waiting[computation][id(node)] = node
            for tensor in node_reads(node):
                self._readers[reference.of(tensor)][id(node)] = node

    def match(self, graph: Graph, progress: Progress) -> Matching:
        result = Matching()
        nodes = working_nodes(graph)
        missing, dependants = _dependencies(nodes)
        ready = deque(index for index, count in enumerate(missing) if not count)
        parked: list[int] = []
        while ready or parked:
            progress.check()
            if ready:
                index = ready.popleft()
                if not self._match_exactly(nodes[index], result):
                    heapq.heappush(parked, index)
                    continue
            else:
                index = heapq.heappop(parked)
                self._match_nearly(nodes[index], result)
            for dependant in dependants[index]:
                missing[dependant] -= 1
                if not missing[dependant]:
                    ready.append(dependant)
        result.removed = [node for node in self._nodes if id(node) in self._computations]
        return result

    def _match_exactly(self, node: Node, result: Matching) -> bool:
        computation = self._candidate.computation(node)
        twins = self._waiting.get(computation)
        if not twins:
            return False
        named = self._named.get(node.name)
        twin = twins.get(id(named)) or twins[next(reversed(twins))]
        self._take(twin)
        result.equal.append((twin, node))
        self._candidate.number_outputs(node, computation)
        return True

    def _match_nearly(self, node: Node, result: Matching) -> None:
        score, partner = self._most_alike(node)
        if partner is not None and score >= _ENOUGH:
            self._candidate.number_outputs(node, self._computations[id(partner)])
            self._take(partner)
            result.changed.append((partner, node))
            return
        result.added.append(node)
        computation = self._candidate.computation(node)
        through = converted_input(node) or next(
            (tensor for tensor in node_reads(node) if constant_of(tensor) is None), None
        )
        if through is None or computation in self._waiting:
            self._candidate.number_outputs(node, computation)
        else:
            # Its readers are then the same as if it were not there.
            for tensor in node.outputs:
                self._candidate.assign(tensor, self._candidate.of(through))

    def _take(self, node: Node) -> None:
        del self._waiting[self._computations.pop(id(node))][id(node)]
        for tensor in node_reads(node):
            self._readers[self._reference.of(tensor)].pop(id(node), None)

    def _pool(self, node: Node) -> Iterator[Node]:
        named = self._named.get(node.name)
        if named is not None and id(named) in self._computations:
            yield named
        numbers = deque(self._candidate.of(tensor) for tensor in node_reads(node))
        seen: set[int] = set()
        while numbers and len(seen) < _POOL:
            for other in itertools.islice(self._readers[numbers.popleft()].values(), _POOL // 3):
                if id(other) not in seen:
                    seen.add(id(other))
                    numbers.extend(map(self._reference.of, other.outputs))
                    yield other

    def _most_alike(self, node: Node) -> tuple[float, Node | None]:
        candidate = _traits_of(node, self._candidate)
        if candidate.converts and node.op not in self._conversions:
            return 0, None
        scored = []
        for other in self._pool(node):
            if id(other) not in self._traits:
                self._traits[id(other)] = _traits_of(other, self._reference)
            scored.append((_likeness(self._traits[id(other)], candidate), other))
        best: tuple[float, Node | None] = 0, None
        # Weights are slow to read, so only those are looked at that could decide.
        for score, other in sorted(scored, key=lambda item: -item[0]):
            if score + _FOR_WEIGHTS <= max(best[0], _ENOUGH - 1):
                break
            if self._traits[id(other)].op == candidate.op and _weights_alike(other, node):
                score += _FOR_WEIGHTS
            best = max(best, (score, other), key=lambda item: item[0])
        return best


def _traits_of(node: Node, numbers: Numbering) -> _Traits:
    return _Traits(
        "MatMul" if plain_op(node.op) == "Gemm" else plain_op(node.op),
        node.name,
        converted_input(node) is not None,
        frozenset(numbers.of(t) for t in plain_inputs(node) if weight_behind(t) is None),
        _future(node),
    )


def _likeness(reference: _Traits, candidate: _Traits) -> float:
    if reference.converts != candidate.converts:
        return 0
    return (
        3 * (reference.op == candidate.op)
        + (3 if reference.data == candidate.data else 1.5 * bool(reference.data & candidate.data))
        + 2 * (reference.future == candidate.future)
        + 2 * (reference.name == candidate.name != "")
    )


def _dependencies(nodes: list[Node]) -> tuple[list[int], list[list[int]]]:
    """How many nodes each waits for, and which wait for it. Cycles are cut."""
    position = {id(node): index for index, node in enumerate(nodes)}
    dependants: list[list[int]] = [[] for _ in nodes]
    missing = []
    for index, node in enumerate(nodes):
        sources = {position.get(id(tensor.producer), index) for tensor in node_reads(node)}
        earlier = [source for source in sources if source < index]
        missing.append(len(earlier))
        for source in earlier:
            dependants[source].append(index)
    return missing, dependants


def _future(node: Node, depth: int = 2) -> Hashable:
    """The operators that come next."""
    readers = [reader for tensor in node.outputs for reader in tensor.outputs[:4]]
    return frozenset((r.op, _future(r, depth - 1) if depth > 1 else None) for r in readers)


def _weights_alike(reference: Node, candidate: Node) -> bool:
    for tensors in zip(plain_inputs(reference), plain_inputs(candidate), strict=False):
        expected, got = map(weight_behind, tensors)
        if expected is not None and got is not None and expected.size >= LEARNT:
            is_readable = not (weight_problem(expected.constant) or weight_problem(got.constant))
            return is_readable and start_alike(expected, got)
    return False
