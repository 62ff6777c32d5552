"""Holds what `compare` says of a case against what was planted."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import inspector
from tests.benchmarks.evidence import Evidence
from tests.benchmarks.planted.cases import Case
from tests.benchmarks.planted.subjects import CALIBRATED
from tests.benchmarks.sound_conversions import described

LARGEST_REGION = 12
# A region that creates this many times the error that it does without the fault is not rounding.
WELL_ABOVE = 4
_STRUCTURE = {"operator", "wiring", "nodes"}
# The kinds of proof that describe each kind of fault. A conversion may move a scalar into an
# attribute, and keeps a weight's size in its scale.
_DESCRIPTIONS = {
    "transposed weight": {"weight"},
    "scaled weight": {"weight", "scale"},
    "rolled weight": {"weight", "rows"},
    "overwritten rows": {"weight", "rows"},
    "wrong constant": {"weight", "scale", "attribute"},
    "wrong attribute": {"attribute"},
    "wrong operator": {"operator", "nodes"},
    "swapped inputs": {"wiring"},
    "wrong input": {"wiring", "operator"},
    "dropped node": _STRUCTURE,
    "extra node": _STRUCTURE,
    "several nodes for one": _STRUCTURE,
    "wrong scale": {"scale"},
    "wrong zero point": {"zero point"},
    "wrong packing": {"weight", "scale", "packing"},
}
_OF_RANGES = {"range", "scale", "zero point"}


@dataclass(frozen=True)
class Score:
    case: Case
    # Of the first culprit that holds the fault in a small region, counted from 1.
    rank: int | None
    is_proved: bool
    # It is proved to be a fault, and yet the candidate matches under a `max_error` of 1.
    is_passed: bool
    # Called rounding, where its effect is not well above the rounding at its place.
    is_faint: bool
    false_causes: list[str]
    # The first culprit, and the one that holds the fault.
    said: list[str]

    @property
    def is_hit(self) -> bool:
        return self.rank == 1


def score(case: Case) -> Score:
    result = _compared(case, case.candidate)
    holders = [culprit for culprit in result.culprits if _holds(culprit, case)]
    holder = next(filter(_is_small, holders), None)
    rank = next((k for k, c in enumerate(result.culprits, 1) if c is holder), None)
    false = list(_false_claims(case, result))
    is_faint = False
    is_proved = holder is not None and holder.proof is not None and _describes(holder, case)
    if holders and not is_proved and all(culprit.expected for culprit in holders):
        first = holders[0]
        rounding = _created_without_fault(case, first)
        is_faint = first.created <= WELL_ABOVE * rounding
        if not is_faint:
            false.append(f"rounding creates only {rounding:.2g} at {described(first)}")
    is_passed = is_proved and not holder.expected and _passes_loosely(case)
    shown = dict.fromkeys(map(described, (*result.culprits[:1], *holders[:1])))
    said = list(shown) or [result.failure or f"no culprit, and match is {result.match}"]
    return Score(case, rank, is_proved, is_passed, is_faint, false, said)


def _compared(case: Case, candidate: Path) -> inspector.Comparison:
    """onnxruntime's last level of optimisation breaks DINOv2 in float16, even with no fault."""
    given = case.file(case.reference), candidate, case.feeds
    result = inspector.compare(*given)
    if result.failure and Evidence(*given).confirms_failure():
        return inspector.compare(*given, optimize="extended")
    return result


def _passes_loosely(case: Case) -> bool:
    given = case.file(case.reference), case.candidate, case.feeds
    return inspector.compare(*given, max_error=1).match is True


def _holds(culprit, case: Case) -> bool:
    """Inside a body, a node's name is followed by its call or its pass."""
    sides = (
        (culprit.reference_nodes, case.reference_nodes),
        (culprit.candidate_nodes, case.candidate_nodes),
    )
    return any(label.partition("#")[0] in planted for labels, planted in sides for label in labels)


def _is_small(culprit) -> bool:
    return max(len(culprit.reference_nodes), len(culprit.candidate_nodes)) <= LARGEST_REGION


def _false_claims(case: Case, result) -> Iterator[str]:
    evidence = Evidence(case.file(case.reference), case.candidate, case.feeds)
    for culprit in result.culprits:
        if culprit.expected:
            if evidence.refutes_saturation(culprit):
                yield f"a Relu clips as much at {described(culprit)}"
        elif not _holds(culprit, case):
            if not evidence.confirms_fault(culprit):
                yield f"nothing was planted at {described(culprit)}"
        elif (
            culprit.proof
            and "kernel" in culprit.proof.kinds
            and not evidence.confirms_kernel(culprit)
        ):
            yield f"no kernel overflows at {described(culprit)}"
        elif culprit.proof and not _describes(culprit, case):
            yield f"a proof by {', '.join(culprit.proof.kinds)} at {described(culprit)}"


def _describes(culprit, case: Case) -> bool:
    # A processor's overflow may come on top of the fault.
    kinds = set(culprit.proof.kinds) - {"kernel"}
    fitting = _DESCRIPTIONS[case.kind] | ({"weight"} if case.in_weight else set())
    if case.variant in CALIBRATED and case.before_conversion:
        # The ranges were fitted to the faulty values, and a Relu has become a range.
        if kinds <= _OF_RANGES and "nodes" in fitting:
            return True
        kinds -= _OF_RANGES - fitting
    names_it = case.word in culprit.cause or kinds.isdisjoint({"attribute", "operator"})
    return bool(kinds) and kinds <= fitting and names_it


def _created_without_fault(case: Case, culprit) -> float:
    """The most that the clean conversion creates where the culprit ends or in its nodes."""
    clean = _compared(case, case.file(case.clean))
    ends = [pair.created for pair in clean.pairs if pair.reference == culprit.reference]
    nodes = set(culprit.reference_nodes)
    regions = [other.created for other in clean.culprits if nodes & set(other.reference_nodes)]
    return max(filter(None, ends + regions), default=0.0)
