"""The outcome of pairing: the links, and the error that is created at each."""

from dataclasses import dataclass, field

from inspector.diff.links import Link
from inspector.runtime.connection import ModelError, Reply


@dataclass
class Pairing:
    """The links and their errors.

    All by the candidate's name, in the order in which the links were made.
    """

    links: dict[str, Link] = field(default_factory=dict)
    # The error of the candidate's value when all before it was the reference's. The child may
    # still be working on it.
    errors: dict[str, Reply | float] = field(default_factory=dict)
    # Those that the same nodes make as in the reference, so that they hold its very value.
    same: set[str] = field(default_factory=set)
    # Those that the interfaces or the user settled.
    given: set[str] = field(default_factory=set)

    def created(self, name: str) -> float | None:
        """The error that is created at a tensor. None if it could not be run."""
        error = self.errors.get(name)
        try:
            return error.result() if isinstance(error, Reply) else error
        except ModelError:
            return None
