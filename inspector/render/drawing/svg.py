"""Gives Graphviz's SVG its tooltips, the identity of each box, and colours for any page."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from inspector.base.text import visible
from inspector.panels.drawing.figure import Figure
from inspector.render.drawing.dot import INK, PAPER

_NAMESPACE = "http://www.w3.org/2000/svg"
_ATTRIBUTE_OF_ROLE = {
    "node": "data-node",
    "folded": "data-module",
    "repeat": "data-module",
    "input": "data-tensor",
    "output": "data-tensor",
    "stub": "data-tensor",
}
_STYLE = f"""
.onnx-drawing [fill="{PAPER}"] {{ fill: var(--inspector-paper, {PAPER}) }}
.onnx-drawing [fill="{INK}"] {{ fill: var(--inspector-ink, {INK}) }}
.onnx-drawing [stroke="{INK}"] {{ stroke: var(--inspector-ink, {INK}) }}
.onnx-drawing .selected > path, .onnx-drawing .selected > polygon
  {{ stroke: #d0268f; stroke-width: 3 }}
"""


def finish_svg(raw: bytes, figure: Figure) -> str:
    """Parsing also drops the comments and the DOCTYPE, which name a version and a host."""
    root = ElementTree.fromstring(raw)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root.attrib.update({"xmlns": _NAMESPACE, "class": "onnx-drawing"})
    notes = _annotations(figure)
    for group in root.iter("g"):
        # Ids would clash on a page with two drawings. A frame has one for each of its columns.
        hint, attributes = notes.get(group.attrib.pop("id", "").partition("_")[0], ("", {}))
        group.attrib.update(attributes)
        for title in group.findall("title"):
            title.text = "\n".join(map(visible, hint.split("\n")))
            if not hint:
                group.remove(title)
    style = Element("style")
    style.text = _STYLE
    root.insert(0, style)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _annotations(figure: Figure) -> dict[str, tuple[str, dict[str, str]]]:
    notes: dict[str, tuple[str, dict[str, str]]] = {}
    for box in figure.boxes:
        attributes = {"class": "node selected" if box.selected else "node"}
        if box.role in _ATTRIBUTE_OF_ROLE:
            attributes[_ATTRIBUTE_OF_ROLE[box.role]] = visible(box.target)
        notes[box.id] = box.tooltip, attributes
    for frame in figure.frames:
        attributes = {"data-module": frame.key, "data-repeat": frame.repeat_key}
        notes[frame.id] = frame.tooltip, {name: key for name, key in attributes.items() if key}
    for number, link in enumerate(figure.links):
        notes[f"e{number}"] = link.tooltip, {}
    return notes
