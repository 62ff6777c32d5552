"""What converters change on purpose: weights that move a little, and functions that stay close."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from inspector.analysis.operands import plain_op
from inspector.diff.causes.lineup import Operation
from inspector.diff.causes.parameters import own_names
from inspector.diff.causes.trials import Alteration, Trial, Trials, constantly, fetched
from inspector.diff.causes.undos import Difference, node_undo
from inspector.diff.differences.weight_equality import MOST_IN_MEMORY
from inspector.diff.differences.weight_patterns import SLIGHT, WeightDifference, values_difference
from inspector.diff.differences.weights import LEARNT, Array, Weight
from inspector.diff.pairing.previews import rounding
from inspector.diff.statement import Statement
from inspector.runtime.worker.errors import relative_error

# A chosen number may still be written with four digits, as 1.414 is for the root of 2.
_FEWER_DIGITS = 5e-4
# A bias that moves a product's result by more than this was not corrected, but is wrong.
_MOST_CORRECTED = 0.25
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# A measured weight must reproduce the candidate's result, but for this share of the error.
_LEFT = 0.5
# Of a function's usual size. GELU's tanh form is off by 0.0003 of it and its sigmoid form by 0.014.
# Tanh for Erf, or HardSigmoid for Sigmoid, is off by 0.08.
_CLOSE = 0.016
# The inputs of a sweep lie within these. Past 30, a cube overflows float16.
_REACHES, _NARROW_REACH = (2, 8, 1000), 30
_SWEPT_ELEMENTS, _MOST_DRAWS = 512, 8

# The search for differences and the bar for their proof both ask, and it takes a run.
_MEASURED = WeakKeyDictionary[Trials, tuple[Weight, Array] | None]()


def is_slight(trials: Trials, reader: Operation, size: int, how: WeightDifference) -> bool:
    """Whether a weight that the reference's `reader` reads has moved as converters move one."""
    if how.drift <= (SLIGHT if size >= LEARNT else _FEWER_DIGITS):
        return True
    return how.drift < np.inf and is_corrected_bias(trials, reader)


def has_fewer_digits(wanted: object, got: object) -> bool:
    """Whether an attribute is the same number, written less exactly."""
    if not (isinstance(wanted, float) and isinstance(got, float)):
        return False
    return abs(got - wanted) <= _FEWER_DIGITS * abs(wanted)


def is_corrected_bias(trials: Trials, operation: Operation) -> bool:
    """Quantisers shift a product's bias to cancel their mean error, however small the bias was."""
    makers = (tensor.producer for tensor in operation.node.inputs)
    after_product = any(maker and plain_op(maker.op) in _PRODUCTS for maker in makers)
    is_bias = operation.op == "Add" and (operation.built_in or after_product)
    is_bias = is_bias or (operation.op == "BatchNormalization" and after_product)
    return is_bias and trials.partition.is_quantised and trials.region.created <= _MOST_CORRECTED


def measured_differences(trials: Trials) -> Iterator[Difference]:
    """An unknown operator in a product's place. Its weight is what it makes of the identity."""
    if trials.lineup.unknown_product is None or (found := _measured(trials)) is None:
        return
    (product, operation), (weight, measured) = trials.lineup.unknown_product, found
    if _reproduces(trials, weight, measured) and (
        how := values_difference(weight.whole(), measured)
    ):
        names = own_names(trials.trace.recording, weight.name)
        yield Difference(
            Statement("measured_weight", op=operation.node.op, names=names, how=how),
            ("weight",),
            node_undo(trials, product, operation),
            [product.node],
            [operation.node],
            is_slight=how.drift <= SLIGHT,
            weights=(weight.name,),
            subject=Statement("the_node", op=operation.node.op),
        )


def measured_error(trials: Trials) -> float:
    """What such an operator's weight alone makes, if it has moved only a little. Otherwise 0."""
    if (found := _measured(trials)) is None or relative_error(found[0].whole(), found[1]) > SLIGHT:
        return 0.0
    return trials.reference_error(_with_weight(trials, *found)) or 0.0


