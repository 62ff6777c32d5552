"""The panel beside the list: the card of the selection, or the page that was asked for."""

from dataclasses import replace

from inspector.analysis.modules import Module, Repeat
from inspector.analysis.statistics import Stats
from inspector.base.errors import InputError
from inspector.base.progress import SILENT
from inspector.diff.results import Change, Culprit, Pair, SampleResult
from inspector.graph.names import tensor_address
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.panels.diff.change import change_panel
from inspector.panels.diff.samples import on_generated, origin_text, sample_panel
from inspector.panels.model.cost import cost_panel
from inspector.panels.model.detail import node_panel, tensor_panel
from inspector.panels.model.module import module_panel
from inspector.panels.model.operator_docs import operator_panel
from inspector.panels.model.summary import summary_panel
from inspector.panels.parts import Action, Fields, Heading, Line, Notice, Panel, Part, Span, Words
from inspector.panels.rows import unspelt_module
from inspector.session.drawings import as_drawn
from inspector.session.findings import ComparisonReport
from inspector.session.jobs import stats_question, values_question
from inspector.session.questions import (
    ChangesOf,
    CheckOf,
    RunOf,
    awaited_findings,
    comparison_question,
    cost_question,
    findings_of,
    shapes_of,
    verdict_of,
)
from inspector.session.screen.help import search_help_panel
from inspector.session.selection import cursor_of, focused_node, selected, selected_pair
from inspector.session.state import Failure, State


def page_panel(state: State, columns: int) -> Panel:
    """Raises Pending until its figures are in. `columns` of numbers fit across the panel."""
    match state.page:
        case "summary":
            return _report(state) if state.comparing else summary_panel(state.document.summary)
        case "docs":
            return _docs(state)
        case "cost" | "profile":
            return cost_panel(cost_question(state, state.page == "profile").answer(state).cost)
        case "check":
            return CheckOf(state.document, state.setup).answer(state)
        case "run":
            return RunOf(state.document, state.setup).answer(state)
        case "values":
            return _values(state, columns)
        case "plot":
            return Panel("Error along the graph", _plot(awaited_findings(state), state))
    return state.result or _card(state)


def _report(state: State) -> Panel:
    from inspector.panels.diff.comparison import comparison_panel

    whole = comparison_question(state).answer(state)
    return _with(comparison_panel(verdict_of(state)), *_titled_plot(whole))


def _docs(state: State) -> Panel:
    node = focused_node(state)
    if node is None:
        raise InputError("Select a node to read about its operator.")
    return operator_panel(state.document.model, node)


def _values(state: State, columns: int) -> Panel:
    from inspector.panels.values.viewer import values_panel

    question = values_question(state)
    if question is None:
        raise InputError("Select a node, a tensor or a pair to see its values.")
    viewed = question.answer(state)
    panel = values_panel(viewed.values, state.slice, columns)
    notes = (Line(Span(note, "muted", Action("inputs"))) for note in viewed.notes)
    return replace(panel, parts=(*notes, *panel.parts))


def _card(state: State) -> Panel:
    match subject := selected(state):
        case Node() | Tensor():
            return _item_card(state, subject)
        case Module() if subject.parent is None:
            return summary_panel(state.document.summary)
        case Module() | Repeat():
            return module_panel(state.document.tree, subject, shapes_of(state))
        case Pair() | Culprit():
            return _comparison_card(state, subject)
        case SampleResult():
            whole = comparison_question(state).answer(state).comparison
            return sample_panel(whole, cursor_of(state), awaited_findings(state).comparison)
        case Change():
            models = [document.model for document in state.models.documents]
            return change_panel(as_drawn(state, subject), models)
    return _card_of_nothing(state)


def _card_of_nothing(state: State) -> Panel:
    match state.place.listing:
        case "culprits" | "pairs" | "samples":
            return _report(state)
        case "changes":
            comparison_question(state, ChangesOf).answer(state)
            return Panel("Changes", (Line("No change in structure or weights to list."),))
        case "weights":
            return Panel("Weights", (Line("The model has no initializers."),))
        case "nodes" | "modules":
            return summary_panel(state.document.summary)
    return replace(search_help_panel(), title="Nothing found")


def _item_card(state: State, item: Node | Tensor) -> Panel:
    question, is_quick = stats_question(state)
    outcome = question.work(SILENT) if is_quick else question.outcome(state)
    stats: dict[str, Stats | None] = outcome if isinstance(outcome, dict) else {}
    model, shapes = state.document.model, shapes_of(state)
    if isinstance(item, Node):
        card = node_panel(model, item, shapes, stats)
        if path := unspelt_module(state.document.tree, item):
            card = _with(card, Heading("Module"), Line(Span(path, "name", Action("module", path))))
    else:
        card = tensor_panel(model, item, shapes, stats.get(item.name))
    if isinstance(outcome, Failure):
        card = _with(card, Notice(outcome.message, "error"))
    return _with(card, *_errors(state, item.outputs if isinstance(item, Node) else [item]))


def _errors(state: State, tensors: list[Tensor]) -> tuple[Part, ...]:
    """While comparing, a card leads to the pairs of its tensors."""
    findings = findings_of(state)
    rows: list[tuple[str, Words]] = []
    for tensor in tensors:
        if findings and (
            pair := findings.pair_of(tensor_address(tensor), state.place.in_candidate)
        ):
            link = Action("pair", pair.reference)
            other = pair.reference if state.place.in_candidate else pair.candidate
            rows += [("error", Span(f"{pair.error:.3g}", "number", link))]
            rows += [("against", Span(other, "name", link))]
    basis = Span(f"  {on_generated(findings.comparison)}" if findings else "", "muted")
    return (Heading(("Compared", basis)), Fields(tuple(rows))) if rows else ()


def _comparison_card(state: State, subject: Pair | Culprit) -> Panel:
    from inspector.panels.diff.culprit import culprit_panel
    from inspector.panels.diff.pair import pair_panel

    findings = awaited_findings(state)
    if isinstance(subject, Pair):
        card = pair_panel(findings.comparison, subject)
    else:
        card = culprit_panel(findings.comparison, cursor_of(state))
    # The view opens here, and the heading has no room to say why nothing was shown.
    if (whole := verdict_of(state)).match is None:
        reasons = (Notice(reason.message, "warning") for reason in whole.reasons)
        card = replace(card, parts=(*reasons, *card.parts))
    if origin := origin_text(findings.comparison):
        card = _with(card, Line(Span(origin, "muted", Action("inputs"))))
    return _with(card, *_titled_plot(findings))


def _titled_plot(findings: ComparisonReport) -> tuple[Part, ...]:
    pairs = findings.comparison.pairs
    return (Heading("Error along the graph"), findings.plot) if pairs[1:] else ()


def _plot(findings: ComparisonReport, state: State) -> tuple[Part, ...]:
    from inspector.panels.diff.pair import max_diff_fields

    about = Span("Each pair, from first to last. Culprits are marked. A click opens one.", "muted")
    parts: tuple[Part, ...] = (findings.plot, Line(about))
    if (pair := selected_pair(state)) is not None:
        parts += (Heading(pair.reference), max_diff_fields(pair))
    return parts


def _with(panel: Panel, *parts: Part) -> Panel:
    return replace(panel, parts=(*panel.parts, *parts))
