"""Ten times the nodes must take about ten times as long, and a huge weight little memory."""

from collections.abc import Iterator

from tests.benchmarks.harness import Result, inspector, measure
from tests.support import models


def benchmark() -> Iterator[Result]:
    small, large = models.chain_model_path(10_000), models.chain_model_path(100_000)
    for command in ("list", "check", "cost"):
        few, many = measure(inspector(command, small), inspector(command, large), repeats=1)
        work = f"{command} of 100,000 nodes"
        yield Result(work, many.seconds, "s", few.seconds, "10,000 nodes", at_most=12)

    path = models.large_model(layers=1, width=16384)
    shown, checked = measure(
        inspector("show", path, "layers.0.weight"), inspector("check", path), repeats=1
    )
    yield Result("statistics of a 1 GB weight, memory", shown.peak_bytes, "bytes", at_most=300e6)
    yield Result("statistics of a 1 GB weight", shown.seconds)
    yield Result("check of a 1 GB weight, memory", checked.peak_bytes, "bytes", at_most=300e6)
