"""Finds nodes and tensors. `analysis.query` has the language."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import filterfalse
from typing import NamedTuple, TypeAlias

from inspector.analysis.hierarchy import ModuleTree, module_tree
from inspector.analysis.modules import path_key
from inspector.analysis.plumbing import Plumbing
from inspector.analysis.query import (
    Term,
    glob_test,
    number_test,
    parse_query,
    shape_test,
)
from inspector.analysis.shapes import Shapes, infer_shapes
from inspector.base.displayed import Report
from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.names import tensor_address
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.weights import element_count

# ONNX's own words for these types.
_DTYPE_ALIASES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True)
class Matches(Report):
    """In file order, or largest first when the query compares `params` or `error`."""

    nodes: tuple[Node, ...]
    tensors: tuple[Tensor, ...]
    _finder: Finder = field(repr=False, compare=False)


class _Searchable(NamedTuple):
    item: Node | Tensor
    name: str  # lower case, as is op
    op: str
    # Where an exporter noted it, and the name does not say it.
    module: str = ""


_Test: TypeAlias = Callable[[_Searchable], object]


class Finder:
    """Searches one model, its bodies and functions. What it learns serves the next query."""

    def __init__(
        self,
        model: Model,
        shapes: Shapes | None = None,
        errors: Mapping[str, float] | None = None,
        tree: ModuleTree | None = None,
    ) -> None:
        self._model, self._given_shapes, self._errors = model, shapes, errors
        self._tree = tree

    @cached_property
    def shapes(self) -> Shapes:
        return self._given_shapes or infer_shapes(self._model)

    def find(self, query: str) -> Matches:
        terms = parse_query(query, self._is_part_of_a_name)
        entries = self._entries
        for term, test in [(term, self._test(term)) for term in terms]:
            entries = list((filterfalse if term.negated else filter)(test, entries))
        for term in terms:
            if term.field in ("params", "error"):
                figure = self._figure(term.field)
                entries = sorted(entries, key=lambda entry: -(figure(entry.item) or 0))
        return Matches(
            tuple(entry.item for entry in entries if isinstance(entry.item, Node)),
            tuple(entry.item for entry in entries if isinstance(entry.item, Tensor)),
            self,
        )

    def parameters(self, item: Node | Tensor) -> int | None:
        """The elements of a weight, or of the weights that a node reads."""
        if isinstance(item, Node):
            return sum(map(element_count, self._plumbing.weights(item))) or None
        return element_count(item) if isinstance(item, Constant) else None

    def error(self, item: Node | Tensor) -> float | None:
        """Of a tensor, or the worst of a node's results. NaN counts as infinite."""
        known = self._errors or {}
        errors = [known[name] for name in map(tensor_address, _results(item)) if name in known]
        return max((math.inf if math.isnan(error) else error for error in errors), default=None)

    @cached_property
    def _entries(self) -> list[_Searchable]:
        graphs = list(self._model.graphs())
        nodes = [
            _Searchable(n, n.name.lower(), n.op.lower(), self._module(n))
            for g in graphs
            for n in g.nodes
        ]
        return nodes + [_Searchable(t, t.name.lower(), "") for g in graphs for t in g.tensors()]

    def _module(self, node: Node) -> str:
        if "/" in node.name or not node.metadata:
            return ""
        return self._modules().module_of(node).path.lower()

    def _modules(self) -> ModuleTree:
        self._tree = self._tree or module_tree(self._model)
        return self._tree

    def _nodes_under(self, word: str) -> set[int]:
        """Of the modules whose path is this one, or ends in it, however it is written."""
        wanted = f".{path_key(word).lower()}"
        if "/" not in word and "." not in word:
            return set()
        return {
            id(node)
            for module in self._modules().modules()
            for part in (module, module.repeat)
            if part is not None and f".{path_key(part.path).lower()}".endswith(wanted)
            if module.parent is not None
            for node in module.all_nodes()
        }

    @cached_property
    def _plumbing(self) -> Plumbing:
        return Plumbing(self._model)

    def _is_part_of_a_name(self, word: str) -> bool:
        test = glob_test(word, whole=False)
        return any(test(entry.name) for entry in self._entries)

    def _test(self, term: Term) -> _Test:
        match term.field:
            case "":
                is_named, inside = _word_test(term), self._nodes_under(term.value)
                return lambda entry: id(entry.item) in inside or is_named(entry)
            case "name":
                return _word_test(term)
            case "op":
                is_op = cache(_any_of(term.value))
                return lambda entry: entry.op and is_op(entry.op)
            case "params" | "error":
                holds, figure = number_test(term), self._figure(term.field)
                return lambda entry: (number := figure(entry.item)) is not None and holds(number)
            case "is":
                wanted = {id(tensor) for tensor in self._tensors_in_role(term.value)}
                return lambda entry: id(entry.item) in wanted
            case _:
                fits = self._type_test(term)
                return lambda entry: any(map(fits, _results(entry.item)))

    def _type_test(self, term: Term) -> Callable[[Tensor], bool]:
        if term.field == "dtype":
            is_dtype = cache(_any_of(term.value, _DTYPE_ALIASES))
            return lambda tensor: is_dtype(self.shapes.of(tensor).dtype or "?")
        fits = cache(shape_test(term.value))
        return lambda tensor: (shape := self.shapes.of(tensor).shape) is not None and fits(shape)

    def _tensors_in_role(self, role: str) -> list[Tensor]:
        match role.lower():
            case "weight":
                return [weight for graph in self._model.graphs() for weight in graph.initializers]
            case "input":
                return list(self._model.graph.inputs)
            case "output":
                return list(self._model.graph.outputs)
        raise InputError(f"is:{role} is not known. Use is:weight, is:input or is:output.")

    def _figure(self, name: str) -> Callable[[Node | Tensor], float | None]:
        if name == "error" and self._errors is None:
            raise InputError(
                f"`error` needs a comparison. Give a second model, as with {option('against')}."
            )
        return self.error if name == "error" else self.parameters


def find(
    model: ModelLike,
    query: str,
    *,
    dims: Mapping[str, int] | None = None,
    errors: Mapping[str, float] | None = None,
) -> Matches:
    """The nodes and tensors that fit a query, such as "op:Conv params>1M".

    `dims` gives sizes to the inputs' symbols. `errors` holds, by address, what `error>` tests.
    """
    model = load(model)
    return Finder(model, infer_shapes(model, dims) if dims else None, errors).find(query)


def _word_test(term: Term) -> _Test:
    test = glob_test(term.value, whole=False)
    if term.field == "name":
        return lambda entry: test(entry.name)
    if term.value.startswith("@"):
        return lambda entry: test(entry.name) or getattr(entry.item, "id", "") == term.value
    return lambda entry: (
        test(entry.name) or (entry.op and test(entry.op)) or (entry.module and test(entry.module))
    )


def _any_of(value: str, aliases: Mapping[str, str] = {}) -> Callable[[str], bool]:
    tests = [glob_test(aliases.get(choice, choice)) for choice in value.lower().split(",")]
    return lambda text: any(test(text) for test in tests)


def _results(item: Node | Tensor) -> list[Tensor]:
    return [tensor for tensor in item.outputs if tensor.name] if isinstance(item, Node) else [item]
