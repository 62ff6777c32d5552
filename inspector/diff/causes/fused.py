"""Differences inside fused operators, whose nodes do not line up but whose constants still do."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inspector.diff.causes.approximations import has_fewer_digits, is_slight
from inspector.diff.causes.lineup import Operation, Result
from inspector.diff.causes.parameters import own_names, weight_statement
from inspector.diff.causes.trials import Alteration, Trials
from inspector.diff.causes.undos import Difference, input_undo, weight_undo
from inspector.diff.differences.attributes import (
    default_attributes,
    effective_attributes,
    value_text,
)
from inspector.diff.differences.originals import start_alike
from inspector.diff.differences.weight_equality import looks_equal, same_bytes
from inspector.diff.differences.weight_patterns import SLIGHT, WeightDifference, weight_difference
from inspector.diff.differences.weights import Weight
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.graph.tensor import Constant
from inspector.runtime.folds import NormedProduct

_MOST_RIVALS = 4
_MOST_SCALARS = 8


class WeightUse(NamedTuple):
    """A weight, and the operation that reads it."""

    operation: Operation
    weight: Weight


def fused_differences(trials: Trials, thorough: bool) -> Iterator[Difference]:
    lineup = trials.lineup
    lone = [WeightUse(operation, w) for operation in lineup.missing for w in operation.weights]
    for operation in lineup.extra:
        for weight in operation.weights:
            rivals = [own for own in lone if own.weight.size == weight.size]
            if thorough or not any(looks_equal(own.weight, weight) for own in rivals):
                yield from _by_size(trials, rivals[:_MOST_RIVALS], WeightUse(operation, weight))
    if not thorough:
        return
    for operation in lineup.candidate.operations:
        partner = lineup.partners.get(operation)
        for weight in operation.weights:
            yield from _joined(trials, operation, weight)
        if partner is None or partner.node.op != operation.node.op:
            yield from _scalar_attributes(trials, operation, lone)
    for operation in lineup.extra:
        yield from _lacking_before(trials, operation)
        yield from _optional_modes(trials, operation)
    for operation in lineup.missing:
        if operation.op == "BatchNormalization" and len(operation.weights) == 4:
            yield from _folded_norm(trials, operation)
        yield from _expanded_attributes(trials, operation)


def _folded_norm(trials: Trials, norm: Operation) -> Iterator[Difference]:
    """A product that has taken in the norm after it is compared with what folding gives."""
    lineup, source = trials.lineup, norm.operands[0].source
    if not isinstance(source, Result):
        return
    node = source.operation.node
    own = [w for o in lineup.reference.operations if o.node is node for w in o.weights]
    products = [b for a, b in lineup.pairs if a.node is node and a.op in ("Conv", "MatMul")]
    after = itertools.dropwhile(lambda o: o not in products, lineup.candidate.operations)
    present = [
        (operation, w) for operation in itertools.islice(after, 2) for w in operation.weights
    ]
    scale, shift, mean, variance = (weight.whole() for weight in norm.weights)
    if not own or len(present) != 2 or present[1][1].size != scale.size:
        return
    axis = 0 if products[0].op == "Conv" else -1
    if own[0].shape[axis] != scale.size:
        return
    bias = np.asarray(sum(each.whole().ravel() for each in own[1:]))
    product = NormedProduct(own[0].whole, axis, bias, scale, shift)
    factors = product.factors(variance, norm.node.attrs.get("epsilon", 1e-5))
    folded = product.folded_weight(factors), product.folded_bias(factors, mean)
    found = []
    for values, name, (operation, other) in zip(folded, ("weight", "bias"), present, strict=True):
        wanted = Weight(Constant("", np.ascontiguousarray(values)), reshaped=name == "bias")
        if how := weight_difference(wanted, other):
            found.append((name, how, weight_undo(trials, wanted, other, operation.node)))
    if found:
        name, how, _ = found[0]
        yield Difference(
            Statement("folded_weight", op=node.op, role=name, how=how),
            ("weight", *how.kinds),
            Alteration.joined(undo for *_, undo in found),
            [node, norm.node] if name == "weight" else [norm.node, node],
            [products[0].node],
            is_diffuse=how.is_diffuse,
            is_slight=how.drift <= SLIGHT if name == "weight" else is_slight(trials, norm, 0, how),
            is_guess=True,
        )


def _optional_modes(trials: Trials, fused: Operation) -> Iterator[Difference]:
    """A mode that the fused nodes did not have, such as the approximation of a Gelu."""
    node, missing = fused.node, [operation.node for operation in trials.lineup.missing]
    defaults = default_attributes(trials.candidate.flow.model, node)
    for name, present in node.attrs.items() if len(missing) > 1 else ():
        if isinstance(present, str | int) and (value := defaults.get(name, present)) != present:
            said = Statement("fused_mode", op=node.op, name=name, got=present, wanted=value)
            guess = _guess(said, Alteration({(id(node), name): value}), [], node)
            yield replace(guess, is_mode=isinstance(present, str))


def _guess(said: Statement, undo: Alteration, origins: list[Node], node: Node) -> Difference:
    """A setting of `node`, for which the reference's nodes suggest another value."""
    is_rounded = has_fewer_digits(said.figures["wanted"], said.figures["got"])
    return Difference(
        said, ("attribute",), undo, origins, [node], is_slight=is_rounded, is_guess=True
    )


