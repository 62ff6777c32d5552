"""The module and the line of PyTorch code behind a node, as torch's dynamo exporter notes it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from inspector.graph.node import Node

Scope: TypeAlias = tuple[str, ...]

# Deeper names are cut here, which bounds the depth of every walk over the module tree.
MAX_DEPTH = 32
# What torch notes on a node that one of its own passes made.
_NO_MODULE = "_empty_nn_module_stack"
_STACK = "pkg.torch.onnx.stack_trace"
_FRAME = re.compile(r'^ *File "(.*)", line (\d{1,9})(?:, in .*)?(?:\n {4}(?!File ")(.*))?', re.M)
_IN_TORCH = re.compile(r"(?:^|[/\\])torch[/\\](?:nn|ao|fx|export|onnx|utils|_\w+|functional\.py)")


@dataclass(frozen=True)
class Source:
    """A call in PyTorch: the innermost module, and the innermost line outside torch itself."""

    # As in `named_modules()`. Empty for the whole model's own `forward`.
    module: str
    op: str
    # Empty, with line 0, if only torch's own code ran.
    file: str
    line: int
    # The text of its statement, if it is known. With no line, the layer as torch prints it.
    code: str = ""

    @property
    def place(self) -> str:
        """As in "modeling_gpt2.py:412"."""
        path = PureWindowsPath(self.file)
        # A notebook's kernel makes up a file for each cell.
        name = "cell" if path.parent.name.startswith("ipykernel_") else path.name
        return f"{name}:{self.line}" if name else ""

    @property
    def path(self) -> str:
        """The place with its folder, which an editor can open: from here, if it lies below."""
        if not self.file.endswith(self.place.rpartition(":")[0]) or not self.file:
            return self.place
        return f"{self.file.removeprefix(str(Path.cwd()) + os.sep)}:{self.line}"


def source_of(node: Node) -> Source | None:
    """It comes from the model's own text: no file is opened."""
    return source_in(node.metadata)


def source_in(notes: Mapping[str, str]) -> Source | None:
    frames = _FRAME.findall(notes.get(_STACK, ""))
    if not frames:
        return None
    file, line, code = ([f for f in frames if not _IN_TORCH.search(f[0])] or frames)[-1]
    target = re.search(r": aten\.(\w++)[\w.]*+$", notes.get("namespace", ""))
    return Source(_module_in(notes), target[1] if target else "", file, int(line), code.strip())


def module_path(node: Node) -> str:
    """As in `named_modules()`, from either exporter. Empty if the node does not say."""
    if path := noted_module(node):
        return path
    # The tracer writes "/layer1/layer1.0/conv/Conv" for "layer1.0.conv".
    parts = node.name.split("/")[1:-1]
    kept = [a for a, b in zip(parts, [*parts[1:], ""], strict=False) if not b.startswith(f"{a}.")]
    return ".".join(kept)


def noted(source: Source, modules: str) -> dict[str, str]:
    """The metadata in which `source_of` finds this. `modules` is the start of its namespace."""
    return {
        "namespace": f"{modules}/{source.op}: aten.{source.op}",
        _STACK: f'File "{source.file}", line {source.line}\n    {source.code}',
    }


def noted_module(node: Node) -> str:
    """The module that the exporter noted, as in "h.1.mlp". Empty where it noted none."""
    return _module_in(node.metadata)


def _module_in(notes: Mapping[str, str]) -> str:
    return ".".join(parse_namespace(namespace_in(notes) or "")[0])


def namespace_in(notes: Mapping[str, str]) -> str | None:
    """The modules around a node, without its own operator."""
    namespace = notes.get("namespace", "")
    is_noted = namespace and not namespace.startswith(_NO_MODULE)
    return namespace.rpartition("/")[0] if is_noted else None


def parse_namespace(namespace: str) -> tuple[Scope, dict[Scope, str]]:
    """torch writes ": Net/blocks.0: Block/blocks.0.fc: Linear", each name in full."""
    scope: Scope = ()
    classes = {}
    outer = ""
    for entry in namespace.split("/")[:MAX_DEPTH]:
        name, _, kind = entry.partition(": ")
        if name and name != outer:
            scope, outer = (*scope, name.removeprefix(f"{outer}.")), name
        classes[scope] = kind.rpartition(".")[2]
    return scope, classes
