"""How often the culprit is the planted fault. `planted_faults.py` has the method, and subsets."""

from tests.benchmarks.planted_faults import cases, results, scores


def benchmark():
    yield from results(list(scores(cases())))
