"""Weighs the evidence about one region."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.diff.causes.operations import Step
from inspector.diff.causes.precision import narrow_float_cause, quantisation_cause
from inspector.diff.causes.structure import Structure
from inspector.diff.regions.region import Region
from inspector.graph.model import Model
from inspector.graph.value_type import shape_text

_MOST_SENTENCES = 2
# A pattern in the results must account for all but this share of their difference.
_UNEXPLAINED = 0.01


@dataclass(frozen=True)
class Cause:
    sentence: str
    # Quantisation or a narrow float accounts for the error, and nothing else differs.
    expected: bool = False
    found: bool = True


def find_cause(
    region: Region,
    values: Mapping[str, Any],
    got: Callable[[], Any],
    reference: Model,
    candidate: Model,
) -> Cause:
    """`values` are the reference's. `got` gives what the candidate's side makes of them."""
    structure = Structure(region, reference, candidate)
    findings = list(dict.fromkeys(structure.findings()))
    if decisive := [finding.sentence for finding in findings if finding.decisive]:
        return Cause(" ".join(decisive[:_MOST_SENTENCES]))
    precision = quantisation_cause(region, values) or narrow_float_cause(region, values)
    if precision is not None:
        clipped = [finding.sentence for finding in findings if "is clipped at" in finding.sentence]
        return Cause(next(iter(clipped), precision), expected=True)
    if findings:
        return Cause(findings[0].sentence)
    sentences = (
        "No cause was found.",
        _operators(structure.ours, structure.theirs),
        _symptom(values.get(region.outputs[0].reference), got()) if region.outputs else None,
    )
    return Cause(" ".join(filter(None, sentences)), found=False)


def _operators(ours: Sequence[Step], theirs: Sequence[Step]) -> str | None:
    first, second = ([step.op for step in steps if not step.built_in] for steps in (ours, theirs))
    if sorted(first) == sorted(second) or not (first and second):
        return None
    return f"The candidate has {_few(second)} for {_few(first)}."


def _few(ops: list[str]) -> str:
    return ", ".join(ops) if len(ops) <= 4 else f"{len(ops)} nodes"


def _symptom(expected: Any, got: Any) -> str | None:
    """A pattern in the results, which may point the way."""
    if not all(isinstance(v, np.ndarray) and v.dtype.kind in "fV" for v in (expected, got)):
        return None
    if expected.shape != got.shape:
        return f"Its result has shape {shape_text(got.shape)}, not {shape_text(expected.shape)}."
    x, y = (as_native(value).astype(np.float64).ravel() for value in (expected, got))
    if not np.isfinite(y).all():
        return "Its result is NaN or infinite." if np.isfinite(x).all() else None
    if not np.isfinite(x).all() or not x.any():
        return None
    room = np.linalg.norm(y - x) * _UNEXPLAINED
    factor, shift = (x @ y) / (x @ x), np.mean(y - x)
    if np.linalg.norm(y - factor * x) < room:
        return f"Its result is {factor:.5g} times the reference's."
    if np.linalg.norm(y - x - shift) < room:
        return f"Its result is shifted by {shift:+.3g}."
    return None
