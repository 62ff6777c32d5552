"""The outcome of pairing: the pairs, and the error that is created at each."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from inspector.diff.pairs import TensorPair
from inspector.runtime.connection import ModelError, Reply


@dataclass(frozen=True)
class Pairing:
    """The pairs and their errors.

    All by the candidate's name, in the order in which the pairs were made.
    """

    pairs: Mapping[str, TensorPair]
    # The error of the candidate's value when all before it was the reference's. The child may
    # still be working on it.
    errors: Mapping[str, Reply | float]
    # Those that the same nodes make as in the reference, so that they hold its very value.
    same: Set[str] = frozenset()
    # Those that the interfaces or the user settled.
    given: Set[str] = frozenset()

    def created(self, name: str) -> float | None:
        """The error that is created at a tensor. None if it could not be run."""
        error = self.errors.get(name)
        try:
            return error.result() if isinstance(error, Reply) else error
        except ModelError:
            return None
