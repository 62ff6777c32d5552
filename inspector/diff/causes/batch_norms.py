"""Which part of a folded product and batch norm makes its weights differ from the export's."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from inspector.analysis.operands import operands_of
from inspector.analysis.source_lines import Source
from inspector.diff.differences.weights import weight_behind
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.runtime.folds import Array, Fold

# As `Recording.training`.
Modes: TypeAlias = Mapping[Source, bool]

# An explanation must leave no more than this share of the difference.
_LEFT = 0.1
_ROUNDING = 1e-5


def cause_in_fold(
    fold: Fold, exported: Sequence[Node], modes: Modes
) -> tuple[bool, Statement | None]:
    """Whether it lies in the norm, and what it is. Each is tested by folding again."""
    found = [weight_behind(n.inputs[o.slot]) for n in exported[:1] for o in operands_of(n)[1:]]
    own = fold.weight()
    values = [weight.whole() for weight in found if weight is not None]
    if [value.shape for value in values] != [own.shape, fold.shift.shape]:
        return False, None
    weight, bias = (value.astype(np.float64) for value in values)
    rows, other_rows = (np.moveaxis(w, fold.axis, 0).reshape(len(bias), -1) for w in (own, weight))
    factors = fold.factors(fold.used[1], fold.epsilon)
    # The factors that bring PyTorch's weight nearest to the export's.
    fitted = (rows * other_rows).sum(1) / np.maximum(np.square(rows, dtype=float).sum(1), 1e-30)

    def gaps(factors: Array, mean: Array) -> tuple[float, float]:
        return _gap(fold.folded_weight(factors), weight), _gap(
            fold.folded_bias(factors, mean), bias
        )

    in_weight, in_bias = gaps(factors, fold.used[0])
    enough = max(_LEFT * max(in_weight, in_bias), _ROUNDING)
    mean, variance = fold.running
    epsilon = float(np.median(np.square(fold.scale / np.where(fitted, fitted, 1)) - variance))
    folded = Statement("folded", op=fold.source.op, node=exported[0].label)
    name, has_bias = fold.weight_name, bool(fold.bias.any())
    if fold.source in modes and max(gaps(fold.factors(variance, fold.epsilon), mean)) <= enough:
        return True, training_statement(fold.source, modes)
    if epsilon > -variance.min() and max(gaps(fold.factors(variance, epsilon), mean)) <= enough:
        # Where the variances are alike, an epsilon looks like any other common factor.
        common = np.median(fitted / np.where(factors, factors, 1))
        is_open = max(gaps(factors * common, mean)) <= enough
        got, wanted = max(epsilon, 0), fold.epsilon
        return True, Statement(
            "folded_epsilon", folded=folded, got=got, wanted=wanted, name=name, is_open=is_open
        )
    if in_weight <= enough:
        return True, Statement("folded_shift", folded=folded, has_bias=has_bias)
    left_in_weight, left_in_bias = gaps(fitted, fold.used[0])
    if left_in_weight > enough:
        if in_bias > enough:
            return False, Statement("weight_and_norm", name=name, has_bias=has_bias)
        return False, Statement("weight_before_norm", name=name)
    with_scaled_product = fold.folded_bias(factors, fold.used[0]) + fold.bias * (fitted - factors)
    if min(in_bias, _gap(with_scaled_product, bias)) > enough:
        return True, Statement("folded_scale", folded=folded, is_only_scale=left_in_bias <= enough)
    # With a mean of zero, a factor in the product looks like one in the norm.
    return False, Statement("weight_or_norm", name=name)


def training_statement(call: Source, modes: Modes, *, in_export: bool = False) -> Statement:
    if not modes[call]:
        return Statement("always_trains", op=call.op, in_export=in_export)
    return Statement("both_train" if in_export else "module_trains", op=call.op)


def _gap(expected: Array, got: Array) -> float:
    return float(np.linalg.norm(got - expected) / max(float(np.linalg.norm(expected)), 1e-30))
