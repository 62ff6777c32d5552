"""Which nodes of a model each kernel of onnxruntime's optimised graph came from.

Nodes and tensors are renamed to tags before the load. What the optimiser makes keeps one, in its
name or among its outputs, and the nodes that vanished go to the kernel beside them.
"""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto

from inspector.analysis.operands import INT8_COMPUTE
from inspector.graph.model import Model
from inspector.graph.protos import all_graphs, all_nodes, given_names, subgraphs
from inspector.graph.storage.skeleton import skeleton_of
from inspector.runtime.connection import ModelError, Worker
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import load_session
from inspector.runtime.sessions import LoadedModel

_TAG = re.compile(r"<(\d+)(?::\d+)?>")
_TENSOR = re.compile(r"<\d+:\d+>")
_INTEGER_KERNEL = re.compile("^(QLinear|QGemm|QAttention|DynamicQuantize(?!Linear))|Integer")
_MARK = "inspector: the next node"
# The optimiser adds these around the kernels that want another layout, type or device.
_ADAPTERS = {"Cast", "MemcpyFromHost", "MemcpyToHost", "ReorderInput", "ReorderOutput", "Transpose"}


class KernelNode(NamedTuple):
    """A node, by id. Inside a function the id is that of the call, and `op` is the inner one."""

    node: str
    op: str


@dataclass(eq=False)
class PlannedKernel:
    """A node of the optimised graph. `tags` number the nodes that it came from."""

    name: str
    op: str
    tags: list[int]
    is_adapter: bool = False
    in_integers: bool = False
    bodies: list[list["PlannedKernel"]] = field(default_factory=list)


