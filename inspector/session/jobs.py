"""The background work that a state wants done. What it no longer wants is cancelled."""

import time
from collections.abc import Callable
from typing import Any

from inspector.base.progress import Progress, Status
from inspector.graph.names import tensor_address
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, element_count, weight_problem
from inspector.session.drawings import diagram_question, drawing_question
from inspector.session.questions import (
    ChangesOf,
    CheckOf,
    ModulesOf,
    PairValuesOf,
    Question,
    RunOf,
    ShapesOf,
    StatsOf,
    ValuesOf,
    Viewed,
    blame_question,
    comparison_question,
    cost_question,
    findings_of,
    measuring_question,
    ranking_question,
    sample_question,
)
from inspector.session.selection import (
    focused_tensor,
    selected,
    selected_pair,
)
from inspector.session.state import Job, State

# Statistics of this many elements take less time than a frame, and so need no job.
_QUICK_ELEMENTS = 1 << 16
_MOST_WEIGHTS = 40
# Work may report thousands of times a second. A screen needs ten.
_SECONDS_BETWEEN_REPORTS = 0.1


class Activity:
    """A running job, as a status line shows it. `notify` is called as it gets on."""

    def __init__(self, title: str, notify: Callable[[], None]) -> None:
        self.text = self._title = title
        self.share: float | None = None
        self.progress = Progress(self._report)
        self._notify, self._notified_at = notify, 0.0

    def _report(self, status: Status) -> None:
        is_news = status.stage.casefold() != self._title.casefold()
        self.text = f"{self._title}: {status.stage}" if is_news else self._title
        self.share = status.done / status.total if status.total else None
        if time.monotonic() - self._notified_at > _SECONDS_BETWEEN_REPORTS:
            self._notified_at = time.monotonic()
            self._notify()


def wanted_jobs(state: State) -> list[Job]:
    """The last is the one that the user most likely waits for."""
    if state.indexing:
        return [ModulesOf(state.document)]
    shapes = ShapesOf(state.document, state.setup)
    questions: list[Question[Any] | None] = [shapes]
    # A drawing made before the shapes are in would only be made again.
    if shapes.outcome(state) is not None:
        questions.append(drawing_question(state) if state.draws else diagram_question(state))
    if state.comparing:
        questions += [comparison_question(state), sample_question(state)]
        questions.append(blame_question(state) if state.blaming else ranking_question(state))
    questions += [list_question(state), page_question(state)]
    unanswered = (q for q in questions if q is not None and q.outcome(state) is None)
    return [*dict.fromkeys(unanswered), *state.tasks]


def list_question(state: State) -> Question[Any] | None:
    match state.place.listing:
        case "modules":
            return measuring_question(state)
        case "changes":
            return comparison_question(state, ChangesOf)
        case "culprits" | "pairs" | "samples":
            return comparison_question(state)
    return None


def page_question(state: State) -> Question[Any] | None:
    match state.page:
        case "card":
            stats, is_quick = stats_question(state)
            return None if is_quick else stats
        case "cost" | "profile":
            return cost_question(state, timed=state.page == "profile")
        case "check":
            return CheckOf(state.document, state.setup)
        case "run":
            return RunOf(state.document, state.setup)
        case "values":
            return values_question(state)
        case "summary" | "plot" if state.comparing:
            return comparison_question(state)
    return None


def stats_question(state: State) -> tuple[StatsOf, bool]:
    """For the weights on the card, and whether they are few enough to read at once."""
    subject = selected(state)
    tensors = subject.inputs if isinstance(subject, Node) else [subject]
    sizes = {
        tensor_address(tensor): element_count(constant)
        for tensor in tensors[:_MOST_WEIGHTS]
        if isinstance(tensor, Tensor)
        and (constant := constant_of(tensor)) is not None
        and weight_problem(constant) is None
    }
    return StatsOf(state.document, tuple(sizes)), sum(sizes.values()) <= _QUICK_ELEMENTS


def values_question(state: State) -> Question[Viewed] | None:
    pair, findings = selected_pair(state), findings_of(state)
    if pair is not None and findings is not None:
        return PairValuesOf(findings.comparison, pair)
    tensor = focused_tensor(state)
    if tensor is None:
        return None
    graph, chosen = state.chosen_pass
    key = tensor_address(tensor) + (chosen if graph is tensor.graph else "")
    calls = tuple(call.id for call in state.place.calls)
    compared = findings.comparison if findings and findings.comparison.by_sample else None
    return ValuesOf(state.document, state.setup, key, calls, compared, state.place.in_candidate)
