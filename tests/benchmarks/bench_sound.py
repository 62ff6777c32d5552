"""False alarms on sound conversions. `sound_conversions.py` has the method, and subsets."""

from tests.benchmarks.harness import Result
from tests.benchmarks.sound_conversions import LEAST_COVERAGE, LEAST_PAIRS, PAIRS, outcomes


def benchmark():
    found = list(outcomes(PAIRS))
    verdicts = [pair.verdict for pair in found]
    work = f"clean pairs, of {len(found)}"
    yield Result(work, verdicts.count("clean"), "count", at_least=LEAST_PAIRS)
    yield Result("pairs with a fault that plain runs confirm", verdicts.count("unsound"), "count")
    for kind in ("false_faults", "false_warnings"):
        pairs = sum(bool(getattr(pair, kind)) for pair in found)
        yield Result(f"pairs with {kind.replace('_', ' ')}", pairs, "count", at_most=0)
    worst = min((pair for pair in found if not pair.true_faults), key=lambda pair: pair.coverage)
    work = f"nodes in small regions, in the worst pair: {worst.name}"
    yield Result(work, worst.coverage, "share", at_least=LEAST_COVERAGE)
