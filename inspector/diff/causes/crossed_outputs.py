"""Outputs that have the right values under each other's names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from inspector.diff.findings import Suspect
from inspector.diff.measures.nearness import value_error
from inspector.diff.outputs.whole import Outputs
from inspector.diff.results import Proof


def with_crossed_outputs(suspects: Sequence[Suspect], outputs: Outputs) -> list[Suspect]:
    """Such a region is held against another branch, whose weights would all seem to differ."""
    failing = {
        pair.reference: pair.candidate
        for pair in outputs.pairs
        if not pair.match and pair.reference in outputs.expected and pair.candidate in outputs.got
    }

    @cache
    def held(name: str) -> tuple[float, str] | None:
        """The error against the other output that the partner of `name` holds, and its name."""
        got = outputs.got[failing[name]]
        errors = {other: value_error(outputs.expected[other], got) for other in failing}
        error, other = min((error, other) for other, error in errors.items())
        return (error, other) if error < min(errors[name], 1) / 10 else None

    def told(suspect: Suspect) -> Suspect:
        culprit = suspect.culprit
        if culprit.expected or failing.get(culprit.reference) != culprit.candidate:
            return suspect
        # If the other output is in its place, this one has lost a step, and is not misnamed.
        if (found := held(culprit.reference)) is None or held(found[1]) is None:
            return suspect
        error, other = found
        cause = (
            f"The outputs are mixed up: {culprit.candidate!r} holds the values of the reference's "
            f"{other!r}. Check the order of their names."
        )
        proof = Proof(f"{other!r} as its partner", error, ("wiring",), culprit.candidate_nodes)
        crossed = replace(culprit, cause=cause, proof=proof, untested=())
        return suspect._replace(culprit=crossed, weights=())

    return list(map(told, suspects))
