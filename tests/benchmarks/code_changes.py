"""Changes to a PyTorch module or to its code, each with the module and the line that it is in.

A kind lists every place where it could be made, and places are drawn at random. An edit's line is
the edited one. A setting's is the first at which torch then computes another value.
"""

import ast
import copy
import functools
import inspect
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import CodeType
from unittest.mock import patch

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

_TORCH = str(Path(torch.__file__).parent)
# A change that moves the outputs less than this is none.
_NOTABLE = 3e-3


@dataclass(frozen=True)
class Change:
    kind: str
    module: str
    what: str
    # A context manager, within which the module is changed.
    made: Callable = field(repr=False)
    file: str = ""
    line: int = 0


def changes(module, example, per_kind: int, seed: int) -> Iterator[Change]:
    """Those that still run, keep the outputs' shapes, and move their values."""
    before = _calls(module, example)
    places = [*_settings(module), *_edits(module, example)]
    random.Random(seed).shuffle(places)
    for kind in sorted({change.kind for change in places}):
        tried = (_located(c, module, example, before) for c in places if c.kind == kind)
        yield from (c for _, c in zip(range(per_kind), filter(None, tried), strict=False))


def _located(change, module, example, before):
    try:
        with change.made():
            calls, outputs = _calls(module, example)
        gaps = [
            (a - b.view(a.shape)).norm() / a.norm() for a, b in zip(before[1], outputs, strict=True)
        ]
    except Exception:
        return None
    if not _NOTABLE < torch.stack(gaps).max() < torch.inf:
        return None
    if change.line:
        return change
    both = zip(before[0], calls, strict=False)
    file, line = next(b[1] for a, b in both if a[0].shape != b[0].shape or not a[0].equal(b[0]))
    return replace(change, file=file, line=line)


def _calls(module, example):
    """Each tensor that a torch function returned, with its line; and the outputs."""
    calls = []

    class Watcher(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if torch.is_tensor(result) and result.is_floating_point():
                frames = traceback.walk_stack(sys._getframe(1))
                places = ((frame.f_code.co_filename, line) for frame, line in frames)
                calls.append((result.clone(), next(p for p in places if _TORCH not in p[0])))
            return result

    state = copy.deepcopy(module.state_dict())
    try:
        with torch.no_grad(), Watcher():
            return calls, module(*example)
    finally:
        module.load_state_dict(state)


# Settings


def _settings(root) -> Iterator[Change]:
    for path, module in root.named_modules():

        def setting(kind, module=module, path=path, **values):
            return Change(kind, path, ", ".join(values), functools.partial(_set, module, values))

        tensors = dict(module.named_parameters(recurse=False))
        for name, tensor in (tensors | dict(module.named_buffers(recurse=False))).items():
            if tensor.is_floating_point():
                kind = {"bias": "bias", "running": "statistics"}.get(name.split("_")[0], "weight")
                owner = path.partition(".parametrizations")[0]
                yield Change(kind, owner, name, functools.partial(_retrained, tensor))
        for name in {"eps", "variance_epsilon"} & vars(module).keys():
            yield setting("epsilon", **{name: 0.1})
        if "scaling" in vars(module):
            yield setting("scale", scaling=module.scaling * 1.5)
        if isinstance(module, nn.BatchNorm2d):
            yield setting("training", training=True)
        if isinstance(module, nn.Dropout):
            yield setting("training", training=True, p=0.2)
        if isinstance(module, nn.Conv2d | nn.MaxPool2d) and module.padding in (1, (1, 1)):
            wider = {"padding": (2, 2), "dilation": (2, 2)}
            yield setting("window", **(wider if isinstance(module, nn.Conv2d) else _WIDER_POOL))
        if isinstance(module, nn.ReLU) or "Activation" in type(module).__name__:
            for other in (nn.ReLU(), nn.SiLU(), nn.GELU(), nn.LeakyReLU(0.1)):
                yield replace(setting("activation", forward=other.forward), what=str(other))


_WIDER_POOL = {"padding": 2, "kernel_size": 5}


@contextmanager
def _set(module, values):
    with patch.dict(vars(module), values):
        yield


@contextmanager
def _retrained(tensor):
    kept = tensor.detach().clone()
    noise = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0))
    tensor.data.mul_(1 + 0.3 * noise.clamp(-2, 2))
    try:
        yield
    finally:
        tensor.data.copy_(kept)


