"""The differences between the two sides of a region, each with its undo. None is a cause yet."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.analysis.operands import COMMUTATIVE, before_conversion, plain_op
from inspector.analysis.slots import node_schema, slot_names
from inspector.analysis.source_lines import source_of
from inspector.diff.causes.approximations import (
    has_fewer_digits,
    is_corrected_bias,
    is_slight,
    measured_differences,
)
from inspector.diff.causes.fused import WeightUse, fused_differences, other_weight
from inspector.diff.causes.kernels import beside_opaque_nodes, kernel_differences
from inspector.diff.causes.lineup import Argument, Operation, Result, Source
from inspector.diff.causes.parameters import packed_statement, weight_statement
from inspector.diff.causes.scales import misread_tensors
from inspector.diff.causes.trials import Alteration, Trials, fetched
from inspector.diff.causes.undos import Difference, input_undo, node_undo, output_undo
from inspector.diff.differences.attributes import (
    attribute_differences,
    effective_attributes,
)
from inspector.diff.differences.originals import start_alike
from inspector.diff.differences.weight_equality import are_comparable, looks_equal
from inspector.diff.differences.weight_patterns import values_difference, weight_difference
from inspector.diff.differences.weights import Weight
from inspector.diff.pairs import TensorPair
from inspector.diff.statement import Statement
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import SOFTMAXES, is_random_node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import dtype_name
from inspector.graph.weights import constant_of, element_count, read_values

# A constant of more elements goes by its own name, and a smaller one by its operand's.
_SMALL = 8
# "These nodes compute something else" says little of more nodes than this.
_MOST_REPLACED = 12
# Each costs a run.
_MOST_UNROLLED = 20_000
_WINDOW = ("strides", "dilations", "pads")

# On each side, an operation and one of its inputs.
_Readers = tuple[tuple[Operation, Argument], tuple[Operation, Argument]]


def differences_in(trials: Trials, *, thorough: bool, weights: bool = True) -> list[Difference]:
    """Unless `thorough`, a large weight is read in full only if a glance shows it to differ.

    Without `weights`, they are only those in operators, attributes, wires and small constants.
    """
    found: dict[Statement, Difference] = {}
    for difference in _DifferenceSearch(trials, thorough, weights).all():
        # What feeds two nodes is found at both.
        if (earlier := found.get(difference.statement)) is not None:
            difference = replace(earlier, undo=Alteration.joined([earlier.undo, difference.undo]))
        found[difference.statement] = difference
    return beside_opaque_nodes(trials.region, found.values())


def period_of(ops: Sequence[str]) -> int:
    """The length of the shortest run of which these operators are repeats."""
    lengths = range(1, _MOST_REPLACED + 1)
    repeating = (n for n in lengths if not len(ops) % n and ops[n:] == ops[:-n])
    return min(next(repeating, len(ops)), len(ops))


class _DifferenceSearch:
    def __init__(self, trials: Trials, thorough: bool, reads_weights: bool) -> None:
        self._reads_weights = reads_weights
        self._trials, self._lineup, self._thorough = trials, trials.lineup, thorough
        self._models = trials.reference.flow.model, trials.candidate.flow.model
        self._recording = trials.trace.recording

    def all(self) -> Iterator[Difference]:
        """The narrow ones first, for the first that passes is the cause."""
        lineup = self._lineup
        for pair in lineup.pairs:
            if not any(operation.built_in for operation in pair):
                yield from self._attributes(*pair)
        yield from misread_tensors(self._trials) if self._reads_weights else ()
        # Before the operands: a constant that such a kernel computes differs only through it.
        yield from kernel_differences(self._trials) if self._thorough else ()
        yield from self._constant_operators()
        for pair in sorted(lineup.pairs, key=lambda pair: pair[0].is_live):
            yield from self._operands(*pair)
        yield from fused_differences(self._trials, self._thorough) if self._reads_weights else ()
        yield from measured_differences(self._trials) if self._thorough else ()
        for tensors in self._trials.region.outputs:
            first = lineup.reference.sources.get(tensors.reference)
            second = lineup.candidate.sources.get(tensors.candidate)
            if first is not None and second is not None and lineup.in_reference(second) != first:
                yield from self._path(first, second, output_undo(self._trials, tensors), tensors)

    def _attributes(self, reference: Operation, candidate: Operation) -> Iterator[Difference]:
        nodes = reference.node, candidate.node
        versions = [_version(model, node) for model, node in zip(self._models, nodes, strict=True)]
        is_same_op = reference.node.op == candidate.node.op
        # A setting that has become an input can only be undone with the whole node.
        is_reworked = is_same_op and versions[0] != versions[1]
        first, second = (
            _settings(model, node, is_reworked)
            for model, node in zip(self._models, nodes, strict=True)
        )
        whole = node_undo(self._trials, reference, candidate)
        for found in attribute_differences(first, second):
            name, value, present = found
            # A fused or quantised form has attributes of its own, and lacks others.
            is_neutral = present is None and value == (name in ("alpha", "beta"))
            is_foreign = (value is None and name not in _WINDOW) or is_neutral or name == "transB"
            if not is_same_op and is_foreign and not (name == "transB" and None not in found):
                continue
            is_blunt = is_reworked or plain_op(reference.node.op) != plain_op(candidate.node.op)
            undo = whole if is_blunt else Alteration({(id(candidate.node), name): value})
            said = Statement("attribute", op=reference.node.op, how=found)
            subject = Statement("the_attribute", name=name)
            if is_blunt:
                subject = Statement("the_node", op=candidate.node.op)
            yield Difference(
                said,
                ("attribute",),
                undo,
                nodes[:1],
                nodes[1:],
                is_blunt,
                is_slight=has_fewer_digits(value, present),
                is_mode=isinstance(present, str),
                subject=subject,
            )
        if is_reworked:
            opsets = [model.opsets.get(reference.node.domain or "") for model in self._models]
            said = Statement("opset", op=reference.node.op, wanted=opsets[0], got=opsets[1])
            if reference.node.op in SOFTMAXES and 13 in versions:
                said = Statement("softmax_opset", **said.figures, is_newer=versions[1] == 13)
            yield Difference(said, ("opset",), whole, nodes[:1], nodes[1:], True, is_guess=True)

    def _constant_operators(self) -> Iterator[Difference]:
        """Another operator between the same constants. Their readers would show only the values."""
        lineup = self._lineup
        lone = {_wires(o.node): o for o in lineup.missing if not o.is_live}
        for other in lineup.extra:
            own = None if other.is_live else lone.get(_wires(other.node))
            if own is not None and own.node.op != other.node.op:
                said = Statement("operator", got=[other.node.op], wanted=[own.node.op])
                undo = node_undo(self._trials, own, other)
                yield Difference(said, ("operator",), undo, [own.node], [other.node])

    def _operands(self, reference: Operation, candidate: Operation) -> Iterator[Difference]:
        first, second = reference.operands, self._aligned(reference, candidate)
        nodes = [reference.node], [candidate.node]
        wrong = [
            (own, other)
            for own, other in zip(first, second, strict=False)
            if self._key(own.source) != self._key(other.source, in_candidate=True)
        ]
        if self._is_swap(reference, second, bool(wrong)):
            undos = (self._feed(reference, candidate, *b) for b in zip(first, second, strict=True))
            said = Statement("swapped", op=candidate.node.op)
            yield Difference(said, ("wiring",), Alteration.joined(undos), *nodes)
        for own, other in zip(first, second, strict=False):
            is_large = isinstance(own.source, Weight) and own.source.size > _SMALL
            if is_large and not self._reads_weights:
                continue
            undo = self._feed(reference, candidate, own, other)
            if isinstance(other.source, Weight) and _stands_for(own.source, other.source):
                yield from self._weights(reference, candidate, own, other.source)
            elif (own, other) in wrong:
                readers = (reference, own), (candidate, other)
                yield from self._path(own.source, other.source, undo, readers)
            elif _is_plumbing(own.source):
                yield from self._plumbing(reference, candidate, own, other, undo)
        if reference.node.op == candidate.node.op and len(first) != len(second):
            yield self._optional_inputs(reference, candidate)

    def _aligned(self, reference: Operation, candidate: Operation) -> list[Argument]:
        """The candidate's operands, turned round if their order does not matter and that helps."""

        def agreement(operands: list[Argument]) -> int:
            both = zip(reference.operands, operands, strict=False)
            return sum(self._key(a.source) == self._key(b.source, True) for a, b in both)

        if reference.op not in COMMUTATIVE:
            return candidate.operands
        return max(candidate.operands, candidate.operands[::-1], key=agreement)

    def _key(self, source: Source, in_candidate: bool = False) -> Any:
        if _is_plumbing(source):
            return None
        return self._lineup.in_reference(source) if in_candidate else source

    def _is_swap(self, reference: Operation, operands: list[Argument], differ: bool) -> bool:
        if reference.op in COMMUTATIVE or len(reference.operands) != len(operands):
            return False
        if differ:
            keys = [self._key(operand.source) for operand in reference.operands]
            others = [self._key(operand.source, True) for operand in operands]
            return all(keys.count(key) == others.count(key) for key in keys)
        first, second = reference.weights, [s for s, _ in operands if isinstance(s, Weight)]
        if len(first) != 2 or len(second) != 2 or start_alike(*first):
            return False
        return start_alike(first[0], second[1]) and start_alike(first[1], second[0])

    def _feed(
        self, reference: Operation, candidate: Operation, own: Argument, other: Argument
    ) -> Alteration:
        if (tensor := reference.tensor(own)) is None or other.slot is None:
            return node_undo(self._trials, reference, candidate)
        return input_undo(self._trials, candidate.node, other.slot, tensor)

    def _weights(
        self, reference: Operation, candidate: Operation, own: Argument, other: Weight
    ) -> Iterator[Difference]:
        weight = own.source
        assert isinstance(weight, Weight)
        if not self._thorough and looks_equal(weight, other):
            return
        if (found := weight_difference(weight, other)) is not None:
            recording, operand, subject = self._recording, self._operand(reference, own), None
            if recording and weight.name in recording.literals:
                said, subject = Statement("operand", operand=operand, how=found), operand
            elif not recording and weight.size <= _SMALL:
                said = Statement("constant", operand=operand, name=weight.name, how=found)
                subject = operand
            else:
                packed = packed_statement(recording, weight.name, weight.whole, other.whole)
                said = packed or weight_statement(recording, weight.name, found)
            uses = WeightUse(reference, weight), WeightUse(candidate, other)
            yield replace(other_weight(self._trials, *uses, found, said), subject=subject)

    def _plumbing(
        self,
        reference: Operation,
        candidate: Operation,
        own: Argument,
        other: Argument,
        undo: Alteration,
    ) -> Iterator[Difference]:
        """An operand that at least one side computes, though not from the inputs' values."""
        tensors = reference.tensor(own), candidate.tensor(other)
        sides = self._trials.reference, self._trials.candidate
        expected, got = (
            side.value(tensor.name) if tensor is not None and tensor.name else None
            for side, tensor in zip(sides, tensors, strict=True)
        )
        if got is expected:
            return
        first, second = fetched(expected), fetched(got)
        if (found := values_difference(first, second)) is not None:
            operand, packed = self._operand(reference, own), None
            if isinstance(own.source, Weight):
                # The export computes its weight, as when it packs a large recurrent one.
                packed = packed_statement(
                    self._recording, own.source.name, lambda: first, lambda: second
                )
            said = packed or Statement("operand", operand=operand, how=found)
            subject = None if packed else operand
            nodes = [reference.node], [candidate.node]
            is_diffuse = found.is_diffuse and np.asarray(first).dtype.kind == "f"
            yield Difference(
                said,
                ("weight",),
                undo,
                *nodes,
                is_diffuse=is_diffuse,
                is_slight=is_slight(self._trials, reference, np.asarray(first).size, found),
                subject=subject,
            )

    def _optional_inputs(self, reference: Operation, candidate: Operation) -> Difference:
        shared = min(len(reference.operands), len(candidate.operands))
        lacked, added = reference.operands[shared:], candidate.operands[shared:]
        undo = Alteration(inputs={(id(candidate.node), o.slot or 0): None for o in added})
        for operand in lacked:
            tensor = reference.tensor(operand)
            if tensor is not None and tensor.name and operand.slot is not None:
                fed = input_undo(self._trials, candidate.node, operand.slot, tensor)
                undo = Alteration.joined([undo, fed])
        longer, model = (reference, self._models[0]) if lacked else (candidate, self._models[1])
        names = [slot_names(model, longer.node)[0][o.slot or 0] for o in lacked or added]
        said = Statement("lacks_input" if lacked else "adds_input", op=longer.node.op, names=names)
        return Difference(said, ("wiring",), undo, [reference.node], [candidate.node])

    def _operand(self, operation: Operation, operand: Argument) -> Statement:
        if loop := self._trials.reference.flow.starts.get(operation.node.outputs[0].name):
            return Statement("the_start", op=loop)
        name = slot_names(self._models[0], operation.node)[0][operand.slot or 0]
        return Statement("the_input", op=operation.node.op, name=name)

    def _path(
        self, own: Source, other: Source, undo: Alteration, readers: _Readers | TensorPair
    ) -> Iterator[Difference]:
        """The nodes that lead to an operand, or to the region's end, are not the same."""
        (missing, starts), (extra, other_starts) = self._lineup.lone(own), self._lineup.lone(other)
        other_starts = set(map(self._lineup.in_reference, other_starts))
        nodes = [o.node for o in missing], [o.node for o in extra]
        # The passes of a loop in PyTorch are a few calls, however often it runs.
        is_recorded = self._recording is not None and len(missing) <= _MOST_UNROLLED
        lacked = {source_of(node) for node in nodes[0]} if is_recorded and not extra else missing
        added = period_of([o.op for o in extra]) if is_recorded and not missing else len(extra)
        if max(len(lacked), added) > _MOST_REPLACED:
            undo = Alteration()
        if any(operation.has_packed_weight for operation in extra):
            # What it ought to compute is not known, so that it is another operator says nothing.
            return
        # Read back from the files: with as many of each operator in both, none is lost or added.
        is_counted = self._trials.partition.is_unequal(o.node for o in (*missing, *extra))
        is_counted = is_counted or any(operation.built_in for operation in (*missing, *extra))
        if is_counted and not extra and other_starts <= starts:
            yield Difference(Statement("lacks", ops=op_names(missing)), ("operator",), undo, *nodes)
        elif is_counted and not missing and starts <= other_starts:
            is_bias = len(extra) == 1 and any(weight.size > 1 for weight in extra[0].weights)
            is_bias = is_bias and is_corrected_bias(self._trials, extra[0])
            said = Statement("adds", ops=op_names(extra))
            yield Difference(said, ("operator",), undo, *nodes, is_slight=is_bias)
        elif is_counted and len(missing) == len(extra) == 1 and missing[0].op != extra[0].op:
            said = Statement("operator", got=op_names(extra), wanted=op_names(missing))
            yield Difference(said, ("operator",), undo, *nodes, is_blunt=True)
        elif is_counted and missing and extra:
            said = Statement("nodes", got=op_names(extra), wanted=op_names(missing))
            yield Difference(said, ("nodes",), undo, *nodes, is_blunt=True)
        elif not isinstance(readers, TensorPair):
            wanted, got = (_read_by(*reader) for reader in readers)
            (reference, _), (candidate, _) = readers
            if got != wanted:
                said = Statement("reads", op=candidate.node.op, got=got, wanted=wanted)
                yield Difference(said, ("wiring",), undo, [reference.node], [candidate.node])
        else:
            yield from self._other_end(readers, undo, nodes)

    def _other_end(
        self, end: TensorPair, undo: Alteration, nodes: tuple[list[Node], list[Node]]
    ) -> Iterator[Difference]:
        """The region ends in another tensor, which conversions may have passed on."""
        own, other = (
            _conversions(model.tensor(name))
            for model, name in zip(self._models, (end.reference, end.candidate), strict=True)
        )
        got, wanted = other[-1].name, own[-1].name
        # With nodes of its own, any region does. So both files must know both tensors.
        names = ({tensor.name for tensor in model.graph.tensors()} for model in self._models)
        if got != wanted and (not nodes[1] or all({got, wanted} <= known for known in names)):
            if converted := list(zip(own[:-1], other[:-1], strict=False)):
                # The two part ways at the earliest conversion that both have.
                shared = [(a, b) for a, b in converted if a.name == b.name] or converted
                nodes = list(shared[-1][0].inputs), list(shared[-1][1].inputs)
            said = Statement("comes_from", tensor=end.candidate, got=got, wanted=wanted)
            yield Difference(said, ("wiring",), undo, *nodes)


