"""The words in boxes, frames and tooltips."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from inspector.analysis.modules import Module
from inspector.analysis.plumbing import Plumbing
from inspector.analysis.shapes import Shapes
from inspector.base.text import cut, plural, short_count, shorten
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import declared_type, dtype_name
from inspector.graph.weights import element_count
from inspector.panels.drawing.figure import ARROW
from inspector.panels.drawing.groups import Group
from inspector.panels.drawing.kinds import MAJOR, RANK, Kind, kind_of, kind_of_all

NAME_WIDTH = 28
_LINE_WIDTH = 46
_TOOLTIP_ROWS = 12
# A layer such as a quantised Linear has one major operator and up to this many nodes.
_NODES_OF_A_LAYER = 10
# Attributes that change what a layer is, with the word for each.
_KEY_ATTRIBUTES = {
    "kernel_shape": "kernel",
    "strides": "stride",
    "dilations": "dilation",
    "group": "groups",
    "hidden_size": "hidden",
    "num_heads": "heads",
    "direction": "",
    "mode": "",
    "equation": "",
    "perm": "perm",
    "axis": "axis",
    "axes": "axes",
    "alpha": "alpha",
}
_UNSAID_WHEN_ONE = frozenset({"strides", "dilations", "group", "alpha"})
_SAID_BY_THE_WEIGHT = frozenset({"kernel_shape", "hidden_size", "axis"})
_COMMON_OPS = frozenset({"Add", "Mul", "Sub", "Div"})
_LONG_SYMBOL = re.compile(r"[^\W\d][\w.]{5,}")
_AXIS_WIDTH = 12
_TEXT_WIDTH = 44
_SYMBOLS_SHORTENED = 12


class TypeWriter:
    """Writes "B×S×384", and keeps the key to its letters."""

    def __init__(self, shapes: Shapes, symbols: Container[str]) -> None:
        self._shapes, self._taken = shapes, symbols
        self._letters: dict[str, str] = {}

    @property
    def key(self) -> str:
        return ", ".join(f"{short} = {shorten(long, 40)}" for long, short in self._letters.items())

    def in_full(self, tensor: Tensor) -> str:
        return f"{tensor.name} {self._shapes.of(tensor)}"

    def are_alike(self, one: Tensor, other: Tensor) -> bool:
        return self._shapes.of(one) == self._shapes.of(other)

    def short(self, tensor: Tensor) -> str:
        """The commonest element type goes unsaid."""
        value = self._shapes.of(tensor)
        if value.dtype is None or value.shape is None:
            is_unknown = value.dtype is None and value.element is None
            return "" if is_unknown else cut(str(value), _TEXT_WIDTH)
        sizes = "×".join(map(self._axis, value.shape)) or "scalar"
        return cut(sizes if value.dtype == "float32" else f"{value.dtype} {sizes}", _TEXT_WIDTH)

    def _axis(self, size: int | str | None) -> str:
        if not isinstance(size, str):
            return "?" if size is None else str(size)
        if len(_LONG_SYMBOL.sub("X", size)) > _AXIS_WIDTH:
            return "…"
        text = _LONG_SYMBOL.sub(lambda match: self._letter(match[0]), size).replace(" ", "")
        # "R*8" reads as "8R", which cannot be taken for two axes.
        text = re.sub(r"^([A-Z]'*)\*(\d+)", r"\2\1", text)
        return f"({text})" if re.search(r"[-+*/%]", text) else text

    def _letter(self, symbol: str) -> str:
        if symbol not in self._letters:
            if len(self._letters) == _SYMBOLS_SHORTENED:
                return "…"
            letter = (symbol.lstrip("_") or symbol)[0].upper()
            while letter in self._letters.values() or letter in self._taken:
                letter += "'"
            self._letters[symbol] = letter
        return self._letters[symbol]


class Labeller:
    """A terse one says a shape only where it changes."""

    def __init__(self, plumbing: Plumbing, types: TypeWriter, is_terse: bool) -> None:
        self._plumbing, self._types, self._is_terse = plumbing, types, is_terse

    def node_lines(self, node: Node) -> list[str]:
        return [self._details(node), self._result([node])]

    def group_words(self, group: Group, name: str) -> tuple[str, str, list[str]]:
        """The title of a folded group, the name beside it, and the lines below."""
        nodes, module = group.nodes, group.module
        result = self._result(nodes)
        majors = [node for node in nodes if kind_of(node, self._plumbing) in MAJOR]
        if group.sort == "run":
            return self._operators(nodes), name, [result]
        if group.sort == "range":
            return plural(len(nodes), "node"), name, [self._census(majors or nodes), result]
        if group.sort == "module" and (words := self._layer_words(group, majors, name)):
            return words[0], words[1], [words[2], result]
        census = self._census(majors or nodes, len(group.repeat.members) if group.repeat else 1)
        return name, class_name(module), [census, joined(size_text(group), result, " ")]

    def node_tooltip(self, node: Node) -> str:
        settings = [
            f"{name} = {cut(str(value), 60)}"
            for name, value in node.attrs.items()
            if isinstance(value, int | float | str)
            or (isinstance(value, list) and all(isinstance(v, int | float | str) for v in value))
        ]
        return tooltip(
            [f"{node.op} {node.label}"],
            settings,
            [f"in: {self._types.in_full(tensor)}" for tensor in node.inputs if tensor.name],
            [f"out: {self._types.in_full(tensor)}" for tensor in node.outputs if tensor.name],
        )

    def _layer_words(
        self, group: Group, majors: list[Node], name: str
    ) -> tuple[str, str, str] | None:
        """The title, name and detail of a module that is a single layer."""
        module, nodes = group.module, group.nodes
        is_layer = len(majors) == 1 and len(nodes) <= _NODES_OF_A_LAYER
        if module.is_idiom:
            return module.stem, "", self._details(majors[0]) if is_layer else ""
        if is_layer:
            return shorten(majors[0].op, NAME_WIDTH), name, self._details(majors[0])
        if majors:
            return None
        is_norm = kind_of_all(nodes, self._plumbing) is Kind.NORMALISATION
        return name, "", class_name(module) or ("" if is_norm else self._operators(nodes))

    def _result(self, nodes: Sequence[Node]) -> str:
        return (shape := self.shape(nodes)) and ARROW + shape

    def shape(self, nodes: Sequence[Node]) -> str:
        result = next((tensor for tensor in nodes[-1].outputs if tensor.name), None)
        if result is None:
            return ""
        if self._is_terse and not any(kind_of(node, self._plumbing) in MAJOR for node in nodes):
            given = nodes[0].inputs
            if any(self._types.are_alike(tensor, result) for tensor in given if tensor.name):
                return ""
        return self._types.short(result)

    def _details(self, node: Node) -> str:
        weight = max(self._plumbing.weights(node), key=element_count, default=None)
        is_setting = weight is None or node.op == "Resize"
        shape = () if weight is None or is_setting else declared_type(weight).shape or ()
        words = [f"W {'×'.join(map(str, shape))}"] if shape else []
        for attribute, word in _KEY_ATTRIBUTES.items():
            value = _setting(node.attrs.get(attribute))
            is_idle = attribute in _UNSAID_WHEN_ONE and value == "1"
            if value and not is_idle and not (shape and attribute in _SAID_BY_THE_WEIGHT):
                words.append(f"{word} {value}".strip())
        if node.op == "Cast" and isinstance(code := node.attrs.get("to"), int):
            words.append(f"to {dtype_name(code) or code}")
        return cut(" · ".join(words), _LINE_WIDTH)

    def _operators(self, nodes: Sequence[Node]) -> str:
        """The three operators that say the most, in the order in which they run."""
        kinds = {node.op: kind_of(node, self._plumbing) for node in nodes}
        telling = sorted(kinds, key=lambda op: (RANK[kinds[op]], op in _COMMON_OPS))[:3]
        words = {op: op.replace("izeLinear", "ize") for op in kinds}
        while len(" · ".join(words[op] for op in telling)) > NAME_WIDTH and len(telling) > 1:
            telling.pop()
        text = cut(" · ".join(words[op] for op in kinds if op in telling), NAME_WIDTH)
        return text if len(nodes) == len(telling) else f"{text} +{len(nodes) - len(telling):,}"

    def _census(self, nodes: Sequence[Node], copies: int = 1) -> str:
        """Of one copy, so "6 Conv" under "layer ×4" means 24 in all."""
        counts = Counter((kind_of(node, self._plumbing), node.op) for node in nodes)
        ordered = sorted(counts, key=lambda key: (RANK[key[0]], -counts[key]))
        words = [f"{max(1, counts[key] // copies):,} {key[1]}" for key in ordered]
        shown = words[:2] if len("".join(words[:2])) < NAME_WIDTH else words[:1]
        return cut(", ".join(shown + (["…"] if len(words) > len(shown) else [])), _LINE_WIDTH)


def group_tooltip(group: Group) -> str:
    module = group.module
    head = [joined(group.repeat.path if group.repeat else module.path, module.kind, " ")]
    figures = [plural(len(group.nodes), "node")]
    if group.sort in ("module", "repeat"):
        figures.append(plural((group.repeat or module).parameters, "parameter"))
        if module.inferred:
            head.append("found from structure")
    census = Counter(node.op for node in group.nodes).most_common()
    return tooltip(head, [", ".join(figures)], [f"{count:,} {op}" for op, count in census])


def size_text(group: Group) -> str:
    parameters = (group.repeat or group.module).parameters
    return f"{short_count(parameters)} params" if parameters else ""


def class_name(module: Module) -> str:
    return "" if module.kind == module.stem else shorten(module.kind, NAME_WIDTH)


def joined(first: str, second: str, between: str = " · ") -> str:
    return between.join(filter(None, (first, second)))


def relative_name(module: Module, frame: Module | None, last: str | None = None) -> str:
    """The names on the way from the frame that a box stands in down to its module."""
    names: list[str] = []
    for above in (module, *module.ancestors()):
        if above is frame or above.parent is None:
            break
        # "layer1/layer1.0" says no more than "layer1.0".
        if not (names and names[-1].startswith((f"{above.name}.", f"{above.name} "))):
            names.append(last if last and above is module else above.name)
    width = NAME_WIDTH if frame else _LINE_WIDTH
    while len(names) > 1 and len("/".join(names)) > width:
        names.pop()
    return shorten("/".join(reversed(names)), width)


def own_name(node: Node, says_numbers: bool) -> str:
    """The end of a node's name. One like "Add_12" is worth its room only in a close view."""
    name = node.name.rpartition("/")[2]
    is_automatic = re.fullmatch(
        rf"node_\w+|.*_(De)?QuantizeLinear|{re.escape(node.op)}(_\d+)?", name, re.IGNORECASE
    )
    return "" if is_automatic and not says_numbers else shorten(name, NAME_WIDTH)


def tooltip(*sections: Sequence[str]) -> str:
    rows: list[str] = []
    for section in sections:
        rows += [cut(row.replace("\n", "\\n"), 300) for row in section[:_TOOLTIP_ROWS]]
        if len(section) > _TOOLTIP_ROWS:
            rows.append(f"and {len(section) - _TOOLTIP_ROWS:,} more")
    return "\n".join(rows)


def _setting(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, int) for item in value):
        return ",".join(map(str, value[:1] if len(set(value)) == 1 else value[:8]))
    if isinstance(value, float):
        return f"{value:.3g}"
    return str(value) if isinstance(value, int | str) else ""
