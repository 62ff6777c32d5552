"""The sum of a profile's kernels, beside a plain timed run of the same model."""

from statistics import median

import inspector
from tests.benchmarks import unseen
from tests.benchmarks.harness import Result
from tests.support import zoo

_TURNS = 3


def benchmark():
    for name, conversion in (("resnet18", "float"), ("resnet18", "qdq"), ("smollm2", "float")):
        path, feeds = zoo.model(name, conversion), zoo.inputs(name)
        # They take turns, so that a busy moment does not fall on one alone.
        turns = [
            (
                inspector.cost(path, profile=True, inputs=feeds).seconds,
                *unseen.latencies([path], feeds, 4),
            )
            for _ in range(_TURNS)
        ]
        total, plain = map(median, zip(*turns, strict=True))
        work = f"{name}, {conversion}: time in kernels"
        yield Result(f"{work}, at most", total, "s", plain, "for a plain run", at_most=1.25)
        yield Result(f"{work}, at least", total, "s", plain, "for a plain run", at_least=0.75)
