"""A PyTorch module against its export: how often the culprit is the changed line, and how fast.

`python -m tests.benchmarks.bench_pytorch SEED [ARCHITECTURE...]` lists the misses of one seed.
"""

import logging
import sys
import time
import warnings
from collections import Counter

import inspector
from inspector.analysis.source_lines import source_of
from tests.benchmarks.code_changes import changes
from tests.benchmarks.harness import Result
from tests.support import architectures
from tests.support.architectures import ARCHITECTURES, EXPORTERS

SEED = 11
_PER_KIND = 2
# The kinds of proof that are true of each kind of change. An exporter folds what is computed from
# constants, so an edit there shows as a weight.
_OTHER_CODE = {"operator", "nodes", "weight"}
_TRUE_KINDS = {
    **{kind: {"weight", "rows"} for kind in ("weight", "bias", "statistics", "scale")},
    **{kind: {"attribute", "weight"} for kind in ("epsilon", "window", "axis")},
    **dict.fromkeys(("operator", "function", "added step"), _OTHER_CODE),
    **{kind: _OTHER_CODE | {"attribute"} for kind in ("activation", "training")},
    "order": {"wiring", "weight"},
}


def benchmark():
    tally, peer = Counter(), Counter()
    for name in ARCHITECTURES:
        tally += scores(name, SEED)
        peer += peer_scores(name, SEED)
    count, sound = tally["comparisons"], 2 * len(ARCHITECTURES)
    yield Result("changes, each under both exporters", count / 2, "count", at_least=60)
    for key, target in (("module", 0.95), ("line", 0.9), ("proved cause", None)):
        work = f"{tally[key]} of {count} top culprits have the right {key}"
        yield Result(work, tally[key] / count, "share", at_least=target)
    yield Result("false causes", tally["false"], "count", at_most=0)
    yield Result(
        f"culprits or mismatches in {sound} sound exports", tally["sound"], "count", at_most=0
    )
    work = f"verify_onnx_program flags {peer['found']} of {peer['changes']} changes"
    yield Result(work, peer["found"] / peer["changes"], "share")
    seconds = tally["seconds"] / count, peer["seconds"] / peer["changes"]
    yield Result("one comparison, on average", seconds[0], "s", seconds[1], "verify_onnx_program")


def scores(name, seed) -> Counter:
    module, example, tally = architectures.module(name), architectures.example(name), Counter()
    chosen = list(changes(module, example, _PER_KIND, seed))
    for exporter in EXPORTERS:
        export = architectures.exported(name, exporter)
        sound = inspector.compare(module, export, example)
        tally["sound"] += len(sound.culprits) or not sound.match
        for change in chosen:
            start = time.perf_counter()
            with change.made():
                comparison = inspector.compare(module, export, example)
            marks = _marks(change, comparison)
            tally.update(marks, comparisons=1, seconds=time.perf_counter() - start)
            if marks["false"] or not (marks["line"] and marks["proved cause"]):
                found = [(c.source, c.cause) for c in comparison.culprits[:2]]
                print(name, exporter, change, marks, found, sep="\n  ", file=sys.stderr)
    return tally


def _marks(change, comparison) -> dict[str, int]:
    top = comparison.culprits[0] if comparison.culprits else None
    source = top and top.source
    has_module = source is not None and source.module == change.module
    false = [c for c in comparison.culprits if c.proof and not _is_true(c, change, comparison)]
    return {
        "module": int(has_module),
        "line": int(has_module and (source.file, source.line) == (change.file, change.line)),
        "proved cause": int(top is not None and top.proof is not None and top not in false),
        "false": len(false),
    }


def _is_true(culprit, change, comparison) -> bool:
    """It is of the change's kind, and its region has a call of the changed module."""
    calls = [source_of(comparison._reference_model.node(n)) for n in culprit.reference_nodes]
    return (
        any(call and call.module == change.module for call in (culprit.source, *calls))
        and set(culprit.proof.kinds) <= _TRUE_KINDS[change.kind]
        and ("training mode" in culprit.cause) == (change.kind == "training")
    )


def peer_scores(name, seed) -> Counter:
    """It is given the program that the dynamo exporter returned, while the module is changed."""
    from torch.onnx.verification import verify_onnx_program

    logging.disable(logging.WARNING)
    module, example, tally = architectures.module(name), architectures.example(name), Counter()
    program = architectures.export(name, "dynamo", made=module)
    for change in changes(module, example, _PER_KIND, seed):
        start = time.perf_counter()
        with change.made(), warnings.catch_warnings(action="ignore"):
            found = verify_onnx_program(program, example, compare_intermediates=True)
        flagged = any(1e-3 < value.max_abs_diff < 1e30 for value in found)
        tally.update(changes=1, found=int(flagged), seconds=time.perf_counter() - start)
    return tally


if __name__ == "__main__":
    print(sum((scores(n, int(sys.argv[1])) for n in sys.argv[2:] or ARCHITECTURES), Counter()))
