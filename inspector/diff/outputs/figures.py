"""Each output's tally on a sample, and the figures that users see of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.diff.measures.nearness import (
    is_spoilt,
    leaves_of,
    rows_compared,
    value_error,
    values_match,
)
from inspector.diff.measures.tally import Tally
from inspector.diff.measures.tolerances import Tolerance
from inspector.diff.outputs.standard import Standard
from inspector.diff.pairs import TensorPair
from inspector.diff.results import OutputPair
from inspector.graph.value_type import name_of_dtype
from inspector.helpers.differences import max_diff
from inspector.helpers.distance import Distance
from inspector.runtime.inputs.entries import Sample, Values


def tallied(standard: Standard, sample: Sample, got: Values, batch: int = 1) -> dict[str, Tally]:
    """The tallies of the outputs that both sides have. A run node by node may lack some.

    With a `batch` above 1, each row is a sample of its own.
    """
    expected, forms, turned = sample.expected or {}, {}, {}
    greedy = standard.greedy if sample.step else None
    for pair in standard.interface.outputs:
        # After the prompt, a cache is judged by what it does to the other outputs.
        is_spared = greedy is not None and pair.reference in standard.caches
        if pair.reference in expected and pair.candidate in got and not is_spared:
            both = expected[pair.reference], got[pair.candidate]
            relation = pair.checked(*both).relation
            turned[pair.reference] = both[0], relation.to_reference(both[1])
            if batch > 1:
                both = both[0][:1], both[1][:1]
            forms[pair.reference] = _forms(*both) | {"axes": relation.axes}
    if greedy is not None and greedy.rereads:
        # With no cache, the earlier tokens come again at every step.
        turned = {name: (_last(a), _last(b)) for name, (a, b) in turned.items()}
    tallies, compared = standard.meter.measured(sample, turned, batch)
    for name, tally in tallies.items():
        tally.forms = forms[name]
        _add_nearness(tally, *compared[name], standard.tolerances[name])
    return tallies


def pair_of(pair: TensorPair, tally: Tally, match: bool, judged: bool) -> OutputPair:
    measures, along_last = tally.measures(), tally.mean("_argmax")
    return OutputPair(
        pair.reference,
        pair.candidate,
        pair.paired_by,
        *tally.distance,
        error=tally.error,
        created=None,
        match=match,
        judged=judged,
        cosine=tally.cosine,
        argmax_agreement=None if along_last is None else measures.get("top1", along_last),
        measures=measures,
        **tally.forms,
    )


def _add_nearness(tally: Tally, expected: Any, got: Any, tolerance: Tolerance) -> None:
    is_replaced = tolerance.has_only_goals
    if tally.batch > 1:
        errors, are_near = rows_compared(expected, got, tolerance)
    else:
        errors = np.array([value_error(expected, got)])
        are_near = np.array([is_replaced or values_match(expected, got, tolerance)])
    if is_replaced:
        are_near[:] = True
        # A goal would overlook an infinity in the place of the best score, or a NaN in few rows.
        for row in np.flatnonzero(np.isinf(errors)).tolist():
            both = (expected[[row]], got[[row]]) if tally.batch > 1 else (expected, got)
            are_near[row] = not is_spoilt(*both)
    tally.error, tally.is_near = float(errors.max()), bool(are_near.all())
    tally.distance = Distance(**max_diff(expected, got))
    leaves = leaves_of(expected, got)
    with np.errstate(all="ignore"):
        tally.add("_squared", errors * errors)
        tally.add("_near", are_near)
        is_filled = leaves is None or any(_has_number(side) for both in leaves for side in both)
        tally.add("_filled", np.full(tally.batch, is_filled))
        if leaves and len(leaves) == 1:
            _add_likeness(tally, *leaves[0])


def _add_likeness(tally: Tally, expected: NDArray[Any], got: NDArray[Any]) -> None:
    if expected.dtype.kind not in "fiu" or got.dtype == object or expected.size < 2 * tally.batch:
        return
    first, second = expected.reshape(tally.batch, -1), got.reshape(tally.batch, -1)
    dot, *squares = (
        np.einsum("ij,ij->i", a, b, dtype=np.float64, casting="unsafe")
        for a, b in ((first, second), (first, first), (second, second))
    )
    cosines = dot / np.sqrt(squares[0]) / np.sqrt(squares[1])
    if (cosines := cosines[np.isfinite(cosines)]).size:
        tally.cosine = max(-1.0, min(float(cosines.min()), 1.0))
    if (expected.dtype.kind == "f" or expected.itemsize == 1) and expected.shape[-1] > 1:
        tally.add("_argmax", expected.argmax(-1) == got.argmax(-1))


def _has_number(value: NDArray[Any]) -> bool:
    if not value.size or value.dtype.kind not in "fV":
        return bool(value.size)
    return bool(np.isfinite(value.flat[0]) or np.isfinite(value).any())


def _last(value: Any) -> Any:
    return value[:, -1:] if getattr(value, "ndim", 0) == 3 else value


def _forms(expected: Any, got: Any) -> dict[str, Any]:
    return {
        "reference_dtype": _type_name(expected),
        "candidate_dtype": _type_name(got),
        "reference_shape": getattr(expected, "shape", None),
        "candidate_shape": getattr(got, "shape", None),
    }


def _type_name(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return name_of_dtype(value.dtype) or ""
    if isinstance(value, list):
        return "sequence"
    return "map" if isinstance(value, dict) else "optional"
