"""Differences between the two sides of a region that precision does not account for."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from inspector.analysis.operands import COMMUTATIVE, is_quantised
from inspector.diff.causes.operations import Operand, Step, steps_of
from inspector.diff.differences.attributes import (
    AttributeDifference,
    attribute_differences,
    effective_attributes,
)
from inspector.diff.differences.weight_patterns import start_alike, weight_difference
from inspector.diff.differences.weights import Weight
from inspector.diff.regions.region import Region
from inspector.diff.static import body_changes
from inspector.graph.model import Model

# Optimisers fold these into a neighbour's weights, which then differ by design.
_FOLDED = frozenset({"BatchNormalization", "Mul", "Div", "Add", "Sub", "Pad"})
# Optimisers and quantisers add, drop and merge these freely.
_SHAPING = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Dropout"})
# A quantisation range that starts at zero does their work.
_CLAMPS = frozenset({"Relu", "Clip"})
_LAYOUT_ATTRIBUTES = frozenset({"axis", "axes", "perm"})


class Finding(NamedTuple):
    sentence: str
    # False for a difference that a correct conversion may make too.
    decisive: bool = True


class Structure:
    """The two sides' steps, lined up."""

    def __init__(self, region: Region, reference: Model, candidate: Model) -> None:
        self._region = region
        self._reference, self._candidate = reference, candidate
        self._relaid = any(border.relation.axes for border in (*region.inputs, *region.outputs))
        names = {border.reference: border.reference for border in region.inputs}
        self.ours = steps_of(region.reference_nodes, names, relaid=self._relaid)
        names = {border.candidate: border.reference for border in region.inputs}
        self.theirs = steps_of(region.candidate_nodes, names, relaid=self._relaid)
        self._pairs = _lined_up(self.ours, self.theirs)
        self._partners = {id(theirs): ours for ours, theirs in self._pairs}
        paired = {id(step) for pair in self._pairs for step in pair}
        self._missing = [step for step in self.ours if id(step) not in paired]
        self._extra = [step for step in self.theirs if id(step) not in paired]

    def findings(self) -> Iterator[Finding]:
        for ours, theirs in self._pairs:
            yield from self._attributes(ours, theirs)
            yield from self._opsets(ours)
            yield from self._bodies(ours, theirs)
            yield from self._operands(ours, theirs)
        yield from self._operators()
        yield from self._fused_weights()

    def _attributes(self, ours: Step, theirs: Step) -> Iterator[Finding]:
        if ours.built_in or theirs.built_in:
            return
        for difference in attribute_differences(
            effective_attributes(self._reference, ours.node),
            effective_attributes(self._candidate, theirs.node),
        ):
            if (decisive := self._weigh(difference, ours, theirs)) is not None:
                yield Finding(f"{ours.node.op}'s attribute {difference.text}.", decisive)

    def _weigh(self, difference: AttributeDifference, ours: Step, theirs: Step) -> bool | None:
        """Whether a difference is decisive. None if it is only another way to say the same."""
        name, first, second = difference
        if first is None or second is None:
            # Another opset, or the fused form, may take it as an input or not know it.
            is_window = name in ("strides", "dilations", "pads")
            is_kin = ours.node.op == theirs.node.op and len(ours.operands) == len(theirs.operands)
            is_kin &= self._reference.opsets.get("") == self._candidate.opsets.get("")
            if not (is_window or is_kin):
                return None
        if name in ("axis", "axes") and first is not None and second is not None:
            rank = self._rank(ours)
            if rank and _axes(first, rank) == _axes(second, rank):
                return None
            if not rank and len({axis < 0 for axis in (*_listed(first), *_listed(second))}) > 1:
                return False
        if name == "transB" and isinstance(theirs.operands[-1], Weight):
            stored = theirs.operands[-1].transposed()
            mine = ours.operands[-1]
            return True if isinstance(mine, Weight) and start_alike(mine, stored) else None
        is_folded = name == "pads" and any(step.op == "Pad" for step in self._missing)
        return not (is_folded or (self._relaid and name in _LAYOUT_ATTRIBUTES))

    def _rank(self, step: Step) -> int | None:
        for border in self._region.inputs:
            if step.operands and border.reference == step.operands[0]:
                return len(border.reference_type.shape or ()) + (step.op == "Unsqueeze")
        return None

    def _opsets(self, step: Step) -> Iterator[Finding]:
        ours, theirs = (model.opsets.get("", 0) for model in (self._reference, self._candidate))
        if step.op in ("Softmax", "LogSoftmax", "Hardmax") and (ours < 13) != (theirs < 13):
            axis = effective_attributes(self._reference, step.node).get("axis")
            rank = self._rank(step)
            if rank and axis not in (-1, rank - 1):
                yield Finding(
                    f"{step.op} is of opset {theirs} instead of {ours}. Before 13, it takes all "
                    "the axes from `axis` on as one."
                )

    def _bodies(self, ours: Step, theirs: Step) -> Iterator[Finding]:
        if ours.node.subgraphs or self._reference.function(ours.node):
            for change in body_changes(self._reference, self._candidate, ours.node, theirs.node)[
                :1
            ]:
                is_weight = change.kind in ("weight", "storage")
                subject = f"the weight {change.reference!r} " if is_weight else ""
                place = "" if is_weight else f" at {change.candidate or change.reference}"
                decisive = change.kind in ("weight", "attribute", "wiring", "removed") or (
                    change.kind == "operator" and "Integer" not in change.detail
                )
                yield Finding(f"Inside {ours.op}, {subject}{change.detail}{place}.", decisive)

    def _operands(self, ours: Step, theirs: Step) -> Iterator[Finding]:
        first, second = list(ours.operands), list(theirs.operands)
        mine, others = [self._key(o) for o in first], [self._key(o) for o in second]
        if mine != others and None not in mine and Counter(mine) == Counter(others):
            if ours.op not in COMMUTATIVE:
                yield Finding(f"{theirs.node.op}'s inputs are swapped.")
                return
            second.sort(key=lambda operand: mine.index(self._key(operand)))
        is_same_form = ours.node.op == theirs.node.op and not ours.built_in
        if is_same_form and self._swaps_weights(first, second, ours.op):
            yield Finding(f"{theirs.node.op}'s inputs are swapped.")
            return
        for one, other in zip(first, second, strict=False):
            if isinstance(one, Weight) and isinstance(other, Weight):
                yield from self._weights(one, other, ours.op)
            elif isinstance(one, str) and isinstance(other, str) and one != other:
                yield Finding(f"{theirs.node.op} reads {other!r} instead of {one!r}.")

    def _key(self, operand: Operand) -> Any:
        if isinstance(operand, Step):
            return id(self._partners.get(id(operand), operand))
        return Weight if isinstance(operand, Weight) else operand

    @staticmethod
    def _swaps_weights(ours: Sequence[Operand], theirs: Sequence[Operand], op: str) -> bool:
        first, second = ([w for w in side if isinstance(w, Weight)] for side in (ours, theirs))
        if op in COMMUTATIVE or len(first) != 2 or len(second) != 2 or start_alike(*first):
            return False
        return start_alike(first[0], second[1]) and start_alike(first[1], second[0])

    def _weights(self, ours: Weight, theirs: Weight, op: str) -> Iterator[Finding]:
        if difference := weight_difference(ours, theirs):
            is_folded = any(step.op in _FOLDED for step in (*self._missing, *self._extra))
            is_layout = op in _SHAPING or (self._relaid and not ours.is_real)
            subject = f"The weight {ours.name!r}" if ours.size > 8 else f"{op}'s constant"
            decisive = not (difference.clipped or is_folded or is_layout)
            if not is_folded:
                yield Finding(f"{subject} {difference.text}.", decisive)

    def _operators(self) -> Iterator[Finding]:
        quantised = any(map(is_quantised, self._region.candidate_nodes))
        missing = [s for s in self._missing if s.op not in _SHAPING]
        extra = [s for s in self._extra if s.op not in _SHAPING]
        if quantised and not extra:
            missing = [step for step in missing if step.op not in _CLAMPS]
        if len(missing) > 1 or len(extra) > 1:
            return
        if missing and extra:
            yield Finding(f"The operator is {extra[0].op} instead of {missing[0].op}.")
        elif missing and not self._may_be_folded(missing[0]):
            yield Finding(f"The candidate lacks the {_called(missing[0])}.")
        elif extra:
            yield Finding(f"The candidate adds {_called(extra[0])}.", extra[0].op != "Transpose")

    def _may_be_folded(self, step: Step) -> bool:
        """Whether the weights that remain have changed, as they would by taking the step in."""
        if step.op not in _FOLDED or step.built_in:
            return False
        return any(
            (ours.node.op != theirs.node.op and not is_quantised(theirs.node))
            or ours.node.attrs.get("pads") != theirs.node.attrs.get("pads")
            or any(
                isinstance(one, Weight)
                and isinstance(other, Weight)
                and weight_difference(one, other)
                for one, other in zip(ours.operands, theirs.operands, strict=False)
            )
            for ours, theirs in self._pairs
        )

    def _fused_weights(self) -> Iterator[Finding]:
        """Where operators were fused, their weights can still be told apart by size."""
        if any(step.op == "BatchNormalization" for step in self._missing):
            return
        ours, theirs = _weights_of(self._missing), _weights_of(self._extra)
        lost = [one for one in ours if not any(_equal(one, other) for other in theirs)]
        new = [other for other in theirs if not any(_equal(one, other) for one in ours)]
        for other in new:
            twins = [one for one in lost if one.size == other.size]
            if len(twins) == 1 and (difference := weight_difference(twins[0], other)):
                yield Finding(f"The weight {twins[0].name!r} {difference.text}.")


