"""The rules that find each input and output its partner, the surest first."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

from inspector.analysis.layouts import Axes
from inspector.diff.interface.layouts import fitting_layouts
from inspector.diff.pairs import Relation, TensorPair
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type
from inspector.runtime.inputs.elements import is_float


def partners(
    reference: Sequence[Tensor],
    candidate: Sequence[Tensor],
    mapping: Mapping[str, str],
    *traits: Callable[[Tensor], Hashable],
) -> list[tuple[Tensor, Tensor, str]]:
    """The partners, and the rule that found each. A rule pairs only if it leaves no choice."""
    left = {tensor.name: tensor for tensor in reference}
    right = {tensor.name: tensor for tensor in candidate}
    found: dict[str, tuple[Tensor, Tensor, str]] = {}

    def pair(how: str, names: Sequence[tuple[str, str]]) -> None:
        for name, partner in names:
            if name in left and partner in right:
                found[name] = (left.pop(name), right.pop(partner), how)

    def sole(key: Callable[[Tensor], Hashable]) -> list[tuple[str, str]]:
        others = _by_sole_key(right, key)
        return [
            (tensor.name, others[shared].name)
            for shared, tensor in _by_sole_key(left, key).items()
            if shared in others and _compatible(tensor, others[shared])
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
    """A name without what converters add: "serving_default_Input_Ids:0" gives "inputids"."""
    return re.sub(r"^serving_default_|:\d+$|[\W_]", "", tensor.name.lower())


def _family(tensor: Tensor) -> Hashable:
    return _family_of(declared_type(tensor))


def _family_of(declared: ValueType) -> Hashable:
    return declared.kind, is_float(declared.dtype), declared.dtype == "string"


def _fixed_sizes(tensor: Tensor) -> Hashable:
    shape = declared_type(tensor).shape or ()
    return _family(tensor), len(shape), tuple(sorted(d for d in shape[1:] if isinstance(d, int)))


def reading_ops(tensor: Tensor) -> Hashable:
    return frozenset(
        (node.op, slot)
        for node in tensor.consumers
        for slot, read in enumerate(node.inputs)
        if read is tensor
    )


def making_op(tensor: Tensor) -> Hashable:
    return tensor.producer and tensor.producer.op


def _compatible(reference: Tensor, candidate: Tensor) -> bool:
    return _fits(declared_type(reference), declared_type(candidate))


def _fits(reference: ValueType, candidate: ValueType) -> bool:
    if reference.kind != candidate.kind:
        return False
    return (
        reference.shape is None
        or candidate.shape is None
        or bool(fitting_layouts(reference.shape, candidate.shape))
    )


def end_pair(reference: Tensor, candidate: Tensor, how: str, hinted: Axes) -> TensorPair:
    types = declared_type(reference), declared_type(candidate)
    if types[0].shape is not None and types[1].shape is not None:
        layouts = fitting_layouts(types[0].shape, types[1].shape)
        hinted = hinted if hinted in layouts else next(iter(layouts), None)
    return TensorPair(reference.name, candidate.name, how, Relation(hinted), *types)


def against_order(pairs: Sequence[TensorPair], candidate: Sequence[Tensor]) -> list[TensorPair]:
    """Guessed pairs that cross, although their tensors would fit each other's places."""
    places = {tensor.name: place for place, tensor in enumerate(candidate)}
    guessed = [pair for pair in pairs if pair.paired_by in ("type", "structure")]
    crossing = (
        pair
        for first, second in itertools.combinations(guessed, 2)
        if places[first.candidate] > places[second.candidate]
        and _fits(first.reference_type, second.candidate_type)
        and _fits(second.reference_type, first.candidate_type)
        and _family_of(first.reference_type) == _family_of(second.reference_type)
        for pair in (first, second)
    )
    return list(dict.fromkeys(crossing))
