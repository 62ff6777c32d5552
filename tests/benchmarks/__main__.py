"""Run the benchmarks and print one Markdown table. Exits 1 if a target is missed."""

import argparse
import compileall
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks.table import rows_of, table

# These have no target for time, so they share the cores. The longest come first.
_UNTIMED = (
    "faults",
    "random_pairs",
    "sound",
    "litert",
    "openvino",
    "pytorch",
    "pytorch_peer",
    "openvino_kernels",
    "repair_language",
    "oracles",
    "hard_pairs",
    "notebook",
)


def main() -> int:
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark {unknown[0]!r}. Choose from: {', '.join(known)}")

    # pip compiles what it installs, but not an editable checkout.
    compileall.compile_dir(Path(__file__).parents[2] / "inspector", quiet=1)
    rows = _rows([name for name in _UNTIMED if name in names], at_once=2)
    rows += _rows([name for name in names if name not in _UNTIMED], at_once=1)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(table(rows))
    return int(any(row[-1] in ("MISSED", "FAILED") for row in rows))


def _rows(names: list[str], at_once: int) -> list[tuple[str, ...]]:
    # In a process each, so that what one has imported or set up cannot slow the next.
    with ProcessPoolExecutor(at_once, max_tasks_per_child=1) as pool:
        return [row for rows in pool.map(rows_of, names) for row in rows]


if __name__ == "__main__":
    sys.exit(main())
