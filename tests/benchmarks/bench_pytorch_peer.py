"""What torch's own verifier finds of the same changes, and how long it takes.

It runs the `ExportedProgram`, which shares the module's parameters but not its code or settings.
For each value, it loads the export again and collects all of Python's garbage twice.
"""

import gc
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import onnx_ir as ir
from torch.onnx.verification import verify_onnx_program

from tests.benchmarks.bench_pytorch import PER_KIND, SEED
from tests.benchmarks.code_changes import changes
from tests.benchmarks.harness import Result
from tests.support import architectures
from tests.support.conversions import quietly

_STORED = ("weight", "bias", "statistics")
# Ten times the most by which a value of a sound export is off.
_NOTABLE = 1e-3
# A call as it comes would take minutes on the others.
_SMALLEST = "resnet"


def benchmark():
    total = Counter()
    for name in architectures.ARCHITECTURES:
        total.update(tally := peer_scores(name, SEED))
        yield _share(f"{name}: verify_onnx_program flags", tally, "changes")
        work = f"{name}: one call of it, on {tally['values']} values"
        yield Result(f"{work}, with the garbage collector frozen", tally["seconds"])
        if name == _SMALLEST:
            yield Result(f"{work}, as it comes", tally["plain seconds"])
    for which in ("changes", "changes to stored tensors", "changes to code or settings"):
        yield _share("in all, it flags", total, which)
    yield Result("unchanged modules that it flags", total["sound"], "count")


def _share(start, tally, which) -> Result:
    found, count = tally["found", which], tally[which]
    return Result(f"{start} {found} of {count} {which}", found / count, "share")


def peer_scores(name, seed) -> Counter:
    """It is given the program that the dynamo exporter returned, while the module is changed."""
    module, example, tally = architectures.module(name), architectures.example(name), Counter()
    program = _with_own_weights(architectures.export(name, "dynamo", made=module))

    def verified():
        start = time.perf_counter()
        with quietly():
            values = verify_onnx_program(program, example, compare_intermediates=True)
        is_flagged = any(not value.max_abs_diff <= _NOTABLE for value in values)
        return is_flagged, len(values), time.perf_counter() - start

    if name == _SMALLEST:
        *_, tally["plain seconds"] = verified()
    # The export and its inputs never change, so only the first call, which is timed, computes them.
    compute = program.compute_values
    computed = cache(lambda *names: compute(names, example))
    program.compute_values = lambda names, _: computed(*names)
    with _frozen_collector():
        tally["sound"], tally["values"], tally["seconds"] = verified()
        for change in changes(module, example, PER_KIND, seed):
            with change.made():
                is_flagged, *_ = verified()
            kind = "stored tensors" if change.kind in _STORED else "code or settings"
            for which in ("changes", f"changes to {kind}"):
                tally.update({which: 1, ("found", which): int(is_flagged)})
    return tally


def _with_own_weights(program):
    """The program as if it were saved. Else a change to a parameter would reach both its sides."""
    for value in program.model.graph.initializers.values():
        value.const_value = ir.tensor(value.const_value.numpy().copy(), name=value.name)
    return program


@contextmanager
def _frozen_collector() -> Iterator[None]:
    """Collections then pass over what torch and transformers hold, which is most of their cost."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
