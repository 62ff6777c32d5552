"""What the specification says of a node's operator, at the opset that the model imports."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from onnx import defs, helper

from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain
from inspector.panels.parts import Action, Heading, Line, Notice, Panel, Part, Span

# Bold text, and links to other pages of the specification.
_MARKUP = re.compile(r"\*\*([A-Za-z][^*]*)\*\*|\[([^\]]+)\]\(\w+\.md[^)]*\)")
_LIST_ITEM = re.compile(r"\s*([*+-]|\d+[.)])\s|\s*\|")


def operator_panel(model: Model, node: Node) -> Panel:
    domain = plain_domain(node.domain)
    title = Span(f"{domain}.{node.op}" if domain else node.op, "op")
    if model.function(node) is not None:
        link = Span("Go into it", "name", Action("open"))
        about = Line(("This model defines it, as a function. ", link, " to see how."))
        return Panel(title, (about,))
    opset = model.opsets.get(domain)
    if opset is None:
        return Panel(title, (Notice(f"The model imports no opset of the domain {domain!r}."),))
    if not (node.op.isascii() and domain.isascii() and defs.has(node.op, opset, domain)):
        notice = f"The ONNX specification has no such operator in opset {opset} of that domain."
        return Panel(title, (Notice(notice), Line("See the manual of the runtime that adds it.")))
    schema = defs.get_schema(node.op, opset, domain)
    version = Span(f"  version {schema.since_version}, which opset {opset} uses", "muted")
    return Panel((title, version), tuple(_schema_parts(schema, node)))


def _schema_parts(schema: defs.OpSchema, node: Node) -> Iterator[Part]:
    if schema.deprecated:
        yield Notice("The specification deprecates it at this opset.")
    yield from _prose(schema.doc or "")
    if schema.attributes:
        yield Heading("Attributes")
    for name, attribute in schema.attributes.items():
        kind = Span(f"  {_enum_name(attribute.type)}", "type")
        yield Line(
            (Span(name, "name"), kind, Span(f"  {_attribute_state(attribute, node)}", "muted"))
        )
        yield from _prose(attribute.description, indent=2)
    yield from _parameters("Inputs", schema.inputs)
    yield from _parameters("Outputs", schema.outputs)
    if schema.type_constraints:
        yield Heading("Types")
    for constraint in schema.type_constraints:
        types = (re.sub(r"^tensor\((\w+)\)$", r"\1", t) for t in constraint.allowed_type_strs)
        yield Line((Span(constraint.type_param_str, "type"), "  ", ", ".join(types)))


def _attribute_state(attribute: defs.OpSchema.Attribute, node: Node) -> str:
    state = ["required" if attribute.required else "optional"]
    if attribute.default_value.name:
        default = helper.get_attribute_value(attribute.default_value)
        state = [f"default {_short(default)}"]
    if attribute.name in node.attrs:
        state.append(f"here {_short(node.attrs[attribute.name])}")
    return ", ".join(state)


def _enum_name(member: object) -> str:
    return str(member).rpartition(".")[2].lower()


def _short(value: object) -> str:
    if isinstance(value, list):
        return textwrap.shorten(f"[{', '.join(map(_short, value[:20]))}]", 40, placeholder=" …]")
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return str(value)[:40] if isinstance(value, int | str) else "set"


def _parameters(title: str, parameters: Sequence[defs.OpSchema.FormalParameter]) -> Iterator[Part]:
    if parameters:
        yield Heading(title)
    for parameter in parameters:
        option = _enum_name(parameter.option).replace("single", "")
        name, kind = Span(parameter.name, "name"), Span(f"  {parameter.type_str}", "type")
        yield Line((name, kind, Span(f"  {option}", "muted")))
        yield from _prose(parameter.description, indent=2)


def _prose(markdown: str, indent: int = 0) -> Iterator[Part]:
    """Hard-wrapped paragraphs flow again. Code, lists and tables keep their lines."""
    for number, block in enumerate(re.split(r"\s*```\w*\n?", textwrap.dedent(markdown).strip())):
        if number % 2:
            yield from (Line(Span(line, "type"), indent + 2) for line in block.splitlines())
            continue
        for index, paragraph in enumerate(filter(None, re.split(r"\n\s*\n", block.strip()))):
            if index:
                yield Line()
            yield from (Line(line, indent) for line in _flowed(paragraph))


def _flowed(paragraph: str) -> list[str]:
    lines: list[str] = []
    for line in paragraph.splitlines():
        if lines and not _LIST_ITEM.match(line):
            lines[-1] += " " + line.strip()
        else:
            lines.append(line.strip())
    return [_MARKUP.sub(lambda found: found[1] or found[2], line) for line in lines]
