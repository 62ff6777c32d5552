"""What `check` returns."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from inspector.base.displayed import Report
from inspector.base.text import visible
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor

Severity: TypeAlias = Literal["error", "warning"]
Place: TypeAlias = Node | Tensor | None

WHOLE_MODEL = "model"


@dataclass(frozen=True)
class Problem:
    """An error stops the model from running or corrupts its results. All else is a warning.

    `where` is a node, a tensor or "model". `message` gives the cause, then the next step.
    """

    severity: Severity
    kind: str
    where: str
    message: str
    _place: Place = field(default=None, repr=False, compare=False)


def error(kind: str, place: Place, message: str) -> Problem:
    return Problem("error", kind, _name(place), message, place)


def warning(kind: str, place: Place, message: str) -> Problem:
    return Problem("warning", kind, _name(place), message, place)


def _name(place: Place) -> str:
    if place is None:
        return WHOLE_MODEL
    return place.label if isinstance(place, Node) else place.name


@dataclass(frozen=True, repr=False)
class Check(Report):
    """Errors come first. `notes` say what could not be checked."""

    name: str
    problems: tuple[Problem, ...]
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may be warnings."""
        return all(problem.severity != "error" for problem in self.problems)

    def __repr__(self) -> str:
        return f"Check ({visible(self.name)}): ok={self.ok}, {len(self.problems):,} problems"