class LoadedKernels:
    """A loaded model and its kernels, which are None if the provider hides them."""

    def __init__(
        self, model: Model, worker: Worker, options: RunOptions, folder: Path, **settings: Any
    ) -> None:
        skeleton = skeleton_of(model)
        skeleton.proto = _inlined(skeleton.proto, (node.id for node in model.graph.walk()))
        self.origins: list[KernelNode] = []
        self._makers: list[list[int]] = []
        self._tag(skeleton.proto.graph, ChainMap(), "")
        path = folder / "optimized.onnx"
        self.kernels: list[PlannedKernel] | None = None
        self.session: LoadedModel
        try:
            self.session = load_session(
                worker, skeleton.copy(), options, optimized_path=str(path), **settings
            )
        except ModelError:
            # A compiled graph cannot be saved. Any other refusal is told with the model's names.
            load_session(worker, skeleton_of(model), options)
            self.session = load_session(worker, skeleton, options, **settings)
        else:
            self.kernels = self._traced(ModelProto.FromString(path.read_bytes()).graph)
            path.unlink()

    def walk(self) -> Iterator[PlannedKernel]:
        waiting = list(self.kernels or ())
        while waiting:
            yield (kernel := waiting.pop())
            waiting += [inner for body in kernel.bodies for inner in body]

    def _tag(self, graph: GraphProto, outer: ChainMap[str, str], owner: str) -> None:
        names = outer.new_child({name: name for name in given_names(graph)})
        nodes, tags = [], []
        for node in graph.node:
            if node.op_type == _MARK:
                owner = node.name
                continue
            tag = len(self.origins)
            self.origins.append(KernelNode(owner, node.op_type))
            self._makers.append([])
            node.name = f"<{tag}>"
            names.update((name, f"<{tag}:{i}>") for i, name in enumerate(node.output) if name)
            nodes.append(node)
            tags.append(tag)
        made = set(names.maps[0].values())
        for node, tag in zip(nodes, tags, strict=True):
            _rename(node, names)
            self._makers[tag] = _tags_in(*filter(made.__contains__, node.input))
            for body in subgraphs(node):
                self._tag(body, names, self.origins[tag].node)
        for value in (*graph.output, *graph.value_info):
            value.name = names.get(value.name, value.name)
        del graph.node[:]
        graph.node.extend(nodes)

    def _traced(self, graph: GraphProto) -> list[PlannedKernel]:
        kernels = [self._kernel(node) for node in graph.node]
        made = {
            name: k for k, node in zip(kernels, graph.node, strict=True) for name in node.output
        }
        # The nodes whose results a kernel is known to give, also through an adapter.
        ends: dict[PlannedKernel, list[int]] = defaultdict(list)
        for kernel, node in reversed(list(zip(kernels, graph.node, strict=True))):
            maker = made.get(node.input[0]) if kernel.is_adapter else kernel
            if maker is not None:
                ends[maker] += _tags_in(*filter(_TENSOR.match, node.output))
                ends[maker] += ends[kernel] if kernel.is_adapter else ()
        taken = {tag for kernel in kernels for tag in kernel.tags}
        taken.update(_tags_in(*(tensor.name for tensor in graph.initializer)))
        for kernel, node in zip(kernels, graph.node, strict=True):
            if not kernel.is_adapter:
                self._claim_behind(kernel, node, ends[kernel], taken)
        self._claim_ahead([kernel for kernel in kernels if not ends[kernel]], taken)
        for kernel, node in reversed(list(zip(kernels, graph.node, strict=True))):
            for maker in filter(None, map(made.get, node.input)):
                if maker.is_adapter and not maker.tags:
                    maker.tags = kernel.tags
        for kernel, node in zip(kernels, graph.node, strict=True):
            if kernel.is_adapter and not kernel.tags and node.input[0] in made:
                kernel.tags = made[node.input[0]].tags
        return kernels

    def _kernel(self, node: NodeProto) -> PlannedKernel:
        named = _tags_in(node.name)
        is_own = any(self.origins[tag].op == node.op_type for tag in named)
        is_adapter = node.op_type in _ADAPTERS and not is_own
        tags = [] if is_adapter else named or _tags_in(*node.output)
        bodies = list(map(self._traced, subgraphs(node)))
        return PlannedKernel(node.name, node.op_type, tags, is_adapter, _is_integer(node), bodies)

    def _claim_behind(
        self, kernel: PlannedKernel, node: NodeProto, ends: list[int], taken: set[int]
    ) -> None:
        """Claim nodes back to the kernel's inputs or, if they were renamed, to its operator."""
        starts = _tags_in(*filter(_TENSOR.match, node.input))
        is_renamed = not any(map(_TENSOR.match, node.input[:1]))
        waiting, seen = [*kernel.tags, *ends], set(starts)
        while waiting:
            tag = waiting.pop()
            if tag in seen or (tag in taken and tag not in kernel.tags):
                continue
            seen.add(tag)
            if tag not in taken:
                kernel.tags.append(tag)
            taken.add(tag)
            op = self.origins[tag].op
            is_first = is_renamed and (node.op_type.endswith(op) or op == "DequantizeLinear")
            waiting += [
                maker
                for maker in self._makers[tag]
                if not is_first or self.origins[maker].op == "DequantizeLinear"
            ]

    def _claim_ahead(self, kernels: list[PlannedKernel], taken: set[int]) -> None:
        """Where a new layout has renamed the outputs, what follows a kernel is part of it."""
        places = {tag: place for place, kernel in enumerate(kernels) for tag in kernel.tags}
        for tag, makers in enumerate(self._makers):
            if tag not in taken and (before := [places[m] for m in makers if m in places]):
                places[tag] = max(before)
                kernels[places[tag]].tags.append(tag)


def _is_integer(node: NodeProto) -> bool:
    """Whether it multiplies integers. At its other levels, a MatMulNBits only stores them."""
    if node.op_type == "MatMulNBits":
        return any(a.name == "accuracy_level" and a.i == INT8_COMPUTE for a in node.attribute)
    return bool(_INTEGER_KERNEL.search(node.op_type))


def _inlined(proto: ModelProto, ids: Iterable[str]) -> ModelProto:
    """The model with no functions, and before each node or former call a mark that holds its id."""
    for node, node_id in zip(all_nodes(proto.graph), ids, strict=True):
        node.name = node_id
    for graph in reversed(list(all_graphs(proto.graph))):
        nodes = [n for node in graph.node for n in (NodeProto(op_type=_MARK, name=node.name), node)]
        del graph.node[:]
        graph.node.extend(nodes)
    return onnx.inliner.inline_local_functions(proto) if proto.functions else proto


def _rename(node: NodeProto, names: MutableMapping[str, str]) -> None:
    node.input[:] = [names.get(name, name) for name in node.input]
    node.output[:] = [names.get(name, name) for name in node.output]


def _tags_in(*names: str) -> list[int]:
    return list(dict.fromkeys(int(tag) for name in names for tag in _TAG.findall(name)))
