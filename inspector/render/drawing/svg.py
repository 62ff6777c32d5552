"""Gives Graphviz's SVG its tooltips, the identity of each box, and colours for any page."""

import re
from statistics import fmean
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
_KEYS = ("data-node", "data-module", "data-tensor", "data-pair")
_ANY_PAGE = "--inspector-paper: transparent; --inspector-ink: #7a8494"
_STYLE = f"""
.onnx-drawing [fill="{PAPER}"] {{ fill: var(--inspector-paper, {PAPER}) }}
.onnx-drawing [fill="{INK}"] {{ fill: var(--inspector-ink, {INK}) }}
.onnx-drawing [stroke="{INK}"] {{ stroke: var(--inspector-ink, {INK}) }}
.onnx-drawing .selected > path, .onnx-drawing .selected > polygon
  {{ stroke: #d0268f; stroke-width: 3 }}
"""


def finish_svg(raw: bytes, figure: Figure) -> str:
    """Parsing also drops the comments and the DOCTYPE, which name a version and a host."""
    root = _parsed(raw)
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


def excerpt(svg: str, key: str, size: tuple[int, int]) -> str:
    """For an image, which knows no theme and cannot be moved: the area around the box or frame
    `key`, with that marked, at a size that can be read and in colours that suit any page.
    """
    root = _parsed(svg)
    *_, width, height = map(float, root.attrib["viewBox"].split())
    keyed = [g for g in root.iter("g") if key and key in map(g.get, _KEYS)]
    for group in keyed:
        group.attrib["class"] += " selected"
    boxes = (group for group in root.iter("g") if "node" in group.get("class", "").split())
    texts = [text for group in keyed or [*boxes][:1] for text in group.findall("text")[:1]]
    shift = re.search(r"translate\((\S+) (\S+)\)", root.findall("g")[0].attrib["transform"])
    assert shift is not None
    corner, lengths = [], [min(width, size[0]), min(height, size[1])]
    for axis, offset, length, whole in zip(
        "xy", shift.groups(), lengths, (width, height), strict=True
    ):
        middle = fmean([float(text.attrib[axis]) for text in texts] or [0]) + float(offset)
        corner.append(max(0, min(whole - length, middle - length / 2)))
    root.set("viewBox", " ".join(f"{number:.0f}" for number in (*corner, *lengths)))
    root.attrib.update(width=f"{lengths[0]:.0f}", height=f"{lengths[1]:.0f}", style=_ANY_PAGE)
    return ElementTree.tostring(root, encoding="unicode")


def _parsed(svg: str | bytes) -> Element:
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root.attrib.update({"xmlns": _NAMESPACE, "class": "onnx-drawing"})
    return root


def _annotations(figure: Figure) -> dict[str, tuple[str, dict[str, str]]]:
    notes: dict[str, tuple[str, dict[str, str]]] = {}
    for box in figure.boxes:
        attributes = {"class": "node selected" if box.selected else "node"}
        if figure.sides:
            attributes["data-pair"] = box.target
        if box.role in _ATTRIBUTE_OF_ROLE and (box.role == "folded" or not figure.sides):
            attributes[_ATTRIBUTE_OF_ROLE[box.role]] = visible(box.target)
        notes[box.id] = box.tooltip, attributes
    for frame in figure.frames:
        attributes = {"data-module": frame.key, "data-repeat": frame.repeat_key}
        notes[frame.id] = frame.tooltip, {name: key for name, key in attributes.items() if key}
    for number, link in enumerate(figure.links):
        notes[f"e{number}"] = link.tooltip, {}
    return notes
