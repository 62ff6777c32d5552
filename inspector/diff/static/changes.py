"""Matched graphs become a list of changes."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from inspector.analysis.operands import plain_inputs, plain_op
from inspector.base.progress import SILENT, Progress
from inspector.base.text import plural
from inspector.diff.differences.attributes import attribute_differences
from inspector.diff.differences.weight_patterns import are_comparable, weight_difference
from inspector.diff.differences.weights import Weight, weight_behind
from inspector.diff.interface import Interface, match_interfaces
from inspector.diff.links import Link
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
    """Empty when the models differ only in names and in the order of their nodes."""
    progress.report("Comparing structure and weights")
    interface = interface or match_interfaces(reference, candidate)
    differ = _Differ(reference, candidate, progress)
    ours, theirs = reference.graph, candidate.graph
    changes = [
        *_interface_changes("input", ours.inputs, theirs.inputs, interface.inputs),
        *_interface_changes("output", ours.outputs, theirs.outputs, interface.outputs),
        *differ.models(interface),
        *differ.unread(),
        *_opset_changes(reference, candidate),
    ]
    return _ordered(changes)


def changed_places(
    reference: Model, candidate: Model, interface: Interface, progress: Progress
) -> tuple[set[str], set[str]]:
    """On each side, the ids of the nodes that differ, and the scopes whose outputs do.

    It does not work out how weights differ, which makes it quicker than `static_changes`.
    """
    differ = _Differ(
        reference, candidate, progress, lambda a, b: [Change("weight", a.name, b.name, "")]
    )
    list(differ.models(interface))
    return differ.places


def body_changes(
    reference: Model, candidate: Model, ours: Node, theirs: Node
) -> tuple[Change, ...]:
    """The changes inside two nodes' bodies, or inside the functions that they call."""
    differ = _Differ(reference, candidate, SILENT)
    computed = [[t for t in node.captured if weight_behind(t) is None] for node in (ours, theirs)]
    differ.equate(list(zip(*computed, strict=False)))
    return _ordered(list(differ.bodies(ours, theirs)))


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
        self._ours = Numbering(reference, candidate, table, progress)
        self._theirs = Numbering(candidate, reference, table, progress)
        self._progress = progress
        self._seen: set[tuple[int, int]] = set()

    def equate(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        for first, second in pairs:
            number = self._ours.number(("given", id(first)))
            self._ours.assign(first, number)
            self._theirs.assign(second, number)

    def unread(self) -> Iterator[Change]:
        for problem in list(self._ours.unread | self._theirs.unread)[:2]:
            yield Change("unread", None, None, f"Weights were not compared. {problem}")

    def models(self, interface: Interface) -> Iterator[Change]:
        ours, theirs = self._ours.model.graph, self._theirs.model.graph
        inputs = _linked(ours.inputs, theirs.inputs, interface.inputs)
        outputs = _linked(ours.outputs, theirs.outputs, interface.outputs)
        return self.graphs(ours, theirs, inputs, outputs)

    def graphs(
        self,
        ours: Graph,
        theirs: Graph,
        inputs: Sequence[tuple[Tensor, Tensor]],
        outputs: Sequence[tuple[Tensor, Tensor]],
    ) -> Iterator[Change]:
        self.equate(inputs)
        matching = Matcher(self._ours, self._theirs, ours).match(theirs, self._progress)
        # Next to a node that only one side has, other wiring is no news.
        lone = {id(node) for node in (*matching.removed, *matching.added)}
        for first, second in matching.changed:
            if changes := list(self._nodes(first, second, lone)):
                self._mark([first.id], [second.id])
            yield from changes
            yield from self.bodies(first, second)
        self._mark((node.id for node in matching.removed), (node.id for node in matching.added))
        for node in matching.removed:
            yield Change("removed", node.label, None, f"{node.op} is only in the reference")
        for node in matching.added:
            yield Change("added", None, node.label, f"{node.op} is only in the candidate")
        for mine, other in outputs:
            if self._is_rewired(mine, other, lone):
                self._mark([scope_name(ours)], [scope_name(theirs)])
                yield Change("wiring", mine.name, other.name, "the output is another value")

    def bodies(self, ours: Node, theirs: Node) -> Iterator[Change]:
        pairs = [(body, theirs.subgraphs.get(name)) for name, body in ours.subgraphs.items()]
        if (function := self._ours.model.function(ours)) is not None:
            pairs.append((function, self._theirs.model.function(theirs)))
        for first, second in pairs:
            if second is not None and (id(first), id(second)) not in self._seen:
                self._seen.add((id(first), id(second)))
                inputs = list(zip(first.inputs, second.inputs, strict=False))
                outputs = list(zip(first.outputs, second.outputs, strict=False))
                yield from self.graphs(first, second, inputs, outputs)

    def _nodes(self, ours: Node, theirs: Node, lone: set[int]) -> Iterator[Change]:
        def change(kind: str, detail: str) -> Change:
            return Change(kind, ours.label, theirs.label, detail)

        if ours.op != theirs.op:
            yield change("operator", f"{theirs.op} instead of {ours.op}")
        elif (ours.domain or "") != (theirs.domain or ""):
            yield change("operator", f"{ours.op} is of the domain {theirs.domain or 'ai.onnx'}")
        else:
            attributes = self._ours.attributes(ours), self._theirs.attributes(theirs)
            for difference in attribute_differences(*attributes):
                yield change("attribute", f"{ours.op}'s {difference.text}")
            if output_count(ours) != output_count(theirs):
                outputs = plural(output_count(theirs), "output")
                yield change("wiring", f"{ours.op} has {outputs}, not {output_count(ours)}")
        yield from self._inputs(ours, theirs, lone)

    def _inputs(self, ours: Node, theirs: Node, lone: set[int]) -> Iterator[Change]:
        def change(kind: str, detail: str) -> Change:
            return Change(kind, ours.label, theirs.label, detail)

        inputs = (ours.inputs, theirs.inputs)
        if ours.op != theirs.op:
            inputs = (plain_inputs(ours), plain_inputs(theirs))
        numbers = list(map(self._ours.of, inputs[0])), list(map(self._theirs.of, inputs[1]))
        if numbers[0] != numbers[1] and sorted(numbers[0]) == sorted(numbers[1]):
            yield change("wiring", f"{theirs.op}'s inputs are swapped")
            return
        if len(inputs[0]) != len(inputs[1]) and ours.op == theirs.op:
            yield change("wiring", f"{ours.op} has {len(inputs[1])} inputs, not {len(inputs[0])}")
        for slot, (first, second) in enumerate(zip(*inputs, strict=False)):
            mine, other = weight_behind(first), weight_behind(second)
            if mine is not None and other is not None:
                if numbers[0][slot] != numbers[1][slot]:
                    yield from self._weigh(mine, _as_seen_by(ours, theirs, slot, other))
            elif self._is_rewired(first, second, lone):
                read = f"{second.name or 'nothing'} instead of {first.name or 'nothing'}"
                yield change("wiring", f"{theirs.op}'s input {slot} is {read}")

    def _mark(self, ours: Iterable[str], theirs: Iterable[str]) -> None:
        self.places[0].update(ours)
        self.places[1].update(theirs)

    def _is_rewired(self, ours: Tensor, theirs: Tensor, lone: set[int]) -> bool:
        is_news = id(ours.producer) not in lone and id(theirs.producer) not in lone
        return is_news and self._ours.of(ours) != self._theirs.of(theirs)


def _as_seen_by(ours: Node, theirs: Node, slot: int, weight: Weight) -> Weight:
    """Quantisers store some weights the other way round."""
    if ours.op == theirs.op or plain_op(theirs.op) not in ("MatMul", "LSTM"):
        return weight
    is_flipped = slot in (1, 2) if ours.op == "LSTM" else slot == 1 and ours.attrs.get("transB")
    return weight.transposed() if is_flipped else weight


def _weight_changes(ours: Weight, theirs: Weight) -> Iterator[Change]:
    if weight_problem(ours.constant) or weight_problem(theirs.constant):
        found = f"is {declared_type(theirs.constant)} instead of {declared_type(ours.constant)}"
        if declared_type(ours.constant) != declared_type(theirs.constant):
            yield Change("weight", ours.name, theirs.name, found)
    elif difference := weight_difference(ours, theirs):
        yield Change("weight", ours.name, theirs.name, difference.text)
    else:
        yield Change("storage", ours.name, theirs.name, _storage(ours, theirs))


def _storage(ours: Weight, theirs: Weight) -> str:
    if ours.dtype != theirs.dtype:
        verdict = "within rounding" if are_comparable(ours, theirs) else "values not compared"
        return f"{theirs.dtype} instead of {ours.dtype}, {verdict}"
    if ours.constant.shape != theirs.constant.shape:
        return "the same values in another shape"
    return "the same values, within rounding"


def _linked(
    ours: Sequence[Tensor], theirs: Sequence[Tensor], links: Sequence[Link]
) -> list[tuple[Tensor, Tensor]]:
    first, second = ({tensor.name: tensor for tensor in side} for side in (ours, theirs))
    return [(first[link.reference], second[link.candidate]) for link in links]


def _interface_changes(
    kind: str, ours: Sequence[Tensor], theirs: Sequence[Tensor], links: Sequence[Link]
) -> Iterator[Change]:
    for link in links:
        if _without_symbols(link.reference_type) != _without_symbols(link.candidate_type):
            detail = f"{link.candidate_type} instead of {link.reference_type}"
            yield Change(kind, link.reference, link.candidate, detail)
    paired = {link.reference for link in links}
    yield from (
        Change(kind, t.name, None, "only in the reference") for t in ours if t.name not in paired
    )
    paired = {link.candidate for link in links}
    yield from (
        Change(kind, None, t.name, "only in the candidate") for t in theirs if t.name not in paired
    )


def _without_symbols(value: ValueType) -> Hashable:
    shape = value.shape and tuple(dim if isinstance(dim, int) else None for dim in value.shape)
    element = value.element and _without_symbols(value.element)
    return value.kind, value.dtype, value.key, shape, element


def _opset_changes(reference: Model, candidate: Model) -> Iterator[Change]:
    for domain, ours in reference.opsets.items():
        if (theirs := candidate.opsets.get(domain, ours)) != ours:
            name = domain or "ai.onnx"
            yield Change("opset", name, name, f"version {theirs} instead of {ours}")


def _ordered(changes: list[Change]) -> tuple[Change, ...]:
    return tuple(sorted(dict.fromkeys(changes), key=lambda change: _KINDS.index(change.kind)))
