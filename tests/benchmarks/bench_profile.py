"""The sum of a profile's kernels, beside a plain timed run of the same model."""

import inspector
from tests.benchmarks import unseen
from tests.benchmarks.harness import Result
from tests.support import zoo


def benchmark():
    for name, conversion in (("resnet18", "float"), ("resnet18", "qdq"), ("smollm2", "float")):
        path, feeds = zoo.model(name, conversion), zoo.inputs(name)
        total = inspector.cost(path, profile=True, inputs=feeds).seconds
        [plain] = unseen.latencies([path], feeds)
        work = f"{name}, {conversion}: time in kernels"
        yield Result(f"{work}, at most", total, "s", plain, "for a plain run", at_most=1.25)
        yield Result(f"{work}, at least", total, "s", plain, "for a plain run", at_least=0.75)
