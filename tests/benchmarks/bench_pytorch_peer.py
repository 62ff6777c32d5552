"""What torch's own verifier finds of the same changes. It is slow: it loads a model a node."""

import logging
import time
import warnings
from collections import Counter

from torch.onnx.verification import verify_onnx_program

from tests.benchmarks.bench_pytorch import PER_KIND, SEED
from tests.benchmarks.code_changes import changes
from tests.benchmarks.harness import Result
from tests.support import architectures


def benchmark():
    for name in architectures.ARCHITECTURES:
        tally = peer_scores(name, SEED)
        work = f"{name}: verify_onnx_program flags {tally['found']} of {tally['changes']} changes"
        yield Result(work, tally["found"] / tally["changes"], "share")
        yield Result(f"{name}: one call of it, on average", tally["seconds"] / tally["changes"])


def peer_scores(name, seed) -> Counter:
    """It is given the program that the dynamo exporter returned, while the module is changed."""
    logging.disable(logging.WARNING)
    module, example, tally = architectures.module(name), architectures.example(name), Counter()
    program = architectures.export(name, "dynamo", made=module)
    for change in changes(module, example, PER_KIND, seed):
        start = time.perf_counter()
        with change.made(), warnings.catch_warnings(action="ignore"):
            found = verify_onnx_program(program, example, compare_intermediates=True)
        flagged = any(1e-3 < value.max_abs_diff < 1e30 for value in found)
        tally.update(changes=1, found=int(flagged), seconds=time.perf_counter() - start)
    return tally