def _measured(trials: Trials) -> tuple[Weight, Array] | None:
    if trials not in _MEASURED:
        _MEASURED[trials] = _measure(trials)
    return _MEASURED[trials]


def _measure(trials: Trials) -> tuple[Weight, Array] | None:
    """The reference's weight, and what the unknown operator has in its place."""
    if trials.lineup.unknown_product is None:
        return None
    product, operation = trials.lineup.unknown_product
    if not isinstance(weight := product.operands[1].source, Weight) or weight.reshaped:
        return None
    live = [t.name for t in operation.node.inputs if t.name in trials.candidate.flow.level]
    present = fetched(trials.result(live[0])) if len(live) == 1 else None
    if present is None or len(weight.shape) != 2 or present.shape[-1:] != weight.shape[:1]:
        return None
    rows, columns = weight.shape
    if rows * max(weight.shape) > MOST_IN_MEMORY:
        return None
    # A last row of zeros gives the bias, if it has one.
    identity = np.eye(rows + 1, rows, dtype=present.dtype)[(None,) * (present.ndim - 2)]
    fed = Alteration(values={live[0]: constantly(trials.candidate.stepper.hold(identity))})
    steps = trials.candidate.flow.steps_of([operation.node])
    result = fetched(Trial(trials.candidate, steps, fed).value(steps[0].outputs[0]))
    if result is None or result.size != (rows + 1) * columns:
        return None
    table = result.reshape(rows + 1, columns).astype(np.float32)
    return weight, table[:-1] - table[-1]


def _with_weight(trials: Trials, weight: Weight, measured: Array) -> Alteration:
    stored = np.ascontiguousarray(measured.T if weight.order else measured, weight.constant.dtype)
    return Alteration(values={weight.name: constantly(trials.reference.stepper.hold(stored))})


def _reproduces(trials: Trials, weight: Weight, measured: Array) -> bool:
    """Whether the reference, given that weight, computes what the candidate does."""
    given = _with_weight(trials, weight, measured)
    end = trials.region.outputs[0].reference
    expected = fetched(Trial(trials.reference, trials.reference_steps, given).value(end))
    got = trials.results_on({})[1]
    if expected is None or got is None:
        return False
    return relative_error(expected, got) <= _LEFT * trials.region.created


def closeness(trials: Trials, narrow_float: str | None) -> Statement | None:
    """How near the two sides stay, if that holds from the smallest inputs to the largest."""
    inputs = {pair.reference: trials.array(pair.reference) for pair in trials.region.inputs}
    floats = {k: v for k, v in inputs.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"}
    size = max((value.size for value in floats.values()), default=0)
    if not size:
        return None
    reaches = [min(reach, _NARROW_REACH) if narrow_float else reach for reach in _REACHES]
    draws = range(min(-(-_SWEPT_ELEMENTS // size), _MOST_DRAWS))
    bar, gaps = None, []
    for sweep in (*([_drawn(floats, r, seed) for seed in draws] for r in reaches), [floats]):
        results = [trials.results_on(values) for values in sweep]
        if any(a is None or b is None or np.shape(a) != np.shape(b) for a, b in results):
            return None
        expected, got = (np.array(side, np.float64) for side in zip(*results, strict=True))
        if not (is_defined := np.isfinite(expected)).any():
            return None
        sizes = np.abs(expected[is_defined])
        bar = _CLOSE * np.quantile(sizes, 0.9) if bar is None else bar
        gap = np.abs(got - expected)[is_defined] - rounding(narrow_float) * sizes
        if not gap.max() <= bar:
            return None
        gaps.append(gap)
    # A gap that is the same everywhere is a shift, and no approximation.
    if gaps[0].min() > gaps[0].max() / 2:
        return None
    return Statement("stays_close", gap=max(gap.max() for gap in gaps), reach=reaches[-1])


def _drawn(like: dict[str, Array], reach: float, seed: int) -> dict[str, Array]:
    chance = np.random.default_rng(seed)
    return {k: np.asarray(chance.uniform(-reach, reach, v.shape), v.dtype) for k, v in like.items()}
