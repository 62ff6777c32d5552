"""Matched graphs become a list of what differs."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from inspector.analysis.operands import plain_inputs, plain_op
from inspector.base.progress import SILENT, Progress
from inspector.diff.differences.attributes import attribute_differences
from inspector.diff.differences.weight_equality import are_comparable
from inspector.diff.differences.weight_patterns import weight_difference
from inspector.diff.differences.weights import Weight, weight_behind
from inspector.diff.interface.interface import Interface, unpaired
from inspector.diff.pairs import TensorPair
from inspector.diff.statement import Statement
from inspector.diff.static.matcher import Matcher, Matching
from inspector.diff.static.value_numbers import Numbering, output_count
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.names import scope_name
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.weights import weight_problem

_Tensors = Sequence[tuple[Tensor, Tensor]]


class Deviation(NamedTuple):
    """A difference in structure or weights. Once it is worded, users see it as a `Change`."""

    kind: str
    reference: str | None
    candidate: str | None
    statement: Statement


def deviations(
    reference: Model, candidate: Model, interface: Interface, progress: Progress
) -> Iterator[Deviation]:
    """There are none when the models differ only in names and in the order of their nodes."""
    progress.report("Comparing structure and weights")
    differ = _Differ(reference, candidate, progress)
    graphs = reference.graph, candidate.graph
    yield from _ends("input", graphs[0].inputs, graphs[1].inputs, interface.inputs)
    yield from _ends("output", graphs[0].outputs, graphs[1].outputs, interface.outputs)
    yield from differ.models(interface)
    yield from differ.unread()
    for domain, wanted in reference.opsets.items():
        if (got := candidate.opsets.get(domain, wanted)) != wanted:
            name = domain or "ai.onnx"
            yield Deviation("opset", name, name, Statement("other_version", got=got, wanted=wanted))


def changed_places(
    reference: Model, candidate: Model, interface: Interface, progress: Progress
) -> tuple[set[str], set[str]]:
    """The ids of the nodes that differ, and the outputs or their scopes that do, on each side.

    It does not work out how weights differ, which makes it quicker than `deviations`.
    """
    differ = _Differ(reference, candidate, progress, reads_weights=False)
    list(differ.models(interface))
    return differ.places


class NodePair(NamedTuple):
    """Two partners, what differs between them, and what differs inside their bodies."""

    reference: Node
    candidate: Node
    own: Sequence[Deviation] = ()
    inside: Sequence[Deviation] = ()


def paired_nodes(
    reference: Model,
    candidate: Model,
    interface: Interface,
    progress: Progress = SILENT,
    branches: Sequence[tuple[Graph, Graph]] = (),
) -> list[NodePair]:
    """The nodes of the main graphs and of these branches that have partners, and their changes."""
    progress.report("Pairing nodes")
    differ = _Differ(reference, candidate, progress)
    inputs = _paired(reference.graph.inputs, candidate.graph.inputs, interface.inputs)
    pairs = differ.paired(reference.graph, candidate.graph, inputs)
    return pairs + [pair for both in branches for pair in differ.paired(*both, ())]


class _Differ:
    def __init__(
        self, reference: Model, candidate: Model, progress: Progress, reads_weights: bool = True
    ) -> None:
        self.places: tuple[set[str], set[str]] = set(), set()
        self._reads_weights = reads_weights
        table: dict[Hashable, int] = {}
        self._reference = Numbering(reference, candidate, table, progress)
        self._candidate = Numbering(candidate, reference, table, progress)
        self._progress = progress
        self._seen: set[tuple[int, int]] = set()

    def unread(self) -> Iterator[Deviation]:
        for problem in list(self._reference.unread | self._candidate.unread)[:2]:
            yield Deviation("unread", None, None, Statement("unread", problem=problem))

    def models(self, interface: Interface) -> Iterator[Deviation]:
        reference, candidate = self._reference.model.graph, self._candidate.model.graph
        inputs = _paired(reference.inputs, candidate.inputs, interface.inputs)
        outputs = _paired(reference.outputs, candidate.outputs, interface.outputs)
        return self.graphs(reference, candidate, inputs, outputs)

    def graphs(
        self, reference: Graph, candidate: Graph, inputs: _Tensors, outputs: _Tensors
    ) -> Iterator[Deviation]:
        matching, lone = self._matched(reference, candidate, inputs)
        for node, partner in matching.changed:
            if changes := list(self._nodes(node, partner, lone)):
                self._add_places([node.id], [partner.id])
            yield from changes
            yield from self.bodies(node, partner)
        self._add_places(
            (node.id for node in matching.removed), (node.id for node in matching.added)
        )
        for node in matching.removed:
            yield Deviation("removed", node.label, None, _lone(node, "reference"))
        for node in matching.added:
            yield Deviation("added", None, node.label, _lone(node, "candidate"))
        for expected, got in outputs:
            if self._is_rewired(expected, got, lone):
                self._add_places(
                    [scope_name(reference) or expected.name], [scope_name(candidate) or got.name]
                )
                yield Deviation("wiring", expected.name, got.name, Statement("other_output"))

    def paired(self, reference: Graph, candidate: Graph, inputs: _Tensors) -> list[NodePair]:
        matching, lone = self._matched(reference, candidate, inputs)
        inside: dict[tuple[int, int], list[Deviation]] = {}
        changed = []
        for node, partner in matching.changed:
            # Every call of a function that differs has its changes.
            functions = (
                self._reference.model.function(node),
                self._candidate.model.function(partner),
            )
            key = (id(node), 0) if functions[0] is None else (id(functions[0]), id(functions[1]))
            if key not in inside:
                self._seen.clear()
                inside[key] = list(self.bodies(node, partner))
            changed.append(
                NodePair(node, partner, [*self._nodes(node, partner, lone)], inside[key])
            )
        return changed + [NodePair(*nodes) for nodes in matching.equal]

    def bodies(self, reference: Node, candidate: Node) -> Iterator[Deviation]:
        pairs = [
            (body, candidate.subgraphs.get(name)) for name, body in reference.subgraphs.items()
        ]
        if (function := self._reference.model.function(reference)) is not None:
            pairs.append((function, self._candidate.model.function(candidate)))
        for body, partner in pairs:
            if partner is not None and (id(body), id(partner)) not in self._seen:
                self._seen.add((id(body), id(partner)))
                inputs = list(zip(body.inputs, partner.inputs, strict=False))
                outputs = list(zip(body.outputs, partner.outputs, strict=False))
                yield from self.graphs(body, partner, inputs, outputs)

    def _matched(
        self, reference: Graph, candidate: Graph, inputs: _Tensors
    ) -> tuple[Matching, set[int]]:
        """With the ids of the nodes that have no partner. Next to one, other wiring is no news."""
        for tensor, partner in inputs:
            number = self._reference.number(("given", id(tensor)))
            self._reference.assign(tensor, number)
            self._candidate.assign(partner, number)
        matcher = Matcher(self._reference, self._candidate, reference)
        matching = matcher.match(candidate, self._progress)
        return matching, {id(node) for node in (*matching.removed, *matching.added)}

    def _nodes(self, reference: Node, candidate: Node, lone: set[int]) -> Iterator[Deviation]:
        at = partial(_deviation, reference, candidate)
        if reference.op != candidate.op:
            yield at("operator", "instead", got=candidate.op, wanted=reference.op)
        elif (reference.domain or "") != (candidate.domain or ""):
            yield at("operator", "other_domain", domain=candidate.domain or "ai.onnx")
        else:
            wanted, got = (
                self._reference.attributes(reference),
                self._candidate.attributes(candidate),
            )
            for difference in attribute_differences(wanted, got):
                yield at("attribute", "other_attribute", how=difference)
            flattens = self._candidate.flattens(candidate)
            if flattens != self._reference.flattens(reference) and wanted == got:
                yield at("operator", "other_axes", flattens=flattens)
            if (count := output_count(candidate)) != output_count(reference):
                yield at("wiring", "output_count", got=count, wanted=output_count(reference))
        yield from self._inputs(reference, candidate, lone)

    def _inputs(self, reference: Node, candidate: Node, lone: set[int]) -> Iterator[Deviation]:
        wiring = partial(_deviation, reference, candidate, "wiring")
        inputs = (reference.inputs, candidate.inputs)
        if reference.op != candidate.op:
            inputs = (plain_inputs(reference), plain_inputs(candidate))
        numbers = list(map(self._reference.of, inputs[0])), list(map(self._candidate.of, inputs[1]))
        if numbers[0] != numbers[1] and sorted(numbers[0]) == sorted(numbers[1]):
            yield wiring("input_order")
            return
        if len(inputs[0]) != len(inputs[1]) and reference.op == candidate.op:
            yield wiring("input_count", got=len(inputs[1]), wanted=len(inputs[0]))
        for slot, (tensor, partner) in enumerate(zip(*inputs, strict=False)):
            expected, got = weight_behind(tensor), weight_behind(partner)
            if expected is not None and got is not None:
                if numbers[0][slot] != numbers[1][slot]:
                    yield from self._weights(expected, _as_seen_by(reference, candidate, slot, got))
            elif self._is_rewired(tensor, partner, lone):
                names = {"got": partner.name or "nothing", "wanted": tensor.name or "nothing"}
                yield wiring("other_input", slot=slot, **names)

    def _weights(self, reference: Weight, candidate: Weight) -> Iterator[Deviation]:
        names = reference.name, candidate.name
        if not self._reads_weights:
            yield Deviation("weight", *names, Statement("weights", names=names))
        elif weight_problem(reference.constant) or weight_problem(candidate.constant):
            wanted, got = declared_type(reference.constant), declared_type(candidate.constant)
            if wanted != got:
                yield Deviation("weight", *names, Statement("has_type", got=got, wanted=wanted))
        elif difference := weight_difference(reference, candidate):
            yield Deviation("weight", *names, difference.statement)
        else:
            yield Deviation("storage", *names, _storage(reference, candidate))

    def _add_places(self, reference: Iterable[str], candidate: Iterable[str]) -> None:
        self.places[0].update(reference)
        self.places[1].update(candidate)

    def _is_rewired(self, reference: Tensor, candidate: Tensor, lone: set[int]) -> bool:
        is_news = id(reference.producer) not in lone and id(candidate.producer) not in lone
        return is_news and self._reference.of(reference) != self._candidate.of(candidate)


def _deviation(reference: Node, candidate: Node, kind: str, said: str, **figures: Any) -> Deviation:
    statement = Statement(said, op=candidate.op, **figures)
    return Deviation(kind, reference.label, candidate.label, statement)


def _lone(node: Node, side: str) -> Statement:
    return Statement("lone_node", op=node.op, side=side)


def _as_seen_by(reference: Node, candidate: Node, slot: int, weight: Weight) -> Weight:
    """A weight as the reference's node reads it.

    Quantisers store some weights the other way round.
    """
    if reference.op == candidate.op or plain_op(candidate.op) not in ("MatMul", "LSTM"):
        return weight
    is_flipped = (
        slot in (1, 2) if reference.op == "LSTM" else slot == 1 and reference.attrs.get("transB")
    )
    return weight.transposed() if is_flipped else weight


def _stored_type(weight: Weight) -> str:
    found = weight.dequantiser and weight.dequantiser.quantisation
    if not found or not found.block_size:
        return weight.dtype
    return f"{(found.packing or weight).dtype} in blocks of {found.block_size}"


def _storage(reference: Weight, candidate: Weight) -> Statement:
    wanted, got = _stored_type(reference), _stored_type(candidate)
    if wanted != got:
        is_compared = are_comparable(reference, candidate)
        return Statement("other_storage", got=got, wanted=wanted, is_compared=is_compared)
    is_reshaped = reference.constant.shape != candidate.constant.shape
    return Statement("same_values", is_reshaped=is_reshaped)


def _paired(
    reference: Sequence[Tensor], candidate: Sequence[Tensor], pairs: Sequence[TensorPair]
) -> _Tensors:
    named = [{tensor.name: tensor for tensor in side} for side in (reference, candidate)]
    return [(named[0][pair.reference], named[1][pair.candidate]) for pair in pairs]


def _ends(
    kind: str, reference: Sequence[Tensor], candidate: Sequence[Tensor], pairs: Sequence[TensorPair]
) -> Iterator[Deviation]:
    for pair in pairs:
        if _without_symbols(pair.reference_type) != _without_symbols(pair.candidate_type):
            said = Statement("instead", got=pair.candidate_type, wanted=pair.reference_type)
            yield Deviation(kind, pair.reference, pair.candidate, said)
    for name in unpaired(reference, {pair.reference for pair in pairs}):
        yield Deviation(kind, name, None, Statement("lone_end", side="reference"))
    for name in unpaired(candidate, {pair.candidate for pair in pairs}):
        yield Deviation(kind, None, name, Statement("lone_end", side="candidate"))


def _without_symbols(value: ValueType) -> Hashable:
    shape = value.shape and tuple(dim if isinstance(dim, int) else None for dim in value.shape)
    element = value.element and _without_symbols(value.element)
    return value.kind, value.dtype, value.key, shape, element
