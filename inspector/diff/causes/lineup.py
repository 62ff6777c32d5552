"""Both sides of a region as plain operations, lined up, whether they are fused or quantised."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from inspector.analysis.operands import before_conversion, converted_input, operands_of, plain_op
from inspector.diff.differences.originals import start_alike
from inspector.diff.differences.weights import LEARNT, Weight, weight_behind
from inspector.diff.region import Region
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import dtype_name
from inspector.runtime.flow import Flow


class Result(NamedTuple):
    """One output of an earlier operation."""

    operation: "Operation"
    output: int = 0


# A weight, an earlier result, a paired tensor by the reference's name, or a tensor that is made
# outside the operations, as shape arithmetic is.
Source: TypeAlias = Weight | Result | str | Tensor


class Argument(NamedTuple):
    """One input of an operation, and where it comes from."""

    source: Source
    # Its position among the node's inputs. None for what the node has itself just computed.
    slot: int | None


@dataclass(eq=False)
class Operation:
    """A node's work, or a part of it. Conversions make no operation."""

    op: str
    node: Node
    operands: list[Argument]
    is_live: bool
    # A bias or an activation that `node` has built in. The attributes belong to its main part.
    built_in: bool = False
    # The tensors that hold its outputs, once converted back. Only a node's last part has any.
    results: dict[int, Tensor] = field(default_factory=dict)

    def tensor(self, operand: Argument) -> Tensor | None:
        return None if operand.slot is None else self.node.inputs[operand.slot]

    @property
    def weights(self) -> list[Weight]:
        return [operand.source for operand in self.operands if isinstance(operand.source, Weight)]

    @property
    def has_packed_weight(self) -> bool:
        """Whether it is of an unknown kind, and reads numbers that only it can make real."""
        weights = (w for w in self.weights if w.size >= LEARNT and not w.is_real)
        return bool(self.node.domain) and any(weights)


class Program(NamedTuple):
    """One side of a region."""

    operations: list[Operation]
    # What each tensor of the region comes from, through conversions.
    sources: dict[str, Source]


class Lineup:
    """The operations that both sides have, in pairs, and those that one side has alone."""

    def __init__(self, region: Region, reference: Flow, candidate: Flow) -> None:
        relaid = any(tensors.relation.axes for tensors in region.borders)
        names = {tensors.reference: tensors.reference for tensors in region.inputs}
        self.reference = _program(reference, region.reference_nodes, names, relaid)
        names = {tensors.candidate: tensors.reference for tensors in region.inputs}
        self.candidate = _program(candidate, region.candidate_nodes, names, relaid)
        sides = self.reference.operations, self.candidate.operations
        self.pairs = [
            pair
            for is_live in (True, False)
            for pair in _lined_up(*([o for o in side if o.is_live == is_live] for side in sides))
        ]
        # A product, and the operator of an unknown kind that stands in its place.
        self.unknown_product = _unknown_product(*sides, paired=self.pairs)
        if self.unknown_product is not None:
            self.pairs.append(self.unknown_product)
            unknown = self.unknown_product[1]
            unknown.operands = [o for o in unknown.operands if not isinstance(o.source, Weight)]
        # Either way round.
        self.partners = dict(self.pairs) | {second: first for first, second in self.pairs}
        self.missing, self.extra = ([o for o in side if o not in self.partners] for side in sides)

    def in_reference(self, source: Source) -> Source:
        """What stands in the reference for a source of the candidate, if anything does."""
        if isinstance(source, Result) and source.operation in self.partners:
            return Result(self.partners[source.operation], source.output)
        return source

    def lone(self, source: Source) -> tuple[list[Operation], set[Source]]:
        """The operations without a partner that lead to a source, and where they start from."""
        found: set[Operation] = set()
        starts: set[Source] = set()
        pending = [source]
        while pending:
            item = pending.pop()
            if isinstance(item, Result) and item.operation not in self.partners:
                if item.operation.is_live and item.operation not in found:
                    found.add(item.operation)
                    pending += [operand.source for operand in item.operation.operands]
            elif isinstance(item, str) or (isinstance(item, Result) and item.operation.is_live):
                starts.add(item)
        return [o for o in (*self.missing, *self.extra) if o in found], starts


def _unknown_product(
    *sides: list[Operation], paired: list[tuple[Operation, Operation]]
) -> tuple[Operation, Operation] | None:
    taken = {operation for pair in paired for operation in pair}
    missing, extra = ([o for o in side if o.is_live and o not in taken] for side in sides)
    products = [operation for operation in missing if operation.op == "MatMul"]
    unknown = [operation for operation in extra if operation.has_packed_weight]
    return (products[0], unknown[0]) if len(products) == len(unknown) == 1 else None


