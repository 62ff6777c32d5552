"""Where in the user's code a call was made, read from Python's stack."""

import ast
import linecache
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from inspector.analysis.source_lines import Source
from inspector.base.walks import reachable

_OURS = str(Path(__file__).parent / "_")[:-1]
_TORCH = str(Path(torch.__file__).parent / "_")[:-1]


class Places:
    """The module and line of each call.

    No hook is needed: the module of a call is the nearest `self` on the stack.
    """

    def __init__(self, module: Any) -> None:
        self._module = module
        self._root = f": {type(module).__name__}"
        # A parametrisation, such as a weight norm, is part of the module whose weight it makes.
        named = module.named_modules()
        self._paths = {
            id(m): path for path, m in named if "parametrizations" not in path.split(".")
        }

    def of(self, op: str, frames: Iterable[tuple[FrameType, int]]) -> tuple[Source, str]:
        """The source of a call, and its modules as torch's exporter writes them.

        `frames` go outwards, each with its line.
        """
        modules: dict[str, str] = {}
        own = innermost = None
        for frame, line in frames:
            code = frame.f_code
            if code.co_filename.startswith(_OURS):
                if code.co_name == "_forward":
                    break
                continue
            if not code.co_filename.startswith(_TORCH):
                own = own or (code.co_filename, line)
            is_method = code.co_varnames[:1] == ("self",) and code.co_name != "_wrapped_call_impl"
            if is_method and (path := self._paths.get(id(part := frame.f_locals.get("self")))):
                modules.setdefault(path, f"{path}: {type(part).__name__}")
                innermost = part if innermost is None else innermost
        file, line = own or ("", 0)
        # A bare Sequential runs no line of the user's, so the layer stands in for one.
        layer = self._module if innermost is None else innermost
        text = _code(file, line) if own else _described(layer)
        namespace = "/".join([self._root, *reversed(modules.values())])
        return Source(next(iter(modules), ""), op, file, line, text), namespace


def _code(file: str, line: int) -> str:
    statements = _long_statements(tuple(linecache.getlines(file)))
    return statements.get(line) or linecache.getline(file, line).strip()


@lru_cache
def _long_statements(lines: tuple[str, ...]) -> dict[int, str]:
    """For each line of a plain statement that takes several: all of them, as one."""

    def inner(node: ast.AST) -> list[ast.AST]:
        return [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]

    found: dict[int, str] = {}
    with suppress(SyntaxError, ValueError):
        for node in reachable(inner(ast.parse("".join(lines))), inner):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr):
                numbers = range(node.lineno, (node.end_lineno or 0) + 1)
                if numbers[1:]:
                    text = " ".join(lines[number - 1].strip() for number in numbers)
                    found |= dict.fromkeys(numbers, text)
    return found


def _described(layer: Any) -> str:
    return f"{type(layer).__name__}({' '.join(layer.extra_repr().split())})"
