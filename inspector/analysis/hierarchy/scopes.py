"""Reads the module of each node from its name, or from what its exporter noted."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import takewhile

from inspector.analysis.hierarchy.order import NodeLinks
from inspector.analysis.source_lines import MAX_DEPTH, Scope, namespace_in, parse_namespace
from inspector.base.walks import reachable
from inspector.graph.node import Node

_CALL_SUFFIX = re.compile(r"(.+)_(\d{1,4})")
# With fewer, "conv" and "conv_1" are as likely to be two modules as two calls.
_SCOPES_THAT_PROVE_CALLS = 3


def read_scopes(flow: NodeLinks) -> tuple[dict[int, Scope], dict[Scope, str]]:
    """The scope of every node of a graph, by identity, and the classes that the file names."""
    scopes: dict[int, Scope] = {}
    classes: dict[Scope, str] = {}
    traced: list[Node] = []
    parse = cache(parse_namespace)
    for node in flow.order:
        if (namespace := namespace_in(node.metadata)) is not None:
            scopes[id(node)], named = parse(namespace)
            classes.update(named)
        elif name := _name_with_scope(node):
            scopes[id(node)] = tuple(filter(None, name.rstrip("/").split("/")[:-1]))[:MAX_DEPTH]
            if name.startswith("/"):
                traced.append(node)
    if scopes:
        _separate_calls(traced, scopes, flow)
        _adopt_unnamed(scopes, flow)
    return scopes, classes


def common_start(scopes: Iterable[Scope]) -> Scope:
    columns = zip(*set(scopes), strict=False)
    return tuple(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, columns))


def _name_with_scope(node: Node) -> str:
    # A fused node often has a new name, but makes the tensor that the old nodes made.
    names = (node.name, *(tensor.name for tensor in node.outputs[:1]))
    # TensorFlow Lite joins the names of fused nodes with semicolons.
    return next((first for name in names if "/" in (first := name.partition(";")[0])), "")


def _separate_calls(nodes: list[Node], scopes: dict[int, Scope], flow: NodeLinks) -> None:
    """Give each call of a module that runs many times, as ALBERT's layer does, its own scope.

    torch's tracer numbers only the innermost module: "attention/query_3" is in the fourth call.
    """
    known = {scopes[id(node)] for node in nodes}
    called = {scope: _split_call(scope, known) for scope in known}
    calls: dict[Scope, set[int]] = defaultdict(set)
    for scope in {scopes[id(node)] for node in nodes if id(node) in flow.feeders}:
        base, number = called[scope]
        calls[base].add(number)
    if all(len(numbers) == 1 for numbers in calls.values()):
        return
    holders = _modules_called_whole(calls)
    for node in nodes:
        base, number = called[scopes[id(node)]]
        for length in range(len(base) + 1):
            if base[:length] in holders:
                scopes[id(node)] = (*base[:length], f"call.{number}", *base[length:])
                break


def _split_call(scope: Scope, known: set[Scope]) -> tuple[Scope, int]:
    match = _CALL_SUFFIX.fullmatch(scope[-1]) if scope else None
    if match and (base := (*scope[:-1], match[1])) in known:
        return base, int(match[2])
    return scope, 0


def _modules_called_whole(calls: dict[Scope, set[int]]) -> set[Scope]:
    below: dict[Scope, list[Scope]] = defaultdict(list)
    for scope in calls:
        for length in range(len(scope) + 1):
            below[scope[:length]].append(scope)
    return {
        common_start(inner)
        for inner in below.values()
        if len(inner) >= _SCOPES_THAT_PROVE_CALLS
        and len(calls[inner[0]]) > 1
        and all(calls[scope] == calls[inner[0]] for scope in inner)
    }


def _adopt_unnamed(scopes: dict[int, Scope], flow: NodeLinks) -> None:
    """Put each stretch of unnamed nodes in the smallest module that holds its neighbours.

    Plumbing, and what a quantiser made of a node, belongs with its readers instead.
    """

    def neighbours(node: Node) -> list[Node]:
        return [*flow.feeders[id(node)], *flow.readers[id(node)]]

    followers = {id(node) for node in flow.order if id(node) not in scopes}
    for start in flow.order:
        if id(start) not in scopes and id(start) in flow.feeders:
            stretch = [
                *reachable([start], lambda n: (o for o in neighbours(n) if id(o) not in scopes))
            ]
            around = [scopes[id(o)] for n in stretch for o in neighbours(n) if id(o) in scopes]
            scopes.update(dict.fromkeys(map(id, stretch), common_start(around)))
            near = [*stretch, *(other for node in stretch for other in flow.feeders[id(node)])]
            if not any("QuantizeLinear" in node.op for node in near):
                followers.difference_update(map(id, stretch))
    for node in reversed(flow.order):
        if id(node) in followers:
            readers = (reader for tensor in node.outputs for reader in tensor.consumers)
            around = [scopes[id(reader)] for reader in readers if id(reader) in scopes]
            scopes[id(node)] = max(common_start(around), scopes.get(id(node), ()), key=len)
