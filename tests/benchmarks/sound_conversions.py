"""Compares real models with sound conversions of them, and counts what `compare` gets wrong.

    python -m tests.benchmarks.sound_conversions [PATTERN]... [--skip PATTERN]... [--seed N]

A pattern, such as 'resnet18-*' or '*-float16', picks pairs by name. Each is compared under a
goal that plain runs show it to meet. A pair is clean if it matches, gets no claimed fault
and no false warning, and 90% of the nodes of both models lie in small regions.
A real tool can do real harm. Where plain runs confirm a claimed fault, the pair is unsound: it
counts neither as clean nor as wrong.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch

import inspector
from tests.benchmarks.evidence import Evidence
from tests.support import zoo

LEAST_PAIRS = 30
LEAST_COVERAGE = 0.9
# The method was tuned on the samples of seed 0, and without DINOv2.
SEED = 3
_CONVERSIONS = {
    "resnet18": "qdq qdq-per-channel qoperator dynamic float16 onnxslim fused nncf qdq-repaired",
    "minilm": (
        "qdq-products qoperator-products dynamic int4 float16 onnxslim optimiser fused "
        "nncf-smoothed bnb4 float8-by-peak o3 dynamic-repaired"
    ),
    "distilgpt2": "dynamic float16 onnxslim optimiser",
    "distilgpt2-merged": "dynamic",
    "smollm2": "int4 genai genai-int4",
    "smollm2-short": "dynamic onnxslim fused",
    "detr": "dynamic float16 onnxslim",
    "yolo": "qdq-products qoperator-products dynamic float16 onnxslim",
    "trees": "fused",
    "dinov2": "qdq-products dynamic int4 float16 onnxslim optimiser",
}
PAIRS = {
    f"{model}-{conversion}": (model, conversion)
    for model, conversions in _CONVERSIONS.items()
    for conversion in conversions.split()
}


@dataclass(frozen=True)
class Outcome:
    name: str
    coverage: float
    false_faults: list[str]
    true_faults: list[str]
    false_warnings: list[str]
    true_warnings: list[str]

    @property
    def verdict(self) -> str:
        if self.false_faults or self.false_warnings:
            return "WRONG"
        if self.true_faults:
            return "unsound"
        return "clean" if self.coverage >= LEAST_COVERAGE else "WRONG"


def outcome(name: str, seed: int) -> Outcome:
    model, conversion = PAIRS[name]
    paths, feeds = (zoo.model(model), zoo.model(model, conversion)), zoo.inputs(model, seed)
    evidence = Evidence(*paths, feeds)
    result = inspector.compare(*paths, feeds, **_goal(evidence))
    faults, warnings = {True: [], False: []}, {True: [], False: []}
    for culprit in result.culprits:
        if culprit.kind in ("fault", "unexplained"):
            faults[evidence.confirms_fault(culprit)].append(described(culprit))
        elif evidence.refutes_saturation(culprit):
            faults[False].append(described(culprit))
    for warning in result.warnings:
        warnings[evidence.confirms_warning(warning, result)].append(warning)
    if result.failure:
        faults[evidence.confirms_failure()].append(result.failure)
    elif not result.match and not faults[True]:
        faults[False] += [reason.message for reason in result.reasons]
    coverage = small_region_share(result)
    return Outcome(name, coverage, faults[False], faults[True], warnings[False], warnings[True])


def _goal(evidence: Evidence) -> dict[str, float]:
    if evidence.confirms_failure():
        return {}
    # Rounding changes which boxes a detector keeps, and so the shapes of its outputs.
    if (share := evidence.box_agreement) is not None:
        return {"min_boxes": 0.99 * share}
    return {"max_error": 2 * evidence.largest_error + 1e-4}


def small_region_share(result: inspector.Comparison) -> float:
    """Of the side that has less. With no pair but the outputs, the one region is the model."""
    if result.coverage is None or len(result.pairs) <= len(result.outputs):
        return 0.0
    return min(result.coverage.reference, result.coverage.candidate)


def described(culprit) -> str:
    sides = (culprit.reference_nodes, culprit.candidate_nodes)
    nodes = " | ".join(" ".join(side[:3]) + " …" * (len(side) > 3) for side in sides)
    return f"[{nodes}] created {culprit.created:.2g}: {culprit.cause}"


def outcomes(names: Iterable[str], seed: int = SEED, shown: int = 3) -> Iterator[Outcome]:
    """Each is printed as it comes, with `shown` sentences of each kind."""
    for name in names:
        found = outcome(name, seed)
        lines = [f"{found.verdict:8} {name:28} {found.coverage:4.0%} in small regions"]
        for kind in ("false_faults", "false_warnings", "true_faults", "true_warnings"):
            sentences = getattr(found, kind)
            if sentences:
                lines[0] += f", {len(sentences)} {kind.replace('_', ' ')}"
            lines += [f"    {kind[:-1].replace('_', ' ')}: {text}" for text in sentences[:shown]]
        print(*lines, sep="\n", file=sys.stderr, flush=True)
        yield found


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--skip", action="append", default=[], metavar="PATTERN")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--shown", type=int, default=3, help="sentences of each kind, for a pair")
    args = parser.parse_args()
    names = [
        name
        for name in PAIRS
        if any(fnmatch(name, pattern) for pattern in args.patterns)
        and not any(fnmatch(name, pattern) for pattern in args.skip)
    ]
    if not names:
        parser.error(f"no such pair. Choose from: {', '.join(PAIRS)}")
    verdicts = [found.verdict for found in outcomes(names, args.seed, args.shown)]
    print(", ".join(f"{verdicts.count(word)} {word}" for word in ("clean", "unsound", "WRONG")))
    return int("WRONG" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
