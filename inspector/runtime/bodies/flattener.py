"""A model laid flat, as far as the outcomes of its If, Loop and Scan nodes are known."""

from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import FunctionProto, GraphProto, NodeProto

from inspector.graph.model import Model
from inspector.graph.names import STEP
from inspector.graph.operators import is_random, opsets_of, plain_domain
from inspector.graph.protos import all_nodes, given_names, subgraphs
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton, skeleton_of
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.runtime.bodies.builder import Body, Builder, defined_names, is_standard, resolved
from inspector.runtime.bodies.flat import Choice, Flat, Place, Scope, branch_name
from inspector.runtime.bodies.passes import LoopPasses, Passes, ScanPasses

# Computes tensors of a model's main graph, on the feeds that the flat model is for.
Compute = Callable[[Model, list[str]], Mapping[str, Any]]

MOST_PASSES = 32
# A loop gets fewer passes if its copies of the body would have more nodes than this.
_LOOP_NODES = 5_000
# Of a body, over the square of the levels of nesting: around each copy, each level's other passes
# take a session of their own.
_MOST_COPIES = 256
# Past these, a node stays whole. Functions that call each other twice grow exponentially.
_MOST_NODES = 100_000
_MOST_DEPTH = 64
_CONTROL_FLOW = ("If", "Loop", "Scan")
_SCAN_WITHOUT_BATCHES = 9


@dataclass(frozen=True)
class Plan:
    """What to lay out, where the default will not do. Nodes go by their keys."""

    # Taken as given. The others are found by running.
    outcomes: Mapping[str, int] = field(default_factory=dict)
    # The most passes to lay out: the first ones, and the last.
    limits: dict[str, int] = field(default_factory=dict)
    # The pass from which a node stays whole to its end. With 0, an If does too.
    cuts: dict[str, int] = field(default_factory=dict)
    # Passes to lay out in any loop, however late they come.
    passes: Collection[int] = ()
    # The loops whose starting values get a node each.
    starts: set[str] = field(default_factory=set)


def _loop_depth(body: GraphProto) -> int:
    inner = ((node, graph) for node in body.node for graph in subgraphs(node))
    return max((_loop_depth(graph) + (node.op_type != "If") for node, graph in inner), default=0)


def flatten(model: Model, compute: Compute, plan: Plan | None = None) -> Flat:
    """The model, laid flat.

    It takes one partial run for each level of nesting, and reads no weight itself.
    """
    if not (model.functions or any(node.op in _CONTROL_FLOW for node in model.graph.nodes)):
        return Flat(model, model)
    try:
        return _in_rounds(model, compute, plan or Plan())
    except (LookupError, ValueError):
        # If a node is malformed, onnxruntime says how.
        compute(model, [tensor.name for tensor in model.graph.outputs])
        raise


def _in_rounds(model: Model, compute: Compute, plan: Plan) -> Flat:
    source = skeleton_of(model)
    while True:
        flattener = _Flattener(source, plan)
        flat = flattener.flat(model)
        if not flattener.questions:
            return flat
        values = compute(flat.model, [name for name, _ in flattener.questions.values()])
        found = {k: int(np.ravel(values[name])[i]) for k, (name, i) in flattener.questions.items()}
        plan = replace(plan, outcomes={**plan.outcomes, **found})


