"""The problems of a model, errors first."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from inspector.analysis.checks.results import Check, Problem
from inspector.base.terms import in_shell
from inspector.base.text import plural
from inspector.graph.node import Node
from inspector.panels.parts import Action, Line, Notice, Panel, Part, Span, Words

# One fault can repeat in every layer, and would push the others off the screen.
_LISTED = {"error": 50, "warning": 5}


def check_panel(check: Check, *, everything: bool = False) -> Panel:
    groups = defaultdict(list)
    for problem in check.problems:
        groups[problem.severity, problem.kind].append(problem)
    parts: list[Part] = [Line(_verdict(check)), *map(Notice, check.notes)]
    for (severity, kind), problems in groups.items():
        shown = problems if everything else problems[: _LISTED[severity]]
        parts.append(Line())
        parts += [line for problem in shown for line in _lines(problem)]
        if rest := len(problems) - len(shown):
            where = "`check --all`" if in_shell() else "`.problems`"
            more = f"… and {rest:,} more of the kind {kind}. {where} lists them."
            parts.append(Line(Span(more, "muted")))
    return Panel(f"Check of {PurePath(check.name).name}", tuple(parts))


def _verdict(check: Check) -> Words:
    if not check.problems:
        return Span("No problems found.", "good")
    errors = sum(problem.severity == "error" for problem in check.problems)
    warnings = len(check.problems) - errors
    return (
        Span(plural(errors, "error"), "error") if errors else Span("No errors", "good"),
        ", ",
        Span(plural(warnings, "warning"), "warning" if warnings else "plain"),
    )


def _lines(problem: Problem) -> Iterator[Line]:
    place = problem._place
    address = place.id if isinstance(place, Node) else problem.where
    link = None if place is None else Action("select", address)
    kind = Span(f"  {problem.kind}", "muted")
    yield Line(
        (Span(problem.severity, problem.severity), " ", Span(problem.where, "name", link), kind)
    )
    yield Line(problem.message, indent=2)
