"""Plants faults in real models, and scores the culprits and the causes that `compare` gives.

    python -m tests.benchmarks.planted_faults [--model M]... [--variant V]... [--kind K]...
                                              [--count N | --index N...] [--seed N] [--verbose]

The reference is the clean float model. The candidate has one fault and one conversion, and all its
inner names are scrambled. Half of the faults, and all of those that are fused, are planted before
the conversion.

A hit is a top culprit of at most 12 nodes on each side that holds the fault. A cause is false if
its proof does not describe the fault, if the fault is called rounding though it creates four times
the error that the clean conversion does there, or if a region without the fault is claimed as one.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence

from tests.benchmarks.harness import Result
from tests.benchmarks.planted.cases import KINDS, Case, case
from tests.benchmarks.planted.scores import Score, score
from tests.benchmarks.planted.subjects import SUBJECTS, VARIANTS

# The method was tuned on the faults of seeds 0 and 1, and without DINOv2.
SEED = 3
_LEAST_HITS = dict.fromkeys(VARIANTS, 0.95) | {"float": 0.98, "fused": 0.98}
_LEAST_PROVED = 0.9


def cases(
    models: Iterable[str] = SUBJECTS,
    variants: Sequence[str] = VARIANTS,
    kinds: Sequence[str | None] = (None,),
    indices: Sequence[int] | None = None,
    seed: int = SEED,
) -> Iterator[Case]:
    for model in models:
        for variant, count in SUBJECTS[model].counts.items():
            if variant in variants:
                places = ((index, kind) for index in indices or range(count) for kind in kinds)
                yield from filter(None, (case(model, variant, seed, *place) for place in places))


def scores(planted: Iterable[Case], verbose: bool = False) -> Iterator[Score]:
    """Each one that falls short is printed as it comes."""
    for found in map(score, planted):
        flaws = {
            f"MISSED (rank {found.rank})": not found.is_hit,
            "UNPROVED": not found.is_proved,
            "PASSED": found.is_passed,
            "faint": found.is_faint,
            f"{len(found.false_causes)} FALSE": found.false_causes,
        }
        if verbose or any(flaws.values()):
            made = found.case
            when = "before" if made.before_conversion else "after"
            title = f"{made.model}/{made.stem}: {made.kind} {made.word} at {made.place}, {when}"
            lines = [*found.said, *(f"false: {cause}" for cause in found.false_causes[:3])]
            verdict = ", ".join(flaw for flaw, holds in flaws.items() if holds) or "right"
            print(f"{title}: {verdict}", *lines, sep="\n    ", file=sys.stderr, flush=True)
        yield found


def results(found: Sequence[Score]) -> Iterator[Result]:
    for variant in VARIANTS:
        if group := [each for each in found if each.case.variant == variant]:
            hits = sum(each.is_hit for each in group)
            work = f"{variant}: the top culprit holds {hits} of {len(group)} faults"
            yield Result(work, hits / len(group), "share", at_least=_LEAST_HITS[variant])
    proved = sum(each.is_proved for each in found)
    work = f"{proved} of {len(found)} faults have a proved cause"
    yield Result(work, proved / len(found), "share", at_least=_LEAST_PROVED)
    false = sum(bool(each.false_causes) for each in found)
    yield Result("comparisons with a false cause", false, "count", at_most=0)
    passed = sum(each.is_passed for each in found)
    yield Result("proved faults that match under --max-error 1", passed, "count", at_most=0)
    faint = sum(each.is_faint for each in found)
    yield Result("faults called rounding that are no larger than rounding", faint, "count")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", action="append", choices=SUBJECTS)
    parser.add_argument("--variant", action="append", choices=VARIANTS)
    parser.add_argument("--kind", action="append", choices=KINDS)
    parser.add_argument("--count", type=int, help="faults for each model, variant and given kind")
    parser.add_argument("--index", type=int, action="append", help="the case of this number")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--verbose", action="store_true", help="also print what is right")
    args = parser.parse_args()
    indices = args.index or range(args.count or 0)
    chosen = args.model or SUBJECTS, args.variant or VARIANTS, args.kind or [None]
    found = list(scores(cases(*chosen, indices, args.seed), args.verbose))
    if not found:
        parser.error("those models have no such cases")
    figures = list(results(found))
    for figure in figures:
        amount = format(figure.ours, ".1%" if figure.unit == "share" else "d")
        print(f"{amount:>6}  {figure.work}{', MISSED' * (figure.met is False)}")
    return int(any(figure.met is False for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
