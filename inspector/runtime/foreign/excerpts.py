"""Excerpts: some steps of a model, run on another runtime and on onnxruntime's values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from inspector.graph.protos import rename_values
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.value_type import ValueType
from inspector.graph.weights import element_count
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow, Step
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.foreign.setups import Setup

# In running order.
Steps: TypeAlias = tuple[Step, ...]


@dataclass(frozen=True)
class ExcerptRunner:
    """The excerpts of one model."""

    child: ForeignChild
    whole: Skeleton
    # It has run the model, and keeps the values.
    evaluation: Evaluation
    # An excerpt's inputs have the sizes that the model declares, and not those of that run.
    free_sizes: bool = False

    @property
    def flow(self) -> Flow:
        return self.evaluation.flow

    @cached_property
    def _initializers(self) -> dict[str, TensorProto]:
        return {tensor.name: tensor for tensor in self.whole.proto.graph.initializer}

    @cached_property
    def _makers(self) -> dict[str, NodeProto]:
        return {name: node for node in self.whole.proto.graph.node for name in node.output}

    def reads(self, steps: Steps) -> list[str]:
        made = {name for step in steps for name in step.outputs}
        return list(dict.fromkeys(n for step in steps for n in step.reads if n not in made))

    def results(self, steps: Steps) -> list[str]:
        """What leaves the steps. A constant that they use themselves does not."""
        inside, flow = set(steps), self.flow

        def leaves(name: str) -> bool:
            readers = flow.readers.get(name, ())
            if name not in flow.varying:
                return name in flow.outputs or (bool(readers) and inside.isdisjoint(readers))
            return name in flow.outputs or not inside.issuperset(readers)

        return [name for step in steps for name in step.outputs if leaves(name)]

    def can_run(self, steps: Steps) -> bool:
        """Whether only tensors cross their border, and onnxruntime has computed each."""
        names = [n for n in self.reads(steps) if n not in self.flow.constants] + self.results(steps)
        previews = map(self.evaluation.preview, names)
        return bool(steps) and all(p is not None and p.shape is not None for p in previews)

    def run(
        self, excerpts: Sequence[Steps], setup: Setup, results: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """The results of each. They stand side by side in one model, which saves many loads."""
        skeleton = self.skeleton(excerpts, results)
        feeds = {value.name: self.value(value.name) for value in skeleton.proto.graph.input}
        got = iter(self.child.run_once(skeleton, setup.settings, feeds).values())
        return [{name: next(got) for name in results or self.results(steps)} for steps in excerpts]

    def skeleton(self, excerpts: Sequence[Steps], results: Sequence[str] = ()) -> Skeleton:
        graph = GraphProto(name="part")
        for name in dict.fromkeys(name for steps in excerpts for name in self.reads(steps)):
            if name in self.flow.level or name in self.evaluation.given_defaults:
                graph.input.append(self._declared(name, name))
            else:
                self._add_constant(graph, name)
        for index, steps in enumerate(excerpts):
            own = self._add_steps(graph, steps, f"_part{index}" if len(excerpts) > 1 else "")
            graph.output.extend(self._declared(n, own[n]) for n in results or self.results(steps))
        whole = self.whole.proto
        nodes = (step.node for steps in excerpts for step in steps)
        calls = any(self.flow.model.function(node) or node.subgraphs for node in nodes)
        proto = ModelProto(
            ir_version=max(whole.ir_version, IR_WITH_PLAIN_INITIALIZERS),
            opset_import=whole.opset_import,
            graph=graph,
            functions=whole.functions if calls else (),
        )
        return replace(self.whole, proto=proto)

    def value(self, name: str) -> Any:
        held = self.evaluation.fork().value(name)
        assert held is not None
        return held.fetch()

    def size(self, name: str) -> int:
        """The number of a tensor's elements, as far as that is known without reading it."""
        if name in self.flow.constants:
            return element_count(self.flow.constants[name])
        preview = self.evaluation.previews.get(name)
        return math.prod(preview.shape or ()) if preview else 0

    def _add_steps(self, graph: GraphProto, steps: Steps, suffix: str) -> Mapping[str, str]:
        """Returns the new name of each tensor that they make."""
        copied = GraphProto(node=[self._makers[step.outputs[0]] for step in steps])
        own = {name: name + suffix for node in copied.node for name in node.output if name}
        rename_values(copied, lambda name: own.get(name, name))
        for node in copied.node:
            node.name = node.name and node.name + suffix
        graph.node.extend(copied.node)
        return own

    def _add_constant(self, graph: GraphProto, name: str) -> None:
        """Shapes are constants too, as they are for a runtime that has folded them."""
        is_stored = name in self.flow.constants
        if is_stored and name in self._initializers:
            graph.initializer.append(self._initializers[name])
        elif is_stored and name in self._makers:
            graph.node.append(self._makers[name])
        else:
            graph.initializer.append(numpy_helper.from_array(self.value(name), name))

    def _declared(self, name: str, own_name: str) -> Any:
        preview = self.evaluation.preview(name)
        assert preview is not None and preview.shape is not None
        shape: Sequence[int | None] = preview.shape
        if self.free_sizes:
            sizes = self.flow.model.tensor(name).shape or [None] * len(shape)
            shape = [size if isinstance(size, int) else None for size in sizes]
        value_type = ValueType(dtype=preview.dtype, shape=tuple(shape))
        return helper.make_value_info(own_name, value_type.to_proto())
