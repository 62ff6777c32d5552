"""Workloads: the samples that both sides are run on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

# Tensors, sequences and maps, by name.
Values: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Sample:
    """The inputs of one run, in the names, types and layouts of the side that gets it."""

    # Where it came from: a file, a place in one, or "generated".
    label: str
    feeds: Values
    # A candidate is told what the reference gave.
    expected: Values | None = None


# It is gone through more than once.
Workload: TypeAlias = Collection[Sample]
