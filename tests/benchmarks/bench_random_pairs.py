"""Random graphs against their equal rewrites and against one changed node. Nothing is timed."""

from tests.benchmarks.harness import Result
from tests.random_pairs import SEEDS, count_wrong


def benchmark():
    wrong = count_wrong(range(SEEDS))
    yield Result(f"random graphs with a wrong answer, of {SEEDS:,}", wrong, "count", at_most=0)
