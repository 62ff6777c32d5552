"""Outputs that have the right values under each other's names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from inspector.diff.causes.cause import Cause, PassedTrial
from inspector.diff.measures.nearness import value_error
from inspector.diff.statement import Statement


def with_crossed_outputs(
    causes: Sequence[Cause], expected: Mapping[str, Any], got: Mapping[str, Any]
) -> list[Cause]:
    """Such a region is held against another branch, whose weights would all seem to differ.

    `expected` and `got` are the outputs, both by the reference's names.
    """

    @cache
    def held(name: str) -> tuple[float, str] | None:
        """The error against the other output that the partner of `name` holds, and its name."""
        errors = {
            other: value_error(expected[other], got[name]) for other in expected if other in got
        }
        error, other = min((error, other) for other, error in errors.items())
        return (error, other) if error < min(errors[name], 1) / 10 else None

    def told(cause: Cause) -> Cause:
        end = cause.region.outputs[0]
        if cause.is_rounding or end.reference not in expected.keys() & got.keys():
            return cause
        # If the other output is in its place, this one has lost a node, and is not misnamed.
        if (found := held(end.reference)) is None or held(found[1]) is None:
            return cause
        error, other = found
        said = Statement("crossed", output=end.candidate, other=other)
        undone = Statement("other_partner", other=other)
        proof = PassedTrial(undone, error, ("wiring",), cause.region.candidate_nodes)
        return replace(cause, kind="fault", statements=[said], proof=proof, untested=(), weights=())

    return list(map(told, causes))