class _Flattener:
    """One attempt to lay a model flat.

    Every name has its key before any node is added, so the nodes need not be sorted.
    """

    def __init__(self, source: Skeleton, plan: Plan) -> None:
        # For each node that stayed whole for want of its outcome, the element that tells it.
        self.questions: dict[str, tuple[str, int]] = {}
        self._source, self._plan = source.proto, plan
        self._skeleton = source.copy()
        self._skeleton.proto.graph.ClearField("node")
        self._builder = Builder(source.proto, self._skeleton.proto.graph)
        self._opset = opsets_of(source.proto).get("", 0)
        functions = source.proto.functions
        self._functions = {(f.domain, f.name, f.overload): i for i, f in enumerate(functions)}
        self._calls = Counter(map(self._callee, all_nodes(source.proto)))
        self._scopes: list[Scope] = []
        self._choices: dict[str, Choice] = {}
        self._conditions: set[str] = set()
        self._met: Counter[Hashable] = Counter()

    def flat(self, model: Model) -> Flat:
        main, builder = self._source.graph, self._builder
        self._add_nodes(main, Scope(names=ChainMap({name: name for name in defined_names(main)})))
        proto = self._skeleton.proto
        for entry in (entry for function in proto.functions for entry in function.opset_import):
            if plain_domain(entry.domain) not in opsets_of(proto):
                proto.opset_import.append(entry)
        if all(self._callee(node) is None for node in all_nodes(proto.graph)):
            proto.ClearField("functions")
        proto.ir_version = max(proto.ir_version, IR_WITH_PLAIN_INITIALIZERS)
        flat = model_from_skeleton(self._skeleton, like=model)
        glue, scopes = frozenset(builder.glue), tuple(self._scopes)
        conditions = frozenset(self._conditions)
        return Flat(model, flat, builder.places, glue, scopes, self._choices, conditions)

    def _add_nodes(self, body: Body, scope: Scope, skipped: Collection[int] = ()) -> None:
        self._scopes.append(scope)
        around = [outer.graph for outer in scope.chain]
        # A function that calls itself ends here.
        has_room = len(around) < _MOST_DEPTH and around.count(scope.graph) == 1
        for node, place in self._builder.places_in(body, scope):
            if place.position in skipped:
                continue
            may_open = has_room and len(self._builder.places) + len(self._scopes) < _MOST_NODES
            if may_open and (index := self._callee(node)) is not None and not subgraphs(node):
                self._add_call(node, place, index)
            elif may_open and is_standard(node, *_CONTROL_FLOW) and self._can_open(node):
                self._add_control_flow(node, place)
            else:
                self._builder.add_copy(node, place)

    def _callee(self, node: NodeProto) -> int | None:
        return self._functions.get((node.domain, node.op_type, node.overload))

    def _can_open(self, node: NodeProto) -> bool:
        bodies = subgraphs(node)
        if node.op_type == "If" or len(bodies) != 1:
            return {a.name for a in node.attribute if a.HasField("g")} == set(
                map(branch_name, (0, 1))
            )
        # A random stream goes on from pass to pass, and an optional may come back as its content.
        return not (
            any(is_random(n.domain, n.op_type, n.input) for n in all_nodes(bodies[0]))
            or any(value.type.HasField("optional_type") for value in bodies[0].input)
            or (node.op_type == "Scan" and self._opset < _SCAN_WITHOUT_BATCHES)
        )

    def _add_call(self, node: NodeProto, place: Place, index: int) -> None:
        function, outer = self._source.functions[index], place.scope
        given = (*function.attribute_proto, *resolved(node.attribute, outer.attributes))
        scope = replace(
            outer,
            graph=f"@fn{index}",
            owner=place,
            steps=outer.steps + (STEP + place.address) * (self._calls[index] > 1),
            names=ChainMap(dict.fromkeys(function.input, "")),
            attributes={attribute.name: attribute for attribute in given},
        )
        inputs, outputs = ([outer.names.get(n, n) for n in ns] for ns in (node.input, node.output))
        self._add_body(function, scope, inputs, outputs)

    def _add_control_flow(self, node: NodeProto, place: Place) -> None:
        key, outer = place.key, place.scope
        route = (*outer.route, node.op_type, self._met[outer.route])
        self._met[outer.route] += 1
        kind = {"Loop": LoopPasses, "Scan": ScanPasses}.get(node.op_type)
        passes = kind and kind(self._builder, node, place, self._opset)
        if (outcome := self._plan.outcomes.get(key)) is None:
            self.questions[key] = (
                passes.question() if passes else (self._builder.add_copy(node, place).input[0], 0)
            )
            return
        numbers = self._passes_to_open(key, passes.body, outcome, outer) if passes else [0]
        if self._plan.cuts.get(key) == 0:
            numbers = []
        starts = passes.add_starts() if passes and numbers and key in self._plan.starts else {}
        self._choices[key] = Choice(node.op_type, place, route, outcome, len(numbers), starts)
        if node.op_type != "Scan":
            self._conditions.update(outer.names.get(name, name) for name in node.input[:2])
        scope = replace(outer, owner=place, route=route, copies=outer.copies * len(numbers))
        if not numbers:
            self._builder.add_copy(node, place)
        elif passes:
            self._add_passes(passes, replace(scope, graph=f"{place.id}/body"), numbers, outcome)
        else:
            name = branch_name(outcome)
            body = next(attribute.g for attribute in node.attribute if attribute.name == name)
            scope = replace(scope, graph=f"{place.id}/{name}", names=outer.names.new_child())
            self._add_body(body, scope, [], [outer.names.get(n, n) for n in node.output])

    def _passes_to_open(self, key: str, body: GraphProto, count: int, outer: Scope) -> list[int]:
        size = max(1, sum(1 for _ in all_nodes(body)))
        inner = _loop_depth(body) + 1
        levels = inner + sum(step in ("Loop", "Scan") for step in outer.route)
        room = min(_LOOP_NODES / size, _MOST_COPIES / levels**2) / outer.copies
        # Each level of nesting gets an equal share. Only the outermost is sure of two passes.
        share = int(room ** (1 / inner))
        least = 2 if outer.copies == 1 else 1
        limit = self._plan.limits.get(key, min(MOST_PASSES, max(least, share)))
        usual = [*range(limit - 1), count - 1] if limit > 1 else [0]
        if key in self._plan.cuts:
            usual = list(range(self._plan.cuts[key]))
        return sorted(n for n in {*usual, *self._plan.passes} if 0 <= n < count)

    def _add_passes(self, passes: Passes, loop: Scope, numbers: list[int], count: int) -> None:
        done = 0
        for number in numbers:
            if done < number:
                passes.run_together(range(done, number), count)
            done = number + 1
            arguments = passes.arguments(number, count)
            scope = replace(
                loop,
                steps=f"{loop.steps}{STEP}{number}",
                names=loop.names.new_child(),
                route=(*loop.route, number),
                varying=passes.varying(number, arguments),
            )
            outputs = passes.final_names if done == count else []
            results = self._add_body(passes.body, scope, arguments, outputs)
            passes.take(number, results)
            if isinstance(passes, LoopPasses):
                self._conditions.add(results[0])
        if done < count:
            passes.run_together(range(done, count), count)
        passes.finish()

    def _add_body(
        self, body: Body, scope: Scope, inputs: Sequence[str], outputs: Sequence[str]
    ) -> list[str]:
        """Add a body, and return the flat names of its outputs.

        Those in `outputs` get those names.
        """
        builder, names = self._builder, scope.names
        if isinstance(body, FunctionProto):
            formal, results = list(body.input), list(body.output)
        else:
            builder.add_initializers(body, scope)
            stored = given_names(body).intersection(names.maps[0])
            formal = [value.name for value in body.input if value.name not in stored]
            results = [value.name for value in body.output]
        names.update(zip(formal, inputs, strict=False))
        wanted = {inner: outer for inner, outer in zip(results, outputs, strict=False) if outer}
        shared = set()
        for position, node in enumerate(body.node):
            for name in filter(None, node.output):
                if name in wanted:
                    names[name] = wanted[name]
                elif is_standard(node, "Constant") and not any(
                    a.ref_attr_name for a in node.attribute
                ):
                    names[name], is_new = builder.constant_key(name, scope)
                    shared.update([] if is_new else [position])
                else:
                    names[name] = builder.tensor_key(name, scope.graph, scope.steps)
        self._add_nodes(body, scope, shared)
        made = [names.get(name, name) for name in results]
        for inner, outer in zip(made, outputs, strict=False):
            if outer and outer != inner:
                assert scope.owner is not None
                builder.add_glue("Identity", [inner], scope.owner, outer)
        return made