def _program(
    flow: Flow, nodes: Sequence[Node], borders: Mapping[str, str], relaid: bool
) -> Program:
    """Where the sides' layouts differ, a Transpose counts as a conversion."""
    sources: dict[str, Source] = dict(borders)

    def source_of(tensor: Tensor) -> Source:
        start = tensor
        while tensor.name not in sources:
            if (weight := weight_behind(tensor)) is not None:
                return weight
            # A conversion that several regions share may be listed with another one.
            if (earlier := before_conversion(tensor)) is None:
                return start
            tensor = earlier
        return sources[tensor.name]

    operations: list[Operation] = []
    for node in nodes:
        outputs = [(index, tensor) for index, tensor in enumerate(node.outputs) if tensor.name]
        is_live = any(tensor.name in flow.level for _, tensor in outputs)
        if not outputs or (not is_live and weight_behind(node.outputs[0]) is not None):
            continue
        passed = node.inputs[0] if relaid and node.op == "Transpose" else converted_input(node)
        is_start = node.outputs[0].name in flow.starts
        if passed is None or is_start or (node.op == "Cast" and not is_float_cast(node)):
            operands = [Argument(source_of(node.inputs[o.slot]), o.slot) for o in operands_of(node)]
            operations += _parts(node, operands, is_live)
            operations[-1].results.update(outputs)
            sources.update((t.name, Result(operations[-1], index)) for index, t in outputs)
            continue
        source = source_of(passed)
        sources.update((tensor.name, source) for _, tensor in outputs)
        if isinstance(source, Result) and not node.op.endswith("QuantizeLinear"):
            results = source.operation.results
            if results.get(source.output) is passed:
                results[source.output] = node.outputs[0]
    return Program(operations, sources)


def is_float_cast(node: Node) -> bool:
    """A cast to anything else may change a value by more than rounding."""
    return node.op == "Cast" and "float" in (dtype_name(node.attrs.get("to", 0)) or "")


def _parts(node: Node, operands: list[Argument], is_live: bool) -> Iterator[Operation]:
    op = plain_op(node.op)
    flipped = [1] if node.attrs.get("transB") else []
    if node.op == "DynamicQuantizeLSTM":
        flipped = [1, 2]
    for position, (source, slot) in enumerate(operands):
        if position in flipped and isinstance(source, Weight):
            operands[position] = Argument(source.transposed(), slot)
    if op not in ("Conv", "Gemm", "MatMul"):
        yield Operation(op, node, operands, is_live)
        return
    yield (last := Operation("Conv" if op == "Conv" else "MatMul", node, operands[:2], is_live))
    for addend in operands[2:]:
        if addend.slot is not None and node.inputs[addend.slot].name:
            both = [Argument(Result(last), None), addend]
            yield (last := Operation("Add", node, both, is_live, built_in=True))
    if activation := node.attrs.get("activation"):
        yield Operation(str(activation), node, [Argument(Result(last), None)], is_live, True)


def _lined_up(*sides: list[Operation]) -> list[tuple[Operation, Operation]]:
    reference, candidate = sides
    first, second = ([operation.op for operation in side] for side in sides)
    if Counter(first) == Counter(second):
        # Operations that do not depend on each other may come in any order.
        partners = dict(zip(*(sorted(side, key=_place) for side in sides), strict=True))
        return [(operation, partners[operation]) for operation in reference]
    # Of several with one operator, a name, a weight or a paired input tells which is which.
    for position, other in enumerate(candidate):
        rivals = [index for index, op in enumerate(first) if op == other.op]
        is_open = len(rivals) > 1 or second.count(other.op) > 1
        alike = [i for i in rivals if is_open and _share_an_operand(reference[i], other)]
        # Of those, one that reads as many weights is the likelier.
        alike = [i for i in alike if len(reference[i].weights) == len(other.weights)] or alike
        alike = [i for i in rivals if is_open and _are_namesakes(reference[i], other)] or alike
        if alike:
            first[alike[0]] = second[position] = f"pair {position}"
    # The matcher is greedy, so it may find more from the other end.
    forwards = [(reference[a], candidate[b]) for a, b in _matched(first, second)]
    backwards = [(reference[~a], candidate[~b]) for a, b in _matched(first[::-1], second[::-1])]
    ends = (*reference[-1:], *candidate[-1:])
    return max(forwards, backwards[::-1], key=lambda pairs: (len(pairs), ends in pairs))


def _matched(first: list[str], second: list[str]) -> list[tuple[int, int]]:
    blocks = difflib.SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    return [(a + n, b + n) for a, b, size in blocks for n in range(size)]


def _are_namesakes(*operations: Operation) -> bool:
    first, second = ((o.node.name, o.node.outputs[0].name) for o in operations)
    return first == second


def _share_an_operand(*operations: Operation) -> bool:
    first, second = ([w for w in operation.weights if w.size >= LEARNT] for operation in operations)
    if first and second:
        return start_alike(first[0], second[0])
    return not set(_place(operations[0])[1]).isdisjoint(_place(operations[1])[1])


def _place(operation: Operation) -> tuple[str, list[str]]:
    return operation.op, sorted(o.source for o in operation.operands if isinstance(o.source, str))
