"""Warnings and notes: what a reader must know to trust the figures."""

from collections.abc import Sequence
from typing import NamedTuple


class Caveats(NamedTuple):
    """The warnings and notes that go with a comparison."""

    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    # Why it is a mismatch, though each judged output passes.
    objection: str = ""
