"""Builds the module tree, and looks things up in it."""

from collections import Counter
from collections.abc import Iterator

from inspector.analysis.hierarchy.blocks import BlockFinder
from inspector.analysis.hierarchy.order import NodeLinks
from inspector.analysis.hierarchy.scopes import common_start, read_scopes
from inspector.analysis.modules import Module, modules_in, path_key
from inspector.analysis.plumbing import Plumbing
from inspector.analysis.source_lines import MAX_DEPTH, Scope
from inspector.base.collector import paused_collector
from inspector.base.errors import UnknownNameError
from inspector.base.text import did_you_mean, visible
from inspector.graph.graph import Function, Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant
from inspector.graph.weights import element_count


class ModuleTree:
    """Every node of a model, in exactly one module.

    A node with bodies, and a call of a local function, is a module that holds that node. The
    nodes of a function are under its first call.
    """

    def __init__(self, model: Model) -> None:
        self.root = Module(model.name)
        self.constants = Plumbing(model)
        self._model = model
        self._by_path = {"/": self.root}
        self._by_node: dict[int, Module] = {}
        self._places: dict[int, int] = {}
        self._callers: dict[int, Node | None] = {}
        self._numbers: Counter[tuple[str, str]] = Counter()
        self._add_graph(model.graph, self.root, ())
        for function in model.functions:
            if id(function) not in self._callers:
                self._callers[id(function)] = None
                self._add_graph(function, self._new(self.root, function.name, "function"), ())
        self._name_inferred()
        self._count(self.root)
        weights = (weight for graph in model.graphs() for weight in graph.initializers)
        self.root.parameters = sum(map(element_count, weights))

    def modules(self) -> Iterator[Module]:
        return self.root.walk()

    def module_of(self, node: Node) -> Module:
        return self._by_node[id(node)]

    def module(self, path: str) -> Module:
        """The module at "/encoder/layer.0", which "encoder.layer.0" names too."""
        if path in self._by_path:
            return self._by_path[path]
        wanted = path_key(path)
        for known, module in self._by_path.items():
            if path_key(known) == wanted:
                return module
        hint = did_you_mean(path, self._by_path, "`draw` with no selector shows the modules.")
        raise UnknownNameError(f"{self._model.name}: has no module {path!r}. {hint}")

    def place(self, node: Node) -> int:
        """Its rank in an order that follows the data. Bodies come just before their owner."""
        return self._places[id(node)]

    def is_holder(self, node: Node) -> bool:
        """Whether it has bodies or calls a function, and so has a module of its own."""
        return bool(node.subgraphs) or self._model.function(node) is not None

    def first_call(self, function: Function) -> Node | None:
        return self._callers[id(function)]

    def _add_graph(self, graph: Graph, top: Module, outer: Scope) -> None:
        flow = NodeLinks(graph, self.constants)
        scopes, classes = read_scopes(flow)
        top.kind = top.kind or classes.get((), "")
        modules: dict[Scope, Module] = {(): top}
        room = max(0, MAX_DEPTH - len(list(top.ancestors())))
        for node in flow.order:
            scope = scopes.get(id(node), ())
            # Names in a body often start with the scope of its owner.
            skipped = len(common_start([scope, outer])) if outer else 0
            inner = scope[skipped:][:room]
            for length in range(len(inner) + 1) if inner not in modules else ():
                if inner[:length] not in modules:
                    kind = classes.get(scope[: skipped + length], "")
                    parent = modules[inner[: length - 1]]
                    modules[inner[:length]] = self._new(parent, inner[length - 1], kind)
            self._add_node(node, modules[inner], scope, may_enter_calls=room > len(inner))
        finder = BlockFinder(flow, self.constants, self.place)
        for module in modules.values():
            finder.regroup(module)
        self._follow_readers(flow, list(modules.values()))

    def _add_node(self, node: Node, module: Module, scope: Scope, may_enter_calls: bool) -> None:
        function = self._model.function(node)
        if self.is_holder(node):
            module = self._new(module, self._numbered(module, node.op), node.op)
        for name, body in node.subgraphs.items():
            self._add_graph(body, self._new(module, name), scope)
        if function is not None and id(function) not in self._callers and may_enter_calls:
            self._callers[id(function)] = node
            self._add_graph(function, self._new(module, "body", "function"), scope)
        module.nodes.append(node)
        self._places[id(node)] = len(self._places)

    def _new(self, parent: Module, name: str, kind: str = "") -> Module:
        module = Module(name, kind=kind, parent=parent)
        parent.children.append(module)
        self._register(module, parent)
        return module

    def _register(self, module: Module, parent: Module) -> None:
        module.path = f"{parent.path.rstrip('/')}/{visible(module.name)}"
        while module.path in self._by_path:
            module.path += "'"
        self._by_path[module.path] = module

    def _numbered(self, parent: Module, stem: str) -> str:
        self._numbers[parent.path, stem] += 1
        return f"{stem}.{self._numbers[parent.path, stem] - 1}"

    def _follow_readers(self, flow: NodeLinks, named: list[Module]) -> None:
        """Move plumbing into the inferred module that alone reads it."""
        homes = {id(node): m for m in named[0].walk() for node in m.nodes}
        for node in reversed(flow.order):
            if node not in self.constants:
                continue
            readers = (reader for tensor in node.outputs for reader in tensor.consumers)
            target = _smallest_holder({homes[id(n)] for n in readers if id(n) in homes})
            if target is not None and target.inferred:
                named_above = next(module for module in target.ancestors() if not module.inferred)
                if named_above is homes[id(node)]:
                    homes[id(node)] = target
                    target.nodes.append(node)
        for module in named:
            module.nodes = [node for node in module.nodes if homes[id(node)] is module]

    def _name_inferred(self) -> None:
        for module in self.root.walk():
            if module.inferred and module.parent is not None:
                module.name = self._numbered(module.parent, module.name)
                self._register(module, module.parent)

    def _count(self, module: Module) -> dict[int, int]:
        """Fill in the figures from the leaves up. Gives the size of each weight that is read."""
        module.nodes.sort(key=self.place)
        self._by_node.update(dict.fromkeys(map(id, module.nodes), module))
        reads = (tensor for node in module.nodes for tensor in node.inputs)
        sizes = {id(t): element_count(t) for t in reads if isinstance(t, Constant)}
        for child in module.folded_children():
            inner = {key: size for m in modules_in(child) for key, size in self._count(m).items()}
            child.parameters = sum(inner.values())
            sizes.update(inner)
        module.parameters = sum(sizes.values())
        module.node_count = len(module.nodes) + sum(c.node_count for c in module.children)
        return sizes


@paused_collector()
def module_tree(model: Model) -> ModuleTree:
    return ModuleTree(model)


def _smallest_holder(modules: set[Module]) -> Module | None:
    lines = [[module, *module.ancestors()] for module in modules]
    shared = set.intersection(*map(set, lines)) if lines else set()
    return next((module for module in lines[0] if module in shared), None) if lines else None
