"""The reference tensors that a tensor of the candidate might stand for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from inspector.analysis.layouts import Axes, channel_moves, permuted
from inspector.analysis.quantisation import quantisation_of
from inspector.diff.pairing.previews import (
    Form,
    distance,
    family,
    form_of,
    rounding,
)
from inspector.diff.pairing.thresholds import HIGHEST_RANK
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import SAME, Relation
from inspector.runtime.flow import Flow
from inspector.runtime.held import Held


@dataclass(frozen=True)
class Proposal:
    """A possible partner, with how near it is."""

    reference: str
    relation: Relation
    # Relative L2 distance between the previews.
    distance: float
    # The distance is no more than rounding explains.
    exact: bool
    # The same operator makes it, from the partners of the same inputs.
    twin: bool = False


@dataclass(frozen=True)
class Ancestry:
    """Where a tensor of the candidate comes from, since the last tensors that have partners."""

    # The deepest of those partners. Its own partner lies below them.
    sources: frozenset[str] = frozenset()
    depth: int = 0
    # A Transpose or a pair in another layout is on the way, so the channels may have moved.
    turned: bool = False


class Unpaired:
    """A value of the candidate, in each layout that it might have in the reference."""

    def __init__(
        self, trace: ReferenceTrace, held: Held, turned: bool, quantised: Relation | None = None
    ) -> None:
        self._trace = trace
        self.held, self.quantised = held, quantised
        self.preview = held.preview()
        shape, kind = self.preview.shape, family(self.preview.dtype)
        self.forms: dict[Relation, Form] = {}
        if shape is not None and self.preview.elements is not None:
            layouts = [
                None,
                *(channel_moves(len(shape)) if turned and len(shape) <= HIGHEST_RANK else ()),
            ]
            self.forms = {Relation(axes): (permuted(shape, axes), kind) for axes in layouts}
            for axes in layouts if quantised else ():
                self.forms[self.related(axes)] = permuted(shape, axes), "float"
        self._previews = {SAME: self.preview}

    def related(self, axes: Axes) -> Relation:
        """How it stands for a float tensor in a layout."""
        return replace(self.quantised or SAME, axes=axes)

    def proposals(self, pool: Mapping[Form, Sequence[str]], twin: bool = False) -> list[Proposal]:
        """One for each of the pool that has a fitting form: in order, the plain layout first."""
        return [
            self.proposal(name, relation, twin)
            for relation, form in self.forms.items()
            for name in pool.get(form, ())
        ]

    def proposal(self, name: str, relation: Relation, twin: bool = False) -> Proposal:
        if relation not in self._previews:
            self._previews[relation] = relation.held_to_reference(self.held).preview()
        expected = self._trace.preview(name)
        gap = distance(expected, self._previews[relation])
        return Proposal(
            name, relation, gap, gap <= rounding(expected.dtype, self.preview.dtype), twin
        )

    def distance_to(self, name: str) -> float:
        """The distance in the best layout. Infinite if the shapes differ."""
        proposals = self.proposals({form_of(self._trace.preview(name)): [name]})
        return min((proposal.distance for proposal in proposals), default=math.inf)


def stored_as(flow: Flow, name: str, held: Held) -> Relation | None:
    """How an integer tensor stands for a float one, if integer operators work on it.

    Between a QuantizeLinear and its DequantizeLinear, the latter's result is paired instead.
    """
    if family(held.type.dtype or "") not in ("int8", "int16"):
        return None
    if flow.reading_ops(name) <= {"DequantizeLinear"}:
        return None
    tensor = next(tensor for tensor in flow.maker[name].node.outputs if tensor.name == name)
    return Relation.quantised(quantisation_of(tensor))


def nearest(proposals: Iterable[Proposal]) -> Proposal | None:
    return min(proposals, key=lambda proposal: proposal.distance, default=None)
