"""Matched graphs become a list of changes."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from inspector.analysis.operands import plain_inputs, plain_op
from inspector.base.progress import SILENT, Progress
from inspector.base.text import plural
from inspector.diff.differences.attributes import attribute_differences
from inspector.diff.differences.weight_equality import are_comparable
from inspector.diff.differences.weight_patterns import weight_difference
from inspector.diff.differences.weights import Weight, weight_behind
from inspector.diff.interface.interface import Interface, match_interfaces
from inspector.diff.pairs import TensorPair
from inspector.diff.results import Change
from inspector.diff.static.matcher import Matcher
from inspector.diff.static.value_numbers import Numbering, output_count
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.names import scope_name
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.weights import weight_problem

# What most likely changes the numbers comes first.
_KINDS = (
    *("unread", "input", "output", "weight", "attribute", "wiring", "operator"),
    *("removed", "added", "storage", "opset"),
)


def static_changes(
    reference: Model,
    candidate: Model,
    progress: Progress = SILENT,
    interface: Interface | None = None,
) -> tuple[Change, ...]:
    """The changes between two models.

    Empty when the models differ only in names and in the order of their nodes.
    """
    progress.report("Comparing structure and weights")
    interface = interface or match_interfaces(reference, candidate)
    differ = _Differ(reference, candidate, progress)
    graphs = reference.graph, candidate.graph
    changes = [
        *_interface_changes("input", graphs[0].inputs, graphs[1].inputs, interface.inputs),
        *_interface_changes("output", graphs[0].outputs, graphs[1].outputs, interface.outputs),
        *differ.models(interface),
        *differ.unread(),
        *_opset_changes(reference, candidate),
    ]
    return _ordered(changes)


def changed_places(
    reference: Model, candidate: Model, interface: Interface, progress: Progress
) -> tuple[set[str], set[str]]:
    """The ids of the nodes that differ, and the outputs or their scopes that do, on each side.

    It does not work out how weights differ, which makes it quicker than `static_changes`.
    """
    differ = _Differ(
        reference, candidate, progress, lambda a, b: [Change("weight", a.name, b.name, "")]
    )
    list(differ.models(interface))
    return differ.places


class NodePair(NamedTuple):
    """Two partners, what differs between them, and what differs inside their bodies."""

    reference: Node
    candidate: Node
    changes: Sequence[Change] = ()
    inside: Sequence[Change] = ()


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
        self,
        reference: Model,
        candidate: Model,
        progress: Progress,
        weigh: Callable[[Weight, Weight], Iterable[Change]] | None = None,
    ) -> None:
        self.places: tuple[set[str], set[str]] = set(), set()
        self._weigh = weigh or _weight_changes
        table: dict[Hashable, int] = {}
        self._reference = Numbering(reference, candidate, table, progress)
        self._candidate = Numbering(candidate, reference, table, progress)
        self._progress = progress
        self._seen: set[tuple[int, int]] = set()

    def equate(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        for reference, candidate in pairs:
            number = self._reference.number(("given", id(reference)))
            self._reference.assign(reference, number)
            self._candidate.assign(candidate, number)

    def unread(self) -> Iterator[Change]:
        for problem in list(self._reference.unread | self._candidate.unread)[:2]:
            yield Change("unread", None, None, f"Weights were not compared. {problem}")

    def models(self, interface: Interface) -> Iterator[Change]:
        reference, candidate = self._reference.model.graph, self._candidate.model.graph
        inputs = _paired(reference.inputs, candidate.inputs, interface.inputs)
        outputs = _paired(reference.outputs, candidate.outputs, interface.outputs)
        return self.graphs(reference, candidate, inputs, outputs)

    def graphs(
        self,
        reference: Graph,
        candidate: Graph,
        inputs: Sequence[tuple[Tensor, Tensor]],
        outputs: Sequence[tuple[Tensor, Tensor]],
    ) -> Iterator[Change]:
        self.equate(inputs)
        matching = Matcher(self._reference, self._candidate, reference).match(
            candidate, self._progress
        )
        # Next to a node that only one side has, other wiring is no news.
        lone = {id(node) for node in (*matching.removed, *matching.added)}
        for node, partner in matching.changed:
            if changes := list(self._nodes(node, partner, lone)):
                self._mark([node.id], [partner.id])
            yield from changes
            yield from self.bodies(node, partner)
        self._mark((node.id for node in matching.removed), (node.id for node in matching.added))
        for node in matching.removed:
            yield Change("removed", node.label, None, f"{node.op} is only in the reference")
        for node in matching.added:
            yield Change("added", None, node.label, f"{node.op} is only in the candidate")
        for expected, got in outputs:
            if self._is_rewired(expected, got, lone):
                self._mark(
                    [scope_name(reference) or expected.name], [scope_name(candidate) or got.name]
                )
                yield Change("wiring", expected.name, got.name, "the output is another value")

    def paired(
        self, reference: Graph, candidate: Graph, inputs: Sequence[tuple[Tensor, Tensor]]
    ) -> list[NodePair]:
        self.equate(inputs)
        matching = Matcher(self._reference, self._candidate, reference).match(
            candidate, self._progress
        )
        lone = {id(node) for node in (*matching.removed, *matching.added)}
        inside: dict[tuple[int, int], list[Change]] = {}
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

    def bodies(self, reference: Node, candidate: Node) -> Iterator[Change]:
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

    def _nodes(self, reference: Node, candidate: Node, lone: set[int]) -> Iterator[Change]:
        change = partial(_change, reference, candidate)
        if reference.op != candidate.op:
            yield change("operator", f"{candidate.op} instead of {reference.op}")
        elif (reference.domain or "") != (candidate.domain or ""):
            yield change(
                "operator", f"{reference.op} is of the domain {candidate.domain or 'ai.onnx'}"
            )
        else:
            attributes = (
                self._reference.attributes(reference),
                self._candidate.attributes(candidate),
            )
            for difference in attribute_differences(*attributes):
                yield change("attribute", f"{reference.op}'s {difference.text}")
            flattens = self._reference.flattens(reference), self._candidate.flattens(candidate)
            if flattens[0] != flattens[1] and attributes[0] == attributes[1]:
                spans = "spans all axes from its own on", "spans one axis"
                when = f"{'before' if flattens[1] else 'from'} opset 13"
                yield change("operator", f"{candidate.op} {spans[flattens[0]]}, as {when}")
            if output_count(reference) != output_count(candidate):
                outputs = plural(output_count(candidate), "output")
                yield change(
                    "wiring", f"{reference.op} has {outputs}, not {output_count(reference)}"
                )
        yield from self._inputs(reference, candidate, lone)

    def _inputs(self, reference: Node, candidate: Node, lone: set[int]) -> Iterator[Change]:
        change = partial(_change, reference, candidate)
        inputs = (reference.inputs, candidate.inputs)
        if reference.op != candidate.op:
            inputs = (plain_inputs(reference), plain_inputs(candidate))
        numbers = list(map(self._reference.of, inputs[0])), list(map(self._candidate.of, inputs[1]))
        if numbers[0] != numbers[1] and sorted(numbers[0]) == sorted(numbers[1]):
            yield change("wiring", f"{candidate.op}'s inputs are swapped")
            return
        if len(inputs[0]) != len(inputs[1]) and reference.op == candidate.op:
            yield change(
                "wiring", f"{reference.op} has {len(inputs[1])} inputs, not {len(inputs[0])}"
            )
        for slot, (tensor, partner) in enumerate(zip(*inputs, strict=False)):
            expected, got = weight_behind(tensor), weight_behind(partner)
            if expected is not None and got is not None:
                if numbers[0][slot] != numbers[1][slot]:
                    yield from self._weigh(expected, _as_seen_by(reference, candidate, slot, got))
            elif self._is_rewired(tensor, partner, lone):
                read = f"{partner.name or 'nothing'} instead of {tensor.name or 'nothing'}"
                yield change("wiring", f"{candidate.op}'s input {slot} is {read}")

    def _mark(self, reference: Iterable[str], candidate: Iterable[str]) -> None:
        self.places[0].update(reference)
        self.places[1].update(candidate)

    def _is_rewired(self, reference: Tensor, candidate: Tensor, lone: set[int]) -> bool:
        is_news = id(reference.producer) not in lone and id(candidate.producer) not in lone
        return is_news and self._reference.of(reference) != self._candidate.of(candidate)


def _change(reference: Node, candidate: Node, kind: str, detail: str) -> Change:
    return Change(kind, reference.label, candidate.label, detail)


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


def _weight_changes(reference: Weight, candidate: Weight) -> Iterator[Change]:
    if weight_problem(reference.constant) or weight_problem(candidate.constant):
        found = (
            f"is {declared_type(candidate.constant)} instead of {declared_type(reference.constant)}"
        )
        if declared_type(reference.constant) != declared_type(candidate.constant):
            yield Change("weight", reference.name, candidate.name, found)
    elif difference := weight_difference(reference, candidate):
        yield Change("weight", reference.name, candidate.name, difference.text)
    else:
        yield Change("storage", reference.name, candidate.name, _storage(reference, candidate))


def _stored_type(weight: Weight) -> str:
    found = weight.dequantiser and weight.dequantiser.quantisation
    if not found or not found.block_size:
        return weight.dtype
    return f"{(found.packing or weight).dtype} in blocks of {found.block_size}"


def _storage(reference: Weight, candidate: Weight) -> str:
    if _stored_type(reference) != _stored_type(candidate):
        verdict = (
            "within rounding" if are_comparable(reference, candidate) else "values not compared"
        )
        return f"{_stored_type(candidate)} instead of {_stored_type(reference)}, {verdict}"
    if reference.constant.shape != candidate.constant.shape:
        return "the same values in another shape"
    return "the same values, within rounding"


def _paired(
    reference: Sequence[Tensor], candidate: Sequence[Tensor], pairs: Sequence[TensorPair]
) -> list[tuple[Tensor, Tensor]]:
    named = [{tensor.name: tensor for tensor in side} for side in (reference, candidate)]
    return [(named[0][pair.reference], named[1][pair.candidate]) for pair in pairs]


def _interface_changes(
    kind: str, reference: Sequence[Tensor], candidate: Sequence[Tensor], pairs: Sequence[TensorPair]
) -> Iterator[Change]:
    for pair in pairs:
        if _without_symbols(pair.reference_type) != _without_symbols(pair.candidate_type):
            detail = f"{pair.candidate_type} instead of {pair.reference_type}"
            yield Change(kind, pair.reference, pair.candidate, detail)
    paired = {pair.reference for pair in pairs}
    yield from (
        Change(kind, t.name, None, "only in the reference")
        for t in reference
        if t.name not in paired
    )
    paired = {pair.candidate for pair in pairs}
    yield from (
        Change(kind, None, t.name, "only in the candidate")
        for t in candidate
        if t.name not in paired
    )


def _without_symbols(value: ValueType) -> Hashable:
    shape = value.shape and tuple(dim if isinstance(dim, int) else None for dim in value.shape)
    element = value.element and _without_symbols(value.element)
    return value.kind, value.dtype, value.key, shape, element


def _opset_changes(reference: Model, candidate: Model) -> Iterator[Change]:
    for domain, expected in reference.opsets.items():
        if (got := candidate.opsets.get(domain, expected)) != expected:
            name = domain or "ai.onnx"
            yield Change("opset", name, name, f"version {got} instead of {expected}")


def _ordered(changes: list[Change]) -> tuple[Change, ...]:
    return tuple(sorted(dict.fromkeys(changes), key=lambda change: _KINDS.index(change.kind)))
