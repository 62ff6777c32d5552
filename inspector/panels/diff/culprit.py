"""A culprit: as an entry of the report, and as a card of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.analysis.hierarchy.scopes import noted_module
from inspector.analysis.operands import converted_input, plain_op
from inspector.analysis.source_lines import source_of
from inspector.base.text import listed, plural, share_text
from inspector.diff.results import Comparison, Culprit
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
    Words,
)

_LISTED_NODES = 16
_LISTED_STEPS = 8
_CAUSE_LENGTH = 220


def culprit_panel(comparison: Comparison, index: int) -> Panel:
    culprit = comparison.culprits[index]
    reference, candidate = _nodes(comparison, culprit)
    recovered: Words = Span("not measured: blame does that", "muted")
    if culprit.recovered is not None and culprit.recovered < 0:
        recovered = Span("nothing: the output error grows if it is restored", "muted")
    elif culprit.recovered is not None:
        gist = Span("  of the output error goes if it is restored", "muted")
        recovered = Span(share_text(culprit.recovered), "number"), gist
    created = error_span(culprit.created), Span("  on the reference's values", "muted")
    steps = [("passes or calls", listed(culprit.steps, _LISTED_STEPS))] if culprit.steps else []
    parts: list[Part] = [
        Line(Span(culprit.cause, "plain" if culprit.expected else "warning")),
        *(Line(Span(f"Untested: {text}", "muted")) for text in culprit.untested[:_LISTED_STEPS]),
        Line(),
        Fields(
            (
                *_source_rows(culprit),
                ("created", created),
                *_proof_row(culprit),
                ("recovered", recovered),
                *steps,
            )
        ),
        Line(),
        SideBySide(
            (
                _side("Reference", reference, "select"),
                _side("Candidate", candidate, "select-candidate"),
            )
        ),
    ]
    for pair in comparison.pairs:
        if (pair.reference, pair.candidate) == (culprit.reference, culprit.candidate):
            link = Span(pair.reference, "name", Action("pair", pair.reference))
            parts += [Heading(("Ends at  ", link)), max_diff_table(pair)]
            break
    return Panel(f"Culprit {index + 1} of {len(comparison.culprits):,}", tuple(parts))


def culprit_entries(comparison: Comparison, count: int) -> Iterator[list[Part]]:
    """Rows of a table, each with its cause below it. The first has the table's header."""
    culprits = comparison.culprits[:count]
    blamed = any(culprit.recovered is not None for culprit in culprits)
    titles = ["", *(["recovered"] if blamed else []), "created", "region"]
    words = [culprit_words(comparison, index) for index in range(len(culprits))]
    op_width = max(len(titles[-1]), *(len(op.text) for op, _, _ in words))
    for index, culprit in enumerate(culprits):
        figures = ([share_text(culprit.recovered)] if blamed else []) + [
            error_text(culprit.created)
        ]
        op, name, aside = words[index]
        op = replace(op, text=op.text.ljust(op_width))
        # Each row is a table of its own, so the figures are padded to their titles.
        cells = [
            Span(text.rjust(len(title)), "number")
            for text, title in zip(figures, titles[1:], strict=False)
        ]
        columns = [Column("" if index else title) for title in titles]
        columns.append(Column(shrinks=True))
        row: tuple[Words, ...] = (Span(str(index + 1), "strong"), *cells, op, (name, aside))
        cause = culprit.cause
        cause = cause if len(cause) <= _CAUSE_LENGTH else f"{cause[:_CAUSE_LENGTH]}…"
        yield [
            Table(tuple(columns), (row,)),
            *_source_line(culprit),
            Line(Span(cause, "muted" if culprit.expected else "warning"), indent=3),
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
        aside = f" +{len(calls) - 1}" if len(calls) > 1 else ""
        return Span(source.op, "op"), Span(module, "name", action), Span(aside, "muted")
    own, others = (candidate, reference) if culprit.in_candidate else (reference, candidate)
    model = comparison._candidate_model if culprit.in_candidate else comparison._reference_model
    if model is None or not culprit.node:
        return Span(""), Span(culprit.reference, "name", action), Span("")
    node = model.node(culprit.node)
    if culprit.in_candidate and not reference and converted_input(node) is not None:
        # A conversion goes by the reference's tensor that it acts on.
        return Span(node.op, "op"), Span(culprit.reference, "name", action), Span("")
    aside = f" +{len(own) - 1}" if len(own) > 1 else ""
    # The torch exporter's node names, such as node_addmm_7, do not say where they are.
    if culprit.in_candidate:
        aside += " in the candidate"
    elif module := noted_module(node):
        aside += f" in {module}"
    elif others and not any(other.label.startswith(node.label) for other in others):
        twins = [other.label for other in others if plain_op(other.op) == node.op]
        proved = culprit.proof.nodes if culprit.proof else ()
        aside += f" ↔ {(*proved, *twins, others[-1].label)[0]}"
    name = Span(node_address(node), "name", action)
    return Span(node.op, "op"), name, Span(aside + _steps_text(culprit), "muted")


def _proof_row(culprit: Culprit) -> list[tuple[str, Words]]:
    if (proof := culprit.proof) is None:
        return []
    return [("proof", (error_span(proof.created), Span(f"  with {proof.undone}", "muted")))]


def _evidence(culprit: Culprit) -> list[Part]:
    """For a fault: the trial that proved its cause, or the differences that none bore out."""
    if culprit.proof is not None and not culprit.expected:
        text = (
            f"Proof: with {culprit.proof.undone}, it creates {error_text(culprit.proof.created)}."
        )
    elif culprit.untested:
        more = f" And {len(culprit.untested) - 1} more." if len(culprit.untested) > 1 else ""
        text = f"Untested: {culprit.untested[0][:_CAUSE_LENGTH]}{more}"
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


def _side(title: str, nodes: Sequence[Node], command: str) -> Panel:
    rows = tuple(
        (Span(node.op, "op"), Span(node_address(node), "name", Action(command, node.id)))
        for node in nodes[:_LISTED_NODES]
    )
    parts: list[Part] = [Table((Column(), Column(shrinks=True)), rows)]
    if not nodes:
        parts = [Line(Span("no node", "muted"))]
    elif len(nodes) > _LISTED_NODES:
        parts.append(Line(Span(f"and {plural(len(nodes) - _LISTED_NODES, 'more node')}", "muted")))
    return Panel(title, tuple(parts))
