"""Which input and output of the candidate stands for which of the reference."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import did_you_mean, listed
from inspector.diff.layouts import (
    fitting_layouts,
    input_transposition,
    output_transposition,
    permuted,
)
from inspector.diff.regions import Axes
from inspector.graph.model import Model
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type, numpy_dtype
from inspector.runtime.inputs.elements import converted, is_float
from inspector.runtime.inputs.roles import role_of
from inspector.runtime.inputs.sizes import named_dims


@dataclass(frozen=True)
class Link:
    reference: str
    candidate: str
    # "map", "name", "similar name", "type", "structure" or "order".
    paired_by: str
    axes: Axes
    reference_type: ValueType
    candidate_type: ValueType


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Link, ...]
    outputs: tuple[Link, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    # Every output of the reference has a partner.
    complete: bool
    # The candidate's inputs that nothing of the reference stands for.
    unfed: tuple[str, ...]
    candidate_name: str

    @property
    def dims(self) -> dict[str, int]:
        """Dimensions that are free in the reference, and that the candidate fixes."""
        fixed: dict[str, int] = {}
        for link in self.inputs:
            ours, theirs = link.reference_type.shape, link.candidate_type.shape
            if ours is not None and theirs is not None and len(ours) == len(theirs):
                named = named_dims(link.reference, link.reference_type)
                for dim, size in zip(named, permuted(theirs, link.axes), strict=True):
                    if isinstance(dim, str) and isinstance(size, int):
                        fixed[dim] = size
        return fixed

    def candidate_feeds(self, reference_feeds: Mapping[str, Any]) -> dict[str, Any]:
        if self.unfed:
            raise InputError(
                f"{self.candidate_name}: no input of the reference stands for its input "
                f"{self.unfed[0]!r}. Name one with "
                f"{option('mapping', {'REFERENCE': self.unfed[0]})}."
            )
        return {
            link.candidate: self._converted(link, reference_feeds[link.reference])
            for link in self.inputs
        }

    def _converted(self, link: Link, value: Any) -> Any:
        wanted = link.candidate_type
        dtype = numpy_dtype(wanted.dtype)
        if not isinstance(value, np.ndarray) or dtype is None:
            return value
        if link.axes is not None:
            value = np.ascontiguousarray(value.transpose(np.argsort(link.axes)))
        if value.size == 1 and wanted.shape in ((), (1,)):
            value = value.reshape((1,) * len(wanted.shape or ()))
        try:
            return converted(value, dtype)
        except ValueError as error:
            raise InputError(
                f"{self.candidate_name}: the value for its input {link.candidate!r} {error}. "
                f"Give {option('inputs')} that suit both models."
            ) from error


def aligned(link: Link, reference_value: Any, candidate_value: Any) -> Any:
    """The candidate's value in the reference's layout."""
    if link.axes is None or getattr(candidate_value, "ndim", None) != len(link.axes):
        return candidate_value
    moved = candidate_value.transpose(link.axes)
    # The layout was read from declared shapes, which can be stale.
    return moved if moved.shape == np.shape(reference_value) else candidate_value


def match_interfaces(
    reference: Model, candidate: Model, mapping: Mapping[str, str] | None = None
) -> Interface:
    """Entries of `mapping` that name inner tensors are not this function's concern."""
    mapping = mapping or {}
    ours, theirs = reference.graph, candidate.graph
    _check_mapping(mapping, ours.inputs, candidate)

    def role(tensor: Tensor) -> Hashable:
        model = reference if tensor.graph is ours else candidate
        return role_of(model, tensor, declared_type(tensor))

    inputs = [
        _link(first, second, how, input_transposition(first, second))
        for first, second, how in _matched(ours.inputs, theirs.inputs, mapping, role, _readers)
    ]
    # On its own, a last Transpose that only the candidate has may be the very fault.
    relaid = any(link.axes for link in inputs)
    outputs = [
        _link(first, second, how, output_transposition(first, second) if relaid else None)
        for first, second, how in _matched(ours.outputs, theirs.outputs, mapping, _maker)
    ]
    lost = _left(ours.outputs, {link.reference for link in outputs})
    unused = _left(ours.inputs, {link.reference for link in inputs})
    added = _left(theirs.outputs, {link.candidate for link in outputs})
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
        tuple(inputs),
        tuple(outputs),
        notes=tuple(note for note in notes if isinstance(note, str) and note),
        warnings=tuple(warning for warning in warnings if isinstance(warning, str)),
        complete=not lost,
        unfed=tuple(_left(theirs.inputs, {link.candidate for link in inputs})),
        candidate_name=candidate.name,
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
    ours: Sequence[Tensor],
    theirs: Sequence[Tensor],
    mapping: Mapping[str, str],
    *traits: Callable[[Tensor], Hashable],
) -> list[tuple[Tensor, Tensor, str]]:
    """Pairs by the surest rule first. A rule pairs only where it leaves no choice."""
    left = {tensor.name: tensor for tensor in ours}
    right = {tensor.name: tensor for tensor in theirs}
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
    return [found[name] for name in dict.fromkeys(t.name for t in ours) if name in found]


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
    ours, theirs = declared_type(first), declared_type(second)
    if ours.kind != theirs.kind:
        return False
    return (
        ours.shape is None
        or theirs.shape is None
        or bool(fitting_layouts(ours.shape, theirs.shape))
    )


def _link(first: Tensor, second: Tensor, how: str, hinted: Axes) -> Link:
    ours, theirs = declared_type(first), declared_type(second)
    link = Link(first.name, second.name, how, None, ours, theirs)
    if ours.shape is None or theirs.shape is None:
        return replace(link, axes=hinted)
    layouts = fitting_layouts(ours.shape, theirs.shape)
    return replace(link, axes=hinted if hinted in layouts else next(iter(layouts), None))


def _left(tensors: Sequence[Tensor], paired: set[str]) -> list[str]:
    return [tensor.name for tensor in tensors if tensor.name not in paired]


def _conversions(title: str, links: Sequence[Link]) -> str:
    items = []
    for link in links:
        ours, theirs = link.reference_type.dtype, link.candidate_type.dtype
        facts = [
            f"by {link.paired_by}" if link.reference != link.candidate else "",
            f"{ours} as {theirs}" if ours and theirs and ours != theirs else "",
            "channels moved" if link.axes else "",
        ]
        if any(facts):
            items.append(f"{_arrow(link)} ({', '.join(filter(None, facts))})")
    return f"{title} matched: {listed(items)}." if items else ""


def _arrow(link: Link) -> str:
    is_same = link.reference == link.candidate
    return link.reference if is_same else f"{link.reference} → {link.candidate}"
