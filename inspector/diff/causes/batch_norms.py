"""Which part of a folded product and batch norm makes its weights differ from the export's."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from inspector.analysis.operands import operands_of
from inspector.analysis.source_lines import Source
from inspector.diff.differences.weights import weight_behind
from inspector.graph.node import Node
from inspector.runtime.folds import Array, Fold

# As `Recording.training`.
Modes: TypeAlias = Mapping[Source, bool]

# An explanation must leave no more than this share of the difference.
_LEFT = 0.1
_ROUNDING = 1e-5
DESPITE_EVAL = "even after eval(). Make that call follow self.training."


def cause_in_fold(fold: Fold, exported: Sequence[Node], modes: Modes) -> tuple[bool, str | None]:
    """Whether it lies in the norm, and a sentence. Each is tested by folding again."""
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
    folded = f"The export has this {fold.source.op} folded into {exported[0].label}"
    if fold.source in modes and max(gaps(fold.factors(variance, fold.epsilon), mean)) <= enough:
        return True, training_cause(fold.source, modes)
    if epsilon > -variance.min() and max(gaps(fold.factors(variance, epsilon), mean)) <= enough:
        # Where the variances are alike, an epsilon looks like any other common factor.
        common = np.median(fitted / np.where(factors, factors, 1))
        is_open = max(gaps(factors * common, mean)) <= enough
        either = f", or else it or {fold.weight_name!r} is scaled as a whole" * is_open
        figures = f"near {max(epsilon, 0):.1g}, not {fold.epsilon:.2g}"
        return True, f"{folded}, with an epsilon {figures}{either}."
    if in_weight <= enough:
        either = " (or the bias before it)" * bool(fold.bias.any())
        return True, f"{folded}, with another bias or running_mean{either}."
    left_in_weight, left_in_bias = gaps(fitted, fold.used[0])
    if left_in_weight > enough:
        other = "its bias, or the norm" if fold.bias.any() else "the norm"
        also = f" So does {other} that is folded into it." * (in_bias > enough)
        return False, f"The weight {fold.weight_name!r} differs from the export's.{also}"
    with_scaled_product = fold.folded_bias(factors, fold.used[0]) + fold.bias * (fitted - factors)
    if min(in_bias, _gap(with_scaled_product, bias)) > enough:
        which = "weight or running_var" if left_in_bias <= enough else "set of parameters"
        return True, f"{folded}, with another {which}."
    # With a mean of zero, a factor in the product looks like one in the norm.
    return False, f"The weight {fold.weight_name!r}, or the norm after it, is scaled otherwise."


def training_cause(call: Source, modes: Modes, *, in_export: bool = False) -> str:
    if not modes[call]:
        runs = "Both sides run" if in_export else "PyTorch runs"
        return f"{runs} this {call.op} in training mode, {DESPITE_EVAL}"
    if in_export:
        return f"Both sides run this {call.op} in training mode. Call eval(), and export again."
    return f"PyTorch runs this {call.op} in training mode. Call eval() on the module."


def _gap(expected: Array, got: Array) -> float:
    return float(np.linalg.norm(got - expected) / max(float(np.linalg.norm(expected)), 1e-30))