def _lined_up(ours: list[Step], theirs: list[Step]) -> list[tuple[Step, Step]]:
    first, second = [step.op for step in ours], [step.op for step in theirs]
    if Counter(first) == Counter(second):
        # Steps that do not depend on each other may come in any order.
        return list(zip(*(sorted(side, key=_place) for side in (ours, theirs)), strict=True))
    blocks = difflib.SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    return [(ours[a + n], theirs[b + n]) for a, b, size in blocks for n in range(size)]


def _place(step: Step) -> tuple[str, list[str]]:
    return step.op, sorted(operand for operand in step.operands if isinstance(operand, str))


def _called(step: Step) -> str:
    return f"bias of {step.node.op}" if step.built_in and step.op == "Add" else step.op


def _weights_of(steps: list[Step]) -> list[Weight]:
    return [w for step in steps for w in step.operands if isinstance(w, Weight) and w.size > 8]


def _equal(ours: Weight, theirs: Weight) -> bool:
    return ours.size == theirs.size and weight_difference(ours, theirs) is None


def _listed(axes: int | Sequence[int]) -> Sequence[int]:
    return [axes] if isinstance(axes, int) else axes


def _axes(axes: int | Sequence[int], rank: int) -> list[int]:
    return sorted(axis % rank for axis in _listed(axes))
