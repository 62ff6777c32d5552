"""A PyTorch module against its export: how often the culprit is the changed line, and how fast.

`python -m tests.benchmarks.bench_pytorch SEED [ARCHITECTURE...]` lists the misses of one seed.
"""

import sys
import time
from collections import Counter

import inspector
from inspector.analysis.source_lines import source_of
from tests.benchmarks.code_changes import changes
from tests.benchmarks.harness import Result
from tests.support import architectures
from tests.support.architectures import ARCHITECTURES, EXPORTERS

SEED = 11
PER_KIND = 2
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
    tally = sum((scores(name, SEED) for name in ARCHITECTURES), Counter())
    count, sound = tally["comparisons"], 2 * len(ARCHITECTURES)
    yield Result("changes, each under both exporters", count / 2, "count", at_least=60)
    for key, target in (("module", 0.95), ("line", 0.9), ("proved cause", None)):
        work = f"{tally[key]} of {count} top culprits have the right {key}"
        yield Result(work, tally[key] / count, "share", at_least=target)
    yield Result("false causes", tally["false"], "count", at_most=0)
    yield Result(
        f"culprits or mismatches in {sound} sound exports", tally["sound"], "count", at_most=0
    )
    yield Result("one comparison, on average", tally["seconds"] / count)


def scores(name, seed) -> Counter:
    module, example, tally = architectures.module(name), architectures.example(name), Counter()
    chosen = list(changes(module, example, PER_KIND, seed))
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


if __name__ == "__main__":
    print(sum((scores(n, int(sys.argv[1])) for n in sys.argv[2:] or ARCHITECTURES), Counter()))
