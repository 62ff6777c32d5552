"""Which input and output of the candidate stands for which of the reference."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inspector.analysis.layouts import Axes, channel_moves, inverse, permuted
from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import did_you_mean, listed
from inspector.diff.links import Link, Relation
from inspector.diff.verdict.workload import Sample
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import Shape, declared_type, numpy_dtype
from inspector.runtime.flow import Flow
from inspector.runtime.inputs.elements import converted, is_float
from inspector.runtime.inputs.roles import role_of
from inspector.runtime.inputs.sizes import named_dims


@dataclass(frozen=True)
class Interface:
    """The links between the two sides' inputs, and between their outputs."""

    candidate_name: str
    inputs: tuple[Link, ...] = ()
    outputs: tuple[Link, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Every output of the reference has a partner.
    complete: bool = True
    # The candidate's inputs that nothing of the reference stands for.
    unfed: tuple[str, ...] = ()

    @property
    def dims(self) -> dict[str, int]:
        """Dimensions that are free in the reference, and that the candidate fixes."""
        fixed: dict[str, int] = {}
        for link in self.inputs:
            reference, candidate = link.reference_type.shape, link.candidate_type.shape
            if reference is not None and candidate is not None and len(reference) == len(candidate):
                named = named_dims(link.reference, link.reference_type)
                for dim, size in zip(named, permuted(candidate, link.relation.axes), strict=True):
                    if isinstance(dim, str) and isinstance(size, int):
                        fixed[dim] = size
        return fixed

    def for_candidate(self, sample: Sample) -> Sample:
        if self.unfed:
            raise InputError(
                f"{self.candidate_name}: no input of the reference stands for its input "
                f"{self.unfed[0]!r}. Name one with "
                f"{option('mapping', {'REFERENCE': self.unfed[0]})}."
            )
        feeds = {k.candidate: self._converted(k, sample.feeds[k.reference]) for k in self.inputs}
        return replace(sample, feeds=feeds)

    def given_links(
        self, mapping: Mapping[str, str], reference: Flow, candidate: Flow
    ) -> list[Link]:
        """These links, and those between inner tensors that the user gave."""
        links = [*self.outputs, *self.inputs]
        settled = {(link.reference, link.candidate) for link in links}
        for names in mapping.items():
            if names in settled:
                continue
            for flow, name in zip((reference, candidate), names, strict=True):
                if name not in flow.level:
                    raise InputError(
                        f"{option('mapping', dict([names]))}: {name!r} is not computed from the "
                        f"inputs in the main graph of {flow.model.name}. Name a tensor that is."
                    )
            links.insert(0, Link(*names, "map"))
        return links

    def _converted(self, link: Link, value: Any) -> Any:
        wanted = link.candidate_type
        value, dtype = link.relation.to_candidate(value), numpy_dtype(wanted.dtype)
        if not isinstance(value, np.ndarray) or dtype is None:
            return value
        if value.size == 1 and wanted.shape in ((), (1,)) and value.shape != wanted.shape:
            value = value.reshape((1,) * len(wanted.shape or ()))
        try:
            return value if value.dtype == dtype else converted(value, dtype)
        except ValueError as error:
            raise InputError(
                f"{self.candidate_name}: the value for its input {link.candidate!r} {error}. "
                f"Give {option('inputs')} that suit both models."
            ) from error


def match_interfaces(
    reference: Model, candidate: Model, mapping: Mapping[str, str] | None = None
) -> Interface:
    """The interface of two models. Entries of `mapping` for inner tensors are passed over."""
    mapping = mapping or {}
    _check_mapping(mapping, reference.graph.inputs, candidate)

    def role(tensor: Tensor) -> Hashable:
        model = reference if tensor.graph is reference.graph else candidate
        return role_of(model, tensor, declared_type(tensor))

    inputs = [
        _link(first, second, how, _input_layout(first, second))
        for first, second, how in _matched(
            reference.graph.inputs, candidate.graph.inputs, mapping, role, _readers
        )
    ]
    # On its own, a last Transpose that only the candidate has may be the very fault.
    relaid = any(link.relation.axes for link in inputs)
    outputs = [
        _link(first, second, how, _output_layout(first, second) if relaid else None)
        for first, second, how in _matched(
            reference.graph.outputs, candidate.graph.outputs, mapping, _maker
        )
    ]
    lost = _left(reference.graph.outputs, {link.reference for link in outputs})
    unused = _left(reference.graph.inputs, {link.reference for link in inputs})
    added = _left(candidate.graph.outputs, {link.candidate for link in outputs})
    guessed = [link for link in (*inputs, *outputs) if link.paired_by == "order"]
    warnings = (
        lost
        and f"The candidate has no output for {listed(lost)}. Name one with {option('mapping')}.",
        unused and f"The candidate has no input for {listed(unused)}.",
        guessed
        and f"Only their order pairs {listed(list(map(_arrow, guessed)))}. "
        f"If that is wrong, use {option('mapping')}.",
    )
    notes = (
        _conversions("Inputs", inputs),
        _conversions("Outputs", outputs),
        added and f"Only the candidate has the output {listed(added)}.",
    )
    return Interface(
        candidate.name,
        tuple(inputs),
        tuple(outputs),
        notes=tuple(note for note in notes if isinstance(note, str) and note),
        warnings=tuple(warning for warning in warnings if isinstance(warning, str)),
        complete=not lost,
        unfed=tuple(_left(candidate.graph.inputs, {link.candidate for link in inputs})),
    )


def _check_mapping(mapping: Mapping[str, str], inputs: Sequence[Tensor], candidate: Model) -> None:
    names = [tensor.name for tensor in candidate.graph.inputs]
    for name in (tensor.name for tensor in inputs):
        if name in mapping and mapping[name] not in names:
            advice = did_you_mean(mapping[name], names, f"It takes {listed(names)}.")
            raise InputError(
                f"{option('mapping', {name: mapping[name]})}: {candidate.name} has no such input. "
                f"{advice}"
            )


def _matched(
    reference: Sequence[Tensor],
    candidate: Sequence[Tensor],
    mapping: Mapping[str, str],
    *traits: Callable[[Tensor], Hashable],
) -> list[tuple[Tensor, Tensor, str]]:
    """Pairs by the surest rule first. A rule pairs only where it leaves no choice."""
    left = {tensor.name: tensor for tensor in reference}
    right = {tensor.name: tensor for tensor in candidate}
    found: dict[str, tuple[Tensor, Tensor, str]] = {}

    def pair(how: str, names: Sequence[tuple[str, str]]) -> None:
        for first, second in names:
            if first in left and second in right:
                found[first] = (left.pop(first), right.pop(second), how)

    def sole(key: Callable[[Tensor], Hashable]) -> list[tuple[str, str]]:
        firsts, seconds = _by_sole_key(left, key), _by_sole_key(right, key)
        return [
            (first.name, seconds[shared].name)
            for shared, first in firsts.items()
            if shared in seconds and _compatible(first, seconds[shared])
        ]

    pair("map", list(mapping.items()))
    pair("name", [(name, name) for name in left])
    pair("similar name", sole(_bare_name))
    pair("type", sole(_fixed_sizes))
    pair("type", sole(_family))
    for trait in traits:
        pair("structure", sole(trait))
    if len(left) == len(right):
        in_order = list(zip(left, right, strict=True))
        if len(left) == 1 or all(_compatible(left[a], right[b]) for a, b in in_order):
            pair("order", in_order)
    return [found[name] for name in dict.fromkeys(t.name for t in reference) if name in found]


def _by_sole_key(
    tensors: Mapping[str, Tensor], key: Callable[[Tensor], Hashable]
) -> dict[Hashable, Tensor]:
    keyed = [(key(tensor), tensor) for tensor in tensors.values()]
    counts = Counter(found for found, _ in keyed)
    return {found: tensor for found, tensor in keyed if counts[found] == 1}


def _bare_name(tensor: Tensor) -> str:
    """Without what converters add: "serving_default_Input_Ids:0" gives "inputids"."""
    return re.sub(r"^serving_default_|:\d+$|[\W_]", "", tensor.name.lower())


def _family(tensor: Tensor) -> Hashable:
    declared = declared_type(tensor)
    return declared.kind, is_float(declared.dtype), declared.dtype == "string"


def _fixed_sizes(tensor: Tensor) -> Hashable:
    shape = declared_type(tensor).shape or ()
    return _family(tensor), len(shape), tuple(sorted(d for d in shape[1:] if isinstance(d, int)))


def _readers(tensor: Tensor) -> Hashable:
    return frozenset(
        (node.op, slot)
        for node in tensor.consumers
        for slot, read in enumerate(node.inputs)
        if read is tensor
    )


def _maker(tensor: Tensor) -> Hashable:
    return tensor.producer and tensor.producer.op


def _compatible(first: Tensor, second: Tensor) -> bool:
    reference, candidate = declared_type(first), declared_type(second)
    if reference.kind != candidate.kind:
        return False
    return (
        reference.shape is None
        or candidate.shape is None
        or bool(_fitting_layouts(reference.shape, candidate.shape))
    )


def _link(reference: Tensor, candidate: Tensor, how: str, hinted: Axes) -> Link:
    types = declared_type(reference), declared_type(candidate)
    if types[0].shape is not None and types[1].shape is not None:
        layouts = _fitting_layouts(types[0].shape, types[1].shape)
        hinted = hinted if hinted in layouts else next(iter(layouts), None)
    return Link(reference.name, candidate.name, how, Relation(hinted), *types)


def _fitting_layouts(reference: Shape, candidate: Shape) -> list[Axes]:
    """The layouts under which two shapes agree best: as they are, or with the channels moved."""
    if len(candidate) != len(reference):
        return [None] if {reference, candidate} == {(), (1,)} else []
    agreement: dict[Axes, int] = {}
    for axes in (None, *channel_moves(len(reference))):
        both = list(zip(reference, permuted(candidate, axes), strict=True))
        if not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in both):
            agreement[axes] = sum(a == b and a is not None for a, b in both)
    return [axes for axes, count in agreement.items() if count == max(agreement.values())]


