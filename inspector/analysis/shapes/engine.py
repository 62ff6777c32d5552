"""Walks a model in the order of its data, and finds the facts of each node's outputs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat
from typing import Any

from inspector.analysis.shapes.constants import constant_fact, passed_constant, plain_attributes
from inspector.analysis.shapes.control_flow import CONTROL_FLOW
from inspector.analysis.shapes.facts import NO_ANSWER, NOTHING, Call, Fact, ShapeConflict
from inspector.analysis.shapes.operators import InferredOutputs, apply_operator, cache_key
from inspector.analysis.shapes.symbols import Symbols, named_input_type
from inspector.analysis.shapes.trace import (
    DECLARED,
    NOT_KNOWN,
    ON_TRUST,
    ONNX,
    SYMBOLIC,
    Body,
    ShapeTrace,
    TraceStep,
)
from inspector.base.collector import paused_collector
from inspector.base.progress import Progress
from inspector.graph.graph import Function, Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import function_defaults, function_opsets, plain_domain
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import UNKNOWN, declared_type
from inspector.graph.weights import constant_of

# Nested loops and calls multiply the work. Past either limit their outputs stay unknown.
_MAX_DEPTH = 64
_MAX_INNER_STEPS = 300_000
_MAY_FIND_NOTHING = frozenset({"NonZero", "Compress", "NonMaxSuppression", "Slice", "Loop", "If"})


@dataclass
class _CallScope:
    """The main graph or one call of a function, with the bodies inside it."""

    opsets: Mapping[str, int]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    facts: dict[int, Fact | None] = field(default_factory=dict)


def trace_model(
    model: Model, dims: Mapping[str, int], progress: Progress
) -> tuple[ShapeTrace, Symbols]:
    engine = _Engine(model, dims, progress)
    with paused_collector():
        return engine.run(), engine.symbols


class _Engine:
    def __init__(self, model: Model, dims: Mapping[str, int], progress: Progress) -> None:
        self.symbols = Symbols(dims)
        self._model = model
        self._progress = progress
        self._outcomes: dict[Hashable, InferredOutputs] = {}
        self._calls: dict[Hashable, ShapeTrace] = {}
        self._entered: list[Graph] = []
        self._inner_steps = 0

    def run(self) -> ShapeTrace:
        graph, scope = self._model.graph, _CallScope(self._model.opsets)
        inputs = [Fact.of(named_input_type(tensor), self.symbols.size) for tensor in graph.inputs]
        scope.facts.update(zip(map(id, graph.inputs), inputs, strict=True))
        trace = ShapeTrace(graph, inputs)
        for index, node in enumerate(graph.sorted_nodes()):
            if index % 256 == 0:
                self._progress.report("Inferring shapes", index, len(graph.nodes))
            trace.steps.append(self._step(node, scope))
        return trace

    def _enter(self, scope: _CallScope, graph: Graph, given: Sequence[Fact | None]) -> ShapeTrace:
        self._progress.check()
        self._inner_steps += len(graph.nodes)
        since, inputs = self.symbols.local_count, []
        for tensor, fact in zip(graph.inputs, chain(given, repeat(None)), strict=False):
            if fact is not None:
                fact = self.symbols.name_locally(self._completed(fact, tensor, is_final=True))
            scope.facts[id(tensor)] = fact
            inputs.append(fact or NOTHING)
        self._entered.append(graph)
        try:
            steps = [self._step(node, scope) for node in graph.sorted_nodes()]
        finally:
            self._entered.pop()
        outputs = [self._read(tensor, scope) or NOTHING for tensor in graph.outputs]
        return ShapeTrace(
            graph, inputs, steps, [self.symbols.forget_locals(f, since) for f in outputs]
        )

    def _step(self, node: Node, scope: _CallScope) -> TraceStep:
        call = self._call(node, scope)
        outcome, bodies = self._outcome(node, call, scope)
        inputs = [fact for fact in call.inputs if fact is not None]
        on_trust = any(fact.on_trust for fact in inputs)
        is_final = all(fact.has_rank for fact in inputs)
        outputs, sources = [], []
        for tensor, found in zip(
            node.outputs, chain(outcome.outputs, repeat(NOTHING)), strict=False
        ):
            fact = self._completed(found, tensor, is_final)
            sources.append(_source(found, fact, outcome, on_trust))
            if on_trust and fact.has_rank:
                fact = fact._replace(on_trust=True)
            if tensor.name:
                fact = scope.facts[id(tensor)] = self._without_unknowns(fact, tensor, node)
            outputs.append(fact)
        return TraceStep(node, call, outputs, sources, bodies, outcome.failure)

    def _outcome(
        self, node: Node, call: Call, scope: _CallScope
    ) -> tuple[InferredOutputs, Sequence[Body]]:
        if call.op == "Constant" and not call.domain and node.outputs:
            held = constant_of(node.outputs[0])
            return InferredOutputs([constant_fact(held) if held else passed_constant(call)]), ()
        function, bodies = self._model.function(node), node.subgraphs
        if function is None and not bodies:
            key = cache_key(call)
            if (outcome := self._outcomes.get(key)) is None:
                outcome = self._outcomes[key] = apply_operator(call)
            return outcome, ()
        if len(self._entered) >= _MAX_DEPTH or self._inner_steps > _MAX_INNER_STEPS:
            return InferredOutputs(()), ()
        if function is not None:
            return self._call_function(function, call)
        return self._run_bodies(call, bodies, scope)

    def _call_function(
        self, function: Function, call: Call
    ) -> tuple[InferredOutputs, Sequence[Body]]:
        if any(function is entered for entered in self._entered):
            return InferredOutputs((), failure="the function calls itself"), ()
        key = id(function), call.key()
        if key not in self._calls:
            arguments = {**plain_attributes(function_defaults(function), {}), **call.attrs}
            scope = _CallScope({**self._model.opsets, **function_opsets(function)}, arguments)
            self._calls[key] = self._enter(scope, function, call.inputs)
        trace = self._calls[key]
        return InferredOutputs(trace.outputs, is_symbolic=True), [Body(trace, 1)]

    def _run_bodies(
        self, call: Call, bodies: Mapping[str, Graph], scope: _CallScope
    ) -> tuple[InferredOutputs, Sequence[Body]]:
        enter = partial(self._enter, scope)
        try:
            outputs, traces = CONTROL_FLOW["" if call.domain else call.op](call, bodies, enter)
        except (ShapeConflict, *NO_ANSWER) as error:
            # Of an unknown operator, the bodies' own declarations are all there is to go by.
            traces = [Body(enter(b, [NOTHING] * len(b.inputs)), None) for b in bodies.values()]
            failure = str(error) if isinstance(error, ShapeConflict) else None
            return InferredOutputs((), True, failure), traces
        return InferredOutputs(outputs, is_symbolic=True), traces

    def _call(self, node: Node, scope: _CallScope) -> Call:
        domain = plain_domain(node.domain)
        return Call(
            node.op,
            domain,
            scope.opsets.get(domain, 0),
            plain_attributes(node.attrs, scope.arguments),
            tuple(self._read(tensor, scope) for tensor in node.inputs),
            tuple(bool(tensor.name) for tensor in node.outputs),
        )

    def _read(self, tensor: Tensor, scope: _CallScope) -> Fact | None:
        if isinstance(tensor, Constant) and id(tensor) not in scope.facts:
            scope.facts[id(tensor)] = constant_fact(tensor)
        return scope.facts.get(id(tensor), NOTHING) if tensor.name else None

    def _completed(self, fact: Fact, tensor: Tensor, is_final: bool) -> Fact:
        """Declarations can be stale, so they count only where inference had nothing to go on.

        With all it needs, an operator leaves a size open only if that size depends on data.
        """
        if fact.is_typed and fact.has_rank and (is_final or None not in (fact.shape or ())):
            return fact
        declared = declared_type(tensor)
        if declared == UNKNOWN or (fact.is_typed and declared.kind != fact.kind):
            return fact
        stated = Fact.of(declared, self.symbols.size)
        shape = stated.shape if fact.shape is None else fact.shape
        if shape and stated.shape and len(shape) == len(stated.shape):
            shape = tuple(b if a is None else a for a, b in zip(shape, stated.shape, strict=True))
        return stated._replace(dtype=fact.dtype or stated.dtype, shape=shape, on_trust=True)

    def _without_unknowns(self, fact: Fact, tensor: Tensor, node: Node) -> Fact:
        if fact.shape is None or None not in fact.shape:
            return fact
        if self._entered:
            return self.symbols.name_locally(fact)
        at_least = 0 if node.op in _MAY_FIND_NOTHING else 1
        return self.symbols.name_unknowns(
            fact, tensor, f"{node.op.lower()}_{node.id[1:]}", at_least
        )


def _source(found: Fact, completed: Fact, outcome: InferredOutputs, on_trust: bool) -> str:
    if completed.shape != found.shape or completed.has_rank != found.has_rank:
        return DECLARED
    if not completed.has_rank:
        return NOT_KNOWN
    if on_trust or found.on_trust:
        return ON_TRUST
    return SYMBOLIC if outcome.is_symbolic or None in (found.shape or ()) else ONNX
