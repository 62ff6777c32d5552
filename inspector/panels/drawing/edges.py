"""The edges between boxes, and the ports at which values enter and leave the drawing."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from inspector.analysis.hierarchy import ModuleTree
from inspector.graph.graph import Function
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.panels.drawing.folds import Unit
from inspector.panels.drawing.groups import nodes_of


@dataclass(eq=False)
class Terminal:
    """Inputs or outputs of the model, or values whose other end is not drawn."""

    role: Literal["input", "output", "stub"]
    enters: bool
    tensors: list[Tensor]
    # Indexes of the units that it is joined to.
    units: dict[int, None] = field(default_factory=dict)
    captured: set[int] = field(default_factory=set)
    # The nodes at the far end of a stub.
    beyond: list[Node] = field(default_factory=list)

    def place(self, unit_count: int) -> float:
        """In flow order: just before its first reader, or just after its last maker."""
        if self.enters:
            return min(self.units, default=0) - 0.5
        return max(self.units, default=unit_count) + 0.25


class Wiring:
    def __init__(
        self, model: Model, tree: ModuleTree, units: Sequence[Unit], hides_plumbing: bool
    ) -> None:
        self._model, self._tree, self._hides_plumbing = model, tree, hides_plumbing
        self._unit_of = {id(node): at for at, unit in enumerate(units) for node in unit.nodes}
        self._outer = dict(self._formal_inputs())
        self._ports: dict[tuple[int, str, bool], Terminal] = {}
        self._inputs = {id(tensor) for tensor in model.graph.inputs}
        self._outputs = {id(tensor) for tensor in model.graph.outputs}
        self.links: dict[tuple[int, int], dict[int, Tensor]] = defaultdict(dict)
        self.captured: set[tuple[int, int]] = set()
        copies = [[group.repeat for group in unit.path if group.repeat] for unit in units]
        own = {id(node) for unit in units for node in nodes_of(unit.piece)}
        for index, unit in enumerate(units):
            for node in unit.nodes:
                for tensor in self._reads(node):
                    source = self._unit_of.get(id(tensor.producer))
                    if source is None:
                        self._enter(tensor, node, index)
                    # Links among the later copies of a repeat are those of the first, or loops.
                    elif source != index and (id(node) in own or copies[source] != copies[index]):
                        self._link(source, index, tensor, node, id(node) in own or source < index)
                self._leave(node, index)

    def add_idle_ports(self) -> None:
        """Inputs that only plumbing reads, and outputs that no node makes."""
        for tensor in self._model.graph.inputs:
            self._port("input", True, tensor)
        for tensor in self._model.graph.outputs:
            self._port("output", False, tensor)

    def ports(self, most: int) -> list[Terminal]:
        """As many as `most` allows: numbered siblings join first, and at last all of one side."""
        ports = list(self._ports.values())
        for key in (_as_siblings, _by_units, _by_side):
            if len(ports) > (min(most, 8) if key is _as_siblings else most):
                ports = _joined(ports, [key(port) for port in ports])
        return ports

    def _formal_inputs(self) -> Iterator[tuple[int, Tensor]]:
        """Each input of a drawn body or function, with the value that its owner gives it."""
        for graph in self._model.graphs():
            is_function = isinstance(graph, Function)
            owner = self._tree.first_call(graph) if isinstance(graph, Function) else graph.parent
            if owner is not None and id(owner) in self._unit_of:
                # Scan of opset 8 has an input more than its body, at the start.
                skipped = 0 if is_function else max(0, len(owner.inputs) - len(graph.inputs))
                yield from zip(map(id, graph.inputs), owner.inputs[skipped:], strict=False)

    def _reads(self, node: Node) -> Iterator[Tensor]:
        """An owner reads the results of its bodies, which read the owner's inputs for it."""
        bodies = list(node.subgraphs.values())
        function = self._model.function(node)
        if function is not None and self._tree.first_call(function) is node:
            bodies.append(function)
        tensors = [tensor for body in bodies for tensor in body.outputs]
        if not bodies or node.op in ("If", "Loop"):
            tensors += node.inputs[: 1 if bodies else None]
        for tensor in tensors:
            while id(tensor) in self._outer:
                tensor = self._outer[id(tensor)]
            if tensor.name:
                yield tensor

    def _link(self, source: int, target: int, tensor: Tensor, reader: Node, holds: bool) -> None:
        if holds:
            self.links[source, target][id(tensor)] = tensor
            if _is_captured(tensor, reader):
                self.captured.add((source, target))

    def _enter(self, tensor: Tensor, reader: Node, index: int) -> None:
        if isinstance(tensor, Constant) or self._is_hidden(tensor.producer):
            return
        port = self._port("input" if id(tensor) in self._inputs else "stub", True, tensor)
        port.units[index] = None
        port.beyond = list(tensor.inputs)
        if _is_captured(tensor, reader):
            port.captured.add(index)

    def _leave(self, node: Node, index: int) -> None:
        for tensor in node.outputs:
            if id(tensor) in self._outputs:
                self._port("output", False, tensor).units[index] = None
            readers = self._readers_left_out(tensor)
            if readers or self._ends_a_body_left_out(tensor):
                port = self._port("stub", False, tensor)
                port.units[index], port.beyond = None, readers

    def _readers_left_out(self, tensor: Tensor) -> list[Node]:
        readers = tensor.consumers if tensor.name else ()
        return [n for n in readers if id(n) not in self._unit_of and not self._is_hidden(n)]

    def _ends_a_body_left_out(self, tensor: Tensor) -> bool:
        graph = tensor.graph
        if graph is None or graph is self._model.graph:
            return False
        owner = self._tree.first_call(graph) if isinstance(graph, Function) else graph.parent
        return id(owner) not in self._unit_of and any(tensor is end for end in graph.outputs)

    def _is_hidden(self, node: Node | None) -> bool:
        return self._hides_plumbing and node is not None and node in self._tree.constants

    def _port(
        self, role: Literal["input", "output", "stub"], enters: bool, tensor: Tensor
    ) -> Terminal:
        return self._ports.setdefault((id(tensor), role, enters), Terminal(role, enters, [tensor]))


def _is_captured(tensor: Tensor, reader: Node) -> bool:
    return tensor.graph is not reader.graph and any(tensor is read for read in reader.inputs)


def _as_siblings(port: Terminal) -> Hashable:
    return port.role, port.enters, re.sub(r"\d+", "", port.tensors[0].name), tuple(port.units)


def _by_units(port: Terminal) -> Hashable:
    return port.role, port.enters, tuple(port.units)


def _by_side(port: Terminal) -> Hashable:
    return port.enters


def _joined(ports: list[Terminal], keys: list[Hashable]) -> list[Terminal]:
    joined: dict[Hashable, Terminal] = {}
    for port, key in zip(ports, keys, strict=True):
        whole = joined.setdefault(key, Terminal(port.role, port.enters, []))
        whole.tensors += port.tensors
        whole.beyond += port.beyond
        whole.units |= port.units
        whole.captured |= port.captured
        if whole.role != port.role:
            whole.role = "stub"
    return list(joined.values())