def _input_layout(*tensors: Tensor) -> Axes:
    """Where shapes leave the layout open, a Transpose that only one model starts with tells."""
    reference, candidate = (
        next((_channel_move(node) for node in tensor.consumers if node.op != "Shape"), None)
        for tensor in tensors
    )
    return None if reference == candidate else candidate or inverse(reference)


def _output_layout(*tensors: Tensor) -> Axes:
    reference, candidate = (_channel_move(tensor.producer) for tensor in tensors)
    return None if reference == candidate else reference or inverse(candidate)


def _channel_move(node: Node | None) -> Axes:
    order = tuple(node.attrs.get("perm", ())) if node and node.op == "Transpose" else None
    return order if order in channel_moves(4) else None


def _left(tensors: Sequence[Tensor], paired: set[str]) -> list[str]:
    return [tensor.name for tensor in tensors if tensor.name not in paired]


def _conversions(title: str, links: Sequence[Link]) -> str:
    items = []
    for link in links:
        reference, candidate = link.reference_type.dtype, link.candidate_type.dtype
        facts = [
            f"by {link.paired_by}" if link.reference != link.candidate else "",
            f"{reference} as {candidate}"
            if reference and candidate and reference != candidate
            else "",
            "channels moved" if link.relation.axes else "",
        ]
        if any(facts):
            items.append(f"{_arrow(link)} ({', '.join(filter(None, facts))})")
    return f"{title} matched: {listed(items)}." if items else ""


def _arrow(link: Link) -> str:
    is_same = link.reference == link.candidate
    return link.reference if is_same else f"{link.reference} → {link.candidate}"