# Edits

_OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult}
_FUNCTIONS = {"sin": "cos", "cos": "sin", "sigmoid": "tanh", "rsqrt": "sqrt", "mean": "sum"}


def _mutations(node) -> Iterator[tuple[str, Callable]]:
    """Each kind of edit that suits a node of the syntax tree, with a function that makes it."""

    def becomes(**fields):
        return lambda target: vars(target).update(fields)

    def wrapped(method, *numbers):
        def edit(target):
            called = ast.Attribute(target.value, method, ast.Load())
            call = ast.Call(called, list(map(ast.Constant, numbers)), [])
            target.value = ast.copy_location(call, target.value)
            called.lineno = called.end_lineno = target.lineno

        return edit

    if isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in _OPERATORS:
        yield "operator", becomes(op=_OPERATORS[type(node.op)]())
    if isinstance(node, ast.Attribute) and node.attr in _FUNCTIONS:
        yield "function", becomes(attr=_FUNCTIONS[node.attr])
    if isinstance(node, ast.keyword) and node.arg == "dim" and ast.unparse(node.value) == "-1":
        yield "axis", becomes(value=ast.Constant(-2))
    if isinstance(node, ast.Call) and ast.unparse(node).startswith(("torch.cat((", "torch.cat([")):
        yield "order", lambda target: target.args[0].elts.reverse()
    if isinstance(node, ast.Assign) and node.lineno == node.end_lineno:
        yield "added step", wrapped("mul", 1.2)
        yield "added step", wrapped("clamp", -0.8, 0.8)


def _edits(root, example) -> Iterator[Change]:
    for (path, code), lines in _executed(root, example).items():
        tree = _function_tree(code)
        for index, node in enumerate(ast.walk(tree) if tree else ()):
            for kind, edit in _mutations(node) if getattr(node, "lineno", 0) in lines else ():
                made = functools.partial(_edited, root.get_submodule(path), code, index, edit)
                what = ast.unparse(node)[:60]
                yield Change(kind, path, what, made, code.co_filename, node.lineno)


def _executed(root, example) -> dict[tuple[str, CodeType], set[int]]:
    """The lines of the architecture's own file that each module runs."""
    found, running = {}, []

    def tracer(frame, event, _):
        if "transformers/models/" not in frame.f_code.co_filename or not running:
            return None
        found.setdefault((running[-1], frame.f_code), set()).add(frame.f_lineno)
        return tracer

    with ExitStack() as stack, torch.no_grad():
        for path, module in root.named_modules():
            stack.enter_context(
                module.register_forward_pre_hook(lambda *_, p=path: running.append(p))
            )
            stack.enter_context(module.register_forward_hook(lambda *_: running.__delitem__(-1)))
        stack.callback(sys.settrace, sys.gettrace())
        sys.settrace(tracer)
        root(*example)
    return found


@functools.cache
def _file_tree(file):
    return ast.parse(Path(file).read_text())


def _function_tree(code):
    if "<" in code.co_qualname or code.co_freevars:
        return None
    tree = _file_tree(code.co_filename)
    for name in code.co_qualname.split("."):
        tree = next(node for node in tree.body if getattr(node, "name", "") == name)
    return tree


@contextmanager
def _edited(module, code, index, edit):
    """The function has its edited code only while this one module runs."""
    tree = copy.deepcopy(_function_tree(code))
    edit(list(ast.walk(tree))[index])
    compiled = compile(ast.fix_missing_locations(ast.Module([tree], [])), code.co_filename, "exec")
    edited = next(c for c in compiled.co_consts if getattr(c, "co_name", "") == code.co_name)
    names = code.co_qualname.split(".")
    function = inspect.unwrap(functools.reduce(getattr, names, inspect.getmodule(code)))
    with (
        module.register_forward_pre_hook(lambda *_: setattr(function, "__code__", edited)),
        module.register_forward_hook(
            lambda *_: setattr(function, "__code__", code), always_call=True
        ),
    ):
        yield