def _lacking_before(trials: Trials, fused: Operation) -> Iterator[Difference]:
    """The first of the nodes that do not line up may be lost, and only the rest fused."""
    lineup = trials.lineup
    if len(lineup.missing) < 2:
        return
    for source, slot in fused.operands:
        start = lineup.in_reference(source)
        readers = [o for o in lineup.missing if any(start == own for own, _ in o.operands)]
        for lost in [o for o in readers if trials.partition.is_unequal([o.node])][:_MOST_RIVALS]:
            if slot is not None and lost.is_live and (result := lost.results.get(0)) is not None:
                yield Difference(
                    Statement("lacks_before", lost=lost.op, op=fused.node.op),
                    ("operator",),
                    input_undo(trials, fused.node, slot, result),
                    [lost.node],
                    is_guess=True,
                )


def _by_size(trials: Trials, rivals: list[WeightUse], other: WeightUse) -> Iterator[Difference]:
    """A weight that equals none of those of its size."""
    if any(same_bytes(own.weight, other.weight) for own in rivals):
        return
    found = [(own, how) for own in rivals if (how := weight_difference(own.weight, other.weight))]
    for own, how in found if len(found) == len(rivals) else ():
        said = weight_statement(trials.trace.recording, own.weight.name, how)
        yield replace(other_weight(trials, own, other, how, said), is_guess=len(found) > 1)


def _joined(trials: Trials, operation: Operation, weight: Weight) -> Iterator[Difference]:
    """A weight that holds several side by side, as those of queries, keys and values are."""
    lineup = trials.lineup
    present = [w for other in lineup.candidate.operations for w in other.weights]
    parts = [
        WeightUse(reader, own)
        for reader in lineup.reference.operations
        for own in reader.weights
        if own.is_real and own.size > 1 and own.shape[:-1] == weight.shape[:-1]
        if own.size < weight.size and not any(start_alike(own, other) for other in present)
    ][:_MOST_RIVALS]
    orders = [
        order
        for count in (2, 3)
        for order in itertools.permutations(parts, count)
        if sum(held.weight.size for held in order) == weight.size
    ]
    if not orders or not weight.is_real:
        return
    values, arrays = weight.whole(), {held: held.weight.whole() for held in parts}

    def gaps(order: tuple[WeightUse, ...]) -> list[float]:
        ends = np.cumsum([held.weight.shape[-1] for held in order])
        pieces = np.split(values, ends[:-1], axis=-1)
        return [float(np.linalg.norm(p - arrays[h])) for p, h in zip(pieces, order, strict=True)]

    order = min(orders, key=lambda each: sum(gaps(each)))
    whole = Weight(Constant("", np.concatenate([arrays[held] for held in order], axis=-1)))
    worst = WeightUse(order[int(np.argmax(gaps(order)))].operation, whole)
    names = [name for held in order for name in own_names(trials.trace.recording, held.weight.name)]
    if how := weight_difference(whole, weight):
        said = Statement("joined_weight", names=names, how=how)
        yield other_weight(trials, worst, WeightUse(operation, weight), how, said)


def other_weight(
    trials: Trials, own: WeightUse, other: WeightUse, how: WeightDifference, said: Statement
) -> Difference:
    """The candidate stores `other` where it should store `own`."""
    return Difference(
        said,
        ("weight", *how.kinds),
        weight_undo(trials, own.weight, other.weight, other.operation.node),
        [own.operation.node],
        [other.operation.node],
        is_diffuse=how.is_diffuse,
        is_slight=is_slight(trials, own.operation, own.weight.size, how),
        weights=(own.weight.name,),
    )


def _scalar_attributes(
    trials: Trials, fused: Operation, lone: list[WeightUse]
) -> Iterator[Difference]:
    """An attribute, such as `epsilon`, may stand for any number in the nodes that were fused."""
    node, models = fused.node, (trials.reference.flow.model, trials.candidate.flow.model)
    settings = [(o, effective_attributes(models[0], o.node)) for o in trials.lineup.missing]
    scalars = [(o, w.whole().item()) for o, w in lone if w.size == 1 and w.is_real]
    for name, present in effective_attributes(models[1], node).items():
        values = [
            (origin, attributes[name]) for origin, attributes in settings if name in attributes
        ]
        if isinstance(present, float):
            values += [(o, 1 / value if o.op == "Div" and value else value) for o, value in scalars]
        for origin, value in values[:_MOST_SCALARS]:
            if type(value) is type(present) and value_text(value) != value_text(present):
                figures = {"op": node.op, "got": present, "origin": origin.node.op}
                said = Statement("fused_attribute", name=name, wanted=value, **figures)
                yield _guess(said, Alteration({(id(node), name): value}), [origin.node], node)


def _expanded_attributes(trials: Trials, whole: Operation) -> Iterator[Difference]:
    """The other way round: the candidate spells an operator out, with its attribute as a number."""
    scalars = [(o, w) for o in trials.lineup.extra for w in o.weights if w.size == 1 and w.is_real]
    attributes = effective_attributes(trials.reference.flow.model, whole.node)
    floats = [(name, value) for name, value in attributes.items() if isinstance(value, float)]
    for (name, value), (reader, weight) in itertools.product(floats, scalars[:_MOST_SCALARS]):
        if value_text(present := weight.whole().item()) != value_text(value):
            wanted = Weight(Constant("", np.full(weight.shape, value)))
            figures = {"op": reader.node.op, "got": present, "origin": whole.node.op}
            said = Statement("expanded_attribute", name=name, wanted=value, **figures)
            undo = weight_undo(trials, wanted, weight, reader.node)
            yield _guess(said, undo, [whole.node], reader.node)
