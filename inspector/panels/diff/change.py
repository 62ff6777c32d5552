"""The card of a change, or of two partners that were selected in a drawing."""

from collections.abc import Sequence
from contextlib import suppress

from inspector.base.errors import UnknownNameError
from inspector.diff.results import Change
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of
from inspector.panels.model.attributes import attribute_text, literal_text
from inspector.panels.parts import Action, Fields, Line, Panel, Part, SideBySide, Span, Words


def change_panel(change: Change, models: Sequence[Model]) -> Panel:
    names, commands = (change.reference, change.candidate), ("select", "select-candidate")
    sides = (
        Panel(title, _side(model, name, command))
        for title, model, name, command in zip(
            ("Reference", "Candidate"), models, names, commands, strict=False
        )
    )
    return Panel(Span(change.kind, "op"), (Line(change.detail), Line(), SideBySide(tuple(sides))))


def _side(model: Model, name: str | None, command: str) -> tuple[Part, ...]:
    # A change may be about something that has no place, such as an opset.
    with suppress(UnknownNameError):
        if name:
            item = model.find(name)
            link = Line(Span(name, "name", Action(command, name)))
            return (link, Fields(tuple(_facts(item)))) if isinstance(item, Node) else (link,)
    return (Line(name or Span("none", "muted")),)


def _facts(node: Node) -> list[tuple[str, Words]]:
    rows: list[tuple[str, Words]] = [("operator", Span(node.op, "op"))]
    rows += [(key, Span(attribute_text(key, value), "number")) for key, value in node.attrs.items()]
    for at, tensor in enumerate(node.inputs):
        if (constant := constant_of(tensor)) is not None:
            text = literal_text(constant) or str(declared_type(constant))
            rows.append((f"input {at}", Span(text, "type")))
    return rows
