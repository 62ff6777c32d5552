"""A culprit: as an entry of the report, and as a card of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.analysis.operands import converted_input, plain_op
from inspector.analysis.source_lines import noted_module, source_of
from inspector.base.text import listed, plural, share_text
from inspector.diff.results import Comparison, Culprit, Proof
from inspector.graph.model import Model
from inspector.graph.names import node_address
from inspector.graph.node import Node
from inspector.panels.diff.pair import max_diff_table
from inspector.panels.figures import error_span, error_text
from inspector.panels.model.detail import source_rows
from inspector.panels.parts import (
    Action,
    Column,
    Fields,
    Heading,
    Line,
    Panel,
    Part,
    SideBySide,
    Span,
    Table,
    Tone,
    Words,
)

_LISTED_NODES = 16
_LISTED_STEPS = 8
_CAUSE_LENGTH = 220
_CREATED = "the error that the region makes itself, when its inputs are right"
_RECOVERED = "how much of the outputs' error goes if it alone is put right"
_UNTESTED = "Differs, but is not proved to be the cause:"
_TONES: dict[str, Tone] = {
    "fault": "error",
    "unexplained": "warning",
    "approximation": "plain",
    "rounding": "muted",
}


def culprit_panel(comparison: Comparison, index: int) -> Panel:
    culprit = comparison.culprits[index]
    reference, candidate = _nodes(comparison, culprit)
    rows: list[tuple[str, Words]] = [
        ("created", (error_span(culprit.created), Span(f"  {_CREATED}", "muted")))
    ]
    if culprit.proof is not None:
        rows.append(("proof", _proof(culprit.proof)))
    if culprit.recovered is not None and culprit.recovered < 0:
        rows.append(("recovered", Span("nothing: put right alone, it adds to the error", "muted")))
    elif culprit.recovered is not None:
        share = Span(share_text(culprit.recovered), "number")
        rows.append(("recovered", (share, Span(f"  {_RECOVERED}", "muted"))))
    elif comparison._investigation.can_blame:
        rows.append(("recovered", Span("not measured: blame does that", "muted")))
    steps = [("passes or calls", listed(culprit.steps, _LISTED_STEPS))] if culprit.steps else []
    parts: list[Part] = [
        Line(_cause(culprit, culprit.cause)),
        *(Line(Span(f"{_UNTESTED} {text}", "muted")) for text in culprit.untested[:_LISTED_STEPS]),
        Line(),
        Fields((*_source_rows(culprit), *rows, *steps)),
        Line(),
        SideBySide(
            (
                _side("Reference", reference, culprit.reference_nodes, "select"),
                _side("Candidate", candidate, culprit.candidate_nodes, "select-candidate"),
            )
        ),
    ]
    for pair in comparison.pairs:
        if (pair.reference, pair.candidate) == (culprit.reference, culprit.candidate):
            link = Span(pair.reference, "name", Action("pair", pair.reference))
            parts += [Heading(("Ends at  ", link)), max_diff_table(pair)]
            break
    return Panel(f"Culprit {index + 1} of {len(comparison.culprits):,}", tuple(parts))


def culprit_entries(comparison: Comparison, places: Sequence[int]) -> Iterator[list[Part]]:
    """Rows of a table, each with its cause below it. The first has the legend and the header."""
    meanings = {"created": _CREATED}
    if any(comparison.culprits[place].recovered is not None for place in places):
        meanings = {"recovered": _RECOVERED, **meanings}
    words = {place: culprit_words(comparison, place) for place in places}
    op_width = max(len("region"), *(len(op.text) for op, _, _ in words.values()))
    for place, (op, name, aside) in words.items():
        culprit, is_first = comparison.culprits[place], place == places[0]
        figures = {
            "recovered": share_text(culprit.recovered),
            "created": error_text(culprit.created),
        }
        # Each row is a table of its own, so its cells are padded to their titles.
        cells = [Span(figures[title].rjust(len(title)), "number") for title in meanings]
        cells.append(replace(op, text=op.text.ljust(op_width)))
        columns = [Column(title if is_first else "") for title in ("", *meanings, "region")]
        row: tuple[Words, ...] = (Span(str(place + 1), "strong"), *cells, (name, aside))
        cause = culprit.cause
        cause = cause if len(cause) <= _CAUSE_LENGTH else f"{cause[:_CAUSE_LENGTH]}…"
        legend = (Line(Span(f"{title}: {text}", "muted"), 3) for title, text in meanings.items())
        yield [
            *(legend if is_first else ()),
            Table((*columns, Column(shrinks=True)), (row,)),
            *_source_line(culprit),
            Line(_cause(culprit, cause), indent=3),
            *_evidence(culprit),
        ]


def culprit_words(comparison: Comparison, index: int) -> tuple[Span, Span, Span]:
    """The operator and the name that a culprit goes by, and what else it holds."""
    culprit = comparison.culprits[index]
    reference, candidate = _nodes(comparison, culprit)
    action = Action("culprit", str(index))
    if (source := culprit.source) is not None:
        module = source.module or comparison.reference
        # With no cause, any of the region's calls may be at fault.
        calls = {source_of(node) for node in reference} if culprit.proof is None else ()
        aside = f" and {plural(len(calls) - 1, 'more call')}" if len(calls) > 1 else ""
        return Span(source.op, "op"), Span(module, "name", action), Span(aside, "muted")
    own, others = (candidate, reference) if culprit.in_candidate else (reference, candidate)
    model = comparison._candidate_model if culprit.in_candidate else comparison._reference_model
    if model is None or not culprit.node:
        return Span(""), Span(culprit.reference, "name", action), Span("")
    node = model.node(culprit.node)
    if culprit.in_candidate and not reference and converted_input(node) is not None:
        # A conversion goes by the reference's tensor that it acts on.
        return (
            Span(node.op, "op"),
            Span(_tensor_name(comparison, culprit), "name", action),
            Span(""),
        )
    aside = f" and {plural(len(own) - 1, 'more node')}" if len(own) > 1 else ""
    # The torch exporter's node names, such as node_addmm_7, do not say where they are.
    if culprit.in_candidate:
        aside += " in the candidate"
    elif module := noted_module(node):
        aside += f" in {module}"
    elif others and not any(_name(other).startswith(_name(node)) for other in others):
        twins = [_name(other) for other in others if plain_op(other.op) == node.op]
        proved = culprit.proof.nodes if culprit.proof else ()
        aside += f" (candidate: {(*proved, *twins, _name(others[-1]))[0]})"
    name = Span(_name(node), "name", action)
    return Span(node.op, "op"), name, Span(aside + _steps_text(culprit), "muted")


def _name(node: Node) -> str:
    """Both branches of a merged decoder use one name, which says more than a place does."""
    return node.name if "/" in node.name else node_address(node)


def _tensor_name(comparison: Comparison, culprit: Culprit) -> str:
    """In a branch, it may be known only by its place. The node that makes it names a module."""
    if culprit.reference.startswith("@"):
        maker = comparison._reference_model.tensor(culprit.reference).producer
        if maker is not None and maker.name:
            return maker.name
    return culprit.reference


def _cause(culprit: Culprit, text: str) -> Words:
    """Its kind comes first. The cause of plain rounding says that itself."""
    tone = _TONES[culprit.kind]
    if culprit.expected and culprit.proof is None:
        return Span(text, tone)
    label = Span(f"{culprit.kind.capitalize()}: ", tone)
    return label, Span(text, "muted" if culprit._is_meant else "plain")


def _proof(proof: Proof) -> str:
    return f"run again with {proof.undone}, it creates {error_text(proof.created)}"


def _evidence(culprit: Culprit) -> list[Part]:
    """The trial that proved its cause, or the differences that none bore out."""
    if culprit.proof is not None and not culprit._is_meant:
        text = f"Proof: {_proof(culprit.proof)}."
    elif culprit.untested:
        more = f" And {len(culprit.untested) - 1} more." if len(culprit.untested) > 1 else ""
        text = f"{_UNTESTED} {culprit.untested[0][:_CAUSE_LENGTH]}{more}"
    else:
        return []
    return [Line(Span(text, "muted"), indent=3)]


def _source_rows(culprit: Culprit) -> list[tuple[str, Words]]:
    if (source := culprit.source) is None:
        return []
    return [*([("module", source.module)] if source.module else []), *source_rows(source)]


def _source_line(culprit: Culprit) -> list[Part]:
    if (source := culprit.source) is None:
        return []
    code = ("  " if source.place else "") + source.code[:_CAUSE_LENGTH]
    return [Line((source.path, Span(code, "muted")), indent=3)]


def _steps_text(culprit: Culprit) -> str:
    others = f" and {len(culprit.steps) - 1:,} more" if culprit.steps[1:] else ""
    return f", at {culprit.steps[0]}{others}" if culprit.steps else ""


def _nodes(comparison: Comparison, culprit: Culprit) -> tuple[list[Node], list[Node]]:
    def found(model: Model | None, labels: Sequence[str]) -> list[Node]:
        return [] if model is None else [model.node(label) for label in labels]

    return (
        found(comparison._reference_model, culprit.reference_nodes),
        found(comparison._candidate_model, culprit.candidate_nodes),
    )


def _side(title: str, nodes: Sequence[Node], names: Sequence[str], command: str) -> Panel:
    rows = tuple(
        (Span(node.op, "op"), Span(node_address(node), "name", Action(command, node.id)))
        for node in nodes[:_LISTED_NODES]
    )
    parts: list[Part] = [Table((Column(), Column(shrinks=True)), rows)]
    if not nodes:
        parts = [Line(Span(listed(names, _LISTED_NODES) or "no node", "muted"))]
    elif len(nodes) > _LISTED_NODES:
        parts.append(Line(Span(f"and {plural(len(nodes) - _LISTED_NODES, 'more node')}", "muted")))
    return Panel(title, tuple(parts))