def _stands_for(own: Source, other: Weight) -> bool:
    """Whether one weight could be stored in the other's place. If not, they compare as computed."""
    if not isinstance(own, Weight):
        return False
    return are_comparable(own, other) and (own.size == other.size or not own.reshaped)


def _wires(node: Node) -> tuple[str, ...]:
    return tuple(tensor.name for tensor in (*node.inputs, *node.outputs))


def _is_plumbing(source: Source) -> bool:
    if isinstance(source, Result):
        return not source.operation.is_live
    return not isinstance(source, str)


def _version(model: Model, node: Node) -> int | None:
    schema = node_schema(model, node)
    return None if schema is None else schema.since_version


def _settings(model: Model, node: Node, with_inputs: bool) -> dict[str, Any]:
    """A node's attributes and, where a later opset made inputs of them, its small constants."""
    settings = effective_attributes(model, node)
    for name, tensor in zip(slot_names(model, node)[0][1:], node.inputs[1:], strict=True):
        constant = constant_of(tensor) if with_inputs and name.islower() else None
        if constant is not None and element_count(constant) <= _SMALL:
            settings[name] = read_values(constant).tolist()
    return settings


def _read_by(operation: Operation, operand: Argument) -> str:
    """The name that the file gives, and not that of its partner or of what it is converted from."""
    tensor = operation.tensor(operand)
    return operation.node.label if tensor is None else tensor.name


def _conversions(tensor: Tensor) -> list[Tensor]:
    """A tensor, and those that it is converted from in turn."""
    earlier = before_conversion(tensor)
    return [tensor] if earlier is None else [tensor, *_conversions(earlier)]


def op_names(operations: Iterable[Operation]) -> list[Statement | str]:
    def named(operation: Operation) -> Statement | str:
        if operation.built_in and operation.op == "Add":
            return Statement("bias", op=operation.node.op)
        if operation.op == "Cast" and (dtype := dtype_name(operation.node.attrs.get("to", 0))):
            return Statement("cast", dtype=dtype)
        if operation.op == "Dropout" and is_random_node(operation.node):
            return Statement("training_dropout")
        return operation.op

    return list(map(named, operations))
