"""Reads a state: what its list holds, and what is selected."""

from contextlib import suppress

from inspector.analysis.modules import Module, Repeat, modules_in
from inspector.analysis.selection import Selector
from inspector.base.errors import UnknownNameError
from inspector.diff.results import Change, Culprit, Pair, SampleResult
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.names import tensor_address
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.session.document import Document
from inspector.session.entries import Branch, Entries, Outline, Subject
from inspector.session.questions import ChangesOf, comparison_question, findings_of, whole_findings
from inspector.session.state import Found, State

COMPARISON_TABS = ("culprits", "pairs", "changes", "samples")
_NOTHING = Entries(())


def entries_of(state: State) -> Entries:
    match state.place.listing:
        case _ if state.indexing:
            return _NOTHING
        case Found() as found:
            return found.everything if state.plumbing else found.without_plumbing
        case "modules":
            return outline_of(state)
        case "nodes":
            return state.document.nodes(listed_graph(state), state.plumbing)
        case "weights":
            return state.document.weights
        case "changes":
            findings = comparison_question(state, ChangesOf).known(state)
            return _NOTHING if findings is None else findings.changes
        case "samples":
            findings = whole_findings(state)
            return _NOTHING if findings is None else findings.samples
        case tab:
            findings = findings_of(state)
            if findings is None:
                return _NOTHING
            return findings.culprits if tab == "culprits" else findings.pairs(state.pair_order)


def outline_of(state: State) -> Outline:
    document = state.document

    def branches(paths: frozenset[str]) -> set[Branch]:
        return {branch for path in paths if (branch := document.branch(path)) is not None}

    opened = (document.first_opened | branches(state.unfolded)) - branches(state.folded)
    return document.outline(opened | state.place.revealed, state.plumbing)


def listed_graph(state: State) -> Graph:
    return state.place.graph or state.document.model.graph


def cursor_of(state: State) -> int:
    """A list may have shrunk under the cursor."""
    return max(0, min(state.place.cursor, len(entries_of(state)) - 1))


def selected(state: State) -> Subject | None:
    if state.place.picked is not None:
        return state.place.picked
    entries = entries_of(state)
    return entries[cursor_of(state)] if len(entries) else None


def focus(state: State) -> Node | Tensor | None:
    """The place in the graph that the selection stands for."""
    subject = selected(state)
    if isinstance(subject, Node | Tensor):
        return subject
    model = state.document.model
    try:
        if isinstance(subject, Culprit) and subject.reference_nodes:
            at_fault = not subject.in_candidate and subject.node
            return model.node(at_fault or subject.reference_nodes[-1])
        if isinstance(subject, Pair | Culprit | Change) and subject.reference:
            return model.find(subject.reference)
    except UnknownNameError:
        # A change may be about something that has no place, such as an opset.
        pass
    return None


def focused_node(state: State) -> Node | None:
    item = focus(state)
    return item.producer if isinstance(item, Tensor) else item


def focused_tensor(state: State) -> Tensor | None:
    item = focus(state)
    return next((t for t in item.outputs if t.name), None) if isinstance(item, Node) else item


def selected_pair(state: State) -> Pair | None:
    subject, findings = selected(state), findings_of(state)
    if isinstance(subject, Culprit) and findings is not None:
        return findings.pair_between(subject.reference, subject.candidate)
    return subject if isinstance(subject, Pair) else None


def address_of(item: Node | Tensor) -> str:
    """A name that finds this item and no other."""
    return item.id if isinstance(item, Node) else tensor_address(item)


def name_of(subject: Subject | None) -> str:
    match subject:
        case Node():
            return subject.label
        case Tensor():
            return tensor_address(subject)
        case Module() | Repeat():
            return subject.path
        case Culprit():
            return subject.node or subject.reference
        case SampleResult():
            return subject.sample
        case Pair() | Change():
            return subject.reference or subject.candidate or ""
    return ""


def to_edit(state: State) -> Document:
    """The model that is listed. In the lists of a comparison, it is the candidate."""
    candidate = state.models.candidate
    if isinstance(candidate, Document) and state.place.listing in COMPARISON_TABS:
        return candidate
    return state.document


def candidate_focus(state: State, model: Model) -> list[Node | Tensor]:
    """The places in the candidate `model` that the selection stands for, the likeliest first."""
    subject = selected(state)
    with suppress(UnknownNameError):
        if isinstance(subject, Culprit) and subject.candidate_nodes:
            proved = subject.proof.nodes if subject.proof else ()
            head = [subject.node] if subject.in_candidate else []
            reference = state.models.reference.model
            shared = {reference.node(name).op for name in subject.reference_nodes}
            # Failing a node at fault, what the candidate adds comes before what both have.
            rest = sorted(subject.candidate_nodes, key=lambda n: model.node(n).op not in shared)
            return [*map(model.node, dict.fromkeys((*head, *proved, *rest[::-1])))]
        if isinstance(subject, Pair | Culprit | Change) and subject.candidate:
            return [model.find(subject.candidate)]
    return []


def selector_of(state: State) -> Selector:
    """The piece of the model that a drawing or an extract takes."""
    listing, subject = state.place.listing, selected(state)
    if isinstance(listing, Found) and listing.selector is not None:
        return listing.selector
    if isinstance(subject, Branch):
        module = modules_in(subject)[0]
        return Selector() if module.parent is None else Selector(scope=module.path)
    item = focus(state)
    return Selector() if item is None else Selector(around=address_of(item), hops=state.hops)
