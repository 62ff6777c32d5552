"""Which argument of `forward` each input of an export stands for."""

import inspect
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import listed
from inspector.graph.value_type import ValueType
from inspector.runtime.inputs.elements import is_float
from inspector.runtime.pytorch.trees import Path, leaves, rebuilt

# What transformers calls that argument.
_CACHES = ("past_key_values", "cache")
_CACHE_PART = re.compile(r"(\d+)\W(key|value)s?$")
# What tracing calls an input that it has no name for: its first reader, and its place in the call.
_NUMBERED = re.compile(r"onnx::\w+_(\d{1,6})")
_Parameter = inspect.Parameter


def by_name(paths: Iterable[Path], names: Iterable[str]) -> dict[str, Path]:
    """The tensors that an export's inputs or outputs are named after, where that is clear."""
    keys = {path: {_bare(".".join(path)), _bare("".join(path[-1:]))} for path in paths}
    counts = Counter(key for found in keys.values() for key in found)
    # An exporter numbers what it cannot name.
    known = {k: path for path, found in keys.items() for k in found if counts[k] == 1}
    return {n: known.pop(_bare(n)) for n in names if _bare(n) in known and not n.isdigit()}


def _bare(name: str) -> str:
    part = _CACHE_PART.search(name)
    return " ".join(part.groups()) if part else re.sub(r"[\W_]", "", name.lower())


def examples_in(inputs: Any, forward: inspect.Signature, names: Iterable[str]) -> list[Any]:
    """The calls of `forward` that the user gave. None, if `inputs` is data for the export."""

    def is_call(item: Any) -> bool:
        if isinstance(item, Mapping):
            return item.keys() <= forward.parameters.keys() or not item.keys() <= set(names)
        if isinstance(item, tuple):
            return not any(isinstance(part, os.PathLike) for part in item) and bool(_arrays(item))
        return isinstance(item, torch.Tensor | np.ndarray)

    items = inputs if isinstance(inputs, list) else [inputs]
    return items if all(map(is_call, items)) else []


def _arrays(item: Any) -> bool:
    return bool(leaves(item)) or any(isinstance(part, np.ndarray) for part in item)


class Arguments:
    """One call of `forward`, with a place in it for each input of the export.

    Inputs find their places by name, then in order, as the exporters lay them out. All else in the
    example is passed as it is.
    """

    def __init__(
        self, module: Any, example: Any, types: Mapping[str, ValueType], mapping: Mapping[str, str]
    ) -> None:
        self._title = f"{type(module).__name__}.forward"
        self._forward = signature_of(module)
        floats = (p for p in module.parameters() if p.is_floating_point())
        self._like = next(floats, None)
        self._tree = self._bound(example)
        given = leaves(self._tree, numbers=True)
        named = {".".join(path): path for path in given}
        self._places = {new: named[old] for old, new in mapping.items() if old in named}
        free = [path for path in given if path not in self._places.values()]
        self._places = by_name(free, types) | self._places
        self._place_in_order(given, types)
        self.feeds = {name: given[path] for name, path in self._places.items()}
        # The tensors that the export does not take.
        self.unused = [
            ".".join(path) for path in leaves(self._tree) if path not in self._places.values()
        ]
        self._added = self._parameters_for([name for name in types if name not in self._places])

    def filled(
        self, feeds: Mapping[str, Any], seen: Callable[[str, Any], None]
    ) -> inspect.BoundArguments:
        """The arguments, with these feeds put in.

        Every tensor is a copy, which `forward` may write to. `seen` is told of each input.
        """

        def fed(name: str, example: Any = None) -> Any:
            tensor = self._tensor(feeds[name], example)
            seen(name, tensor)
            return tensor.item() if isinstance(example, int | float) else tensor

        changes: dict[Path, Any] = dict.fromkeys(leaves(self._tree), torch.clone)
        changes |= {path: partial(fed, name) for name, path in self._places.items()}
        tree = dict(rebuilt(self._tree, changes))
        for parameter, names in self._added.items():
            if parameter in _CACHES and names[1:]:
                parts = [self._tensor(feeds[name], None) for name in names]
                pairs = list(zip(parts[::2], parts[1::2], strict=True))
                # It keeps copies of what it is given.
                tree[parameter] = sys.modules["transformers"].DynamicCache(pairs)
                for name, tensor in zip(names, leaves(tree[parameter]).values(), strict=False):
                    seen(name, tensor)
            elif self._forward.parameters[parameter].kind is _Parameter.VAR_POSITIONAL:
                tree[parameter] = (*tree.get(parameter, ()), *map(fed, names))
            else:
                tree[parameter] = fed(*names)
        return inspect.BoundArguments(self._forward, tree)

    def _bound(self, example: Any) -> dict[str, Any]:
        def tensor(value: Any) -> Any:
            return self._tensor(value, None) if isinstance(value, np.ndarray) else value

        try:
            if isinstance(example, Mapping):
                bound = self._forward.bind_partial(**{k: tensor(v) for k, v in example.items()})
            else:
                values = example if isinstance(example, tuple) else (example,)
                bound = self._forward.bind_partial(*map(tensor, values))
        except TypeError as error:
            takes = listed(list(self._forward.parameters), 8)
            raise InputError(f"{self._title}: {error}. It takes {takes}.") from error
        return dict(bound.arguments)

    def _place_in_order(self, given: Mapping[Path, Any], types: Mapping[str, ValueType]) -> None:
        """Tracing drops the tensors that it did not use, and makes inputs of some numbers."""
        names = [name for name in types if name not in self._places]
        left = [path for path in given if path not in self._places.values()]
        tensors = [path for path in left if torch.is_tensor(given[path])]
        if len(tensors) == len(names):
            self._places.update(zip(names, tensors, strict=True))
            return
        by_place = dict(enumerate(given))
        for name in names:
            fitting = [path for path in left if _fits(given[path], types[name])]
            if (found := _NUMBERED.fullmatch(name)) and by_place.get(int(found[1])) in fitting:
                fitting = [by_place[int(found[1])]]
            if fitting and (name not in self._forward.parameters or name in self._tree):
                self._places[name] = fitting[0]
                left = left[left.index(fitting[0]) + 1 :]

    def _parameters_for(self, names: list[str]) -> dict[str, list[str]]:
        """The parameters for the inputs that the example lacks."""
        free = {n: p for n, p in self._forward.parameters.items() if n not in self._tree}
        added = {path[0]: [n] for n, path in by_name([(n,) for n in free], names).items()}
        parts = {name: part for name in names if (part := _CACHE_PART.search(name))}
        cache = next((name for name in _CACHES if name in free), None)
        if parts and cache and "transformers" in sys.modules:
            added[cache] = sorted(parts, key=lambda name: (int(parts[name][1]), parts[name][2]))
        left = [name for name in names if not any(name in taken for taken in added.values())]
        for key, parameter in free.items():
            if left and key not in added and parameter.kind is not _Parameter.VAR_KEYWORD:
                count = len(left) if parameter.kind is _Parameter.VAR_POSITIONAL else 1
                added[key], left = left[:count], left[count:]
        if left:
            raise InputError(
                f"{self._title}: has no argument for the export's input {left[0]!r}. "
                f"Give the example that it was exported with as {option('inputs')}."
            )
        return added

    def _tensor(self, value: Any, example: Any) -> Any:
        """A value as a tensor, in the type and on the device of the example, or else of the
        module's parameters.
        """
        array = np.asarray(value)
        tensor = torch.tensor(array.astype(np.float32) if array.dtype.kind == "V" else array)
        if torch.is_tensor(example):
            return tensor.to(example.device, example.dtype)
        if self._like is None or example is not None:
            return tensor
        dtype = self._like.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.to(self._like.device, dtype)


def signature_of(module: Any) -> inspect.Signature:
    """A TorchScript module shows none."""
    try:
        return inspect.signature(module.forward)
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


def _fits(value: Any, wanted: ValueType) -> bool:
    tensor = torch.as_tensor(value)
    shape = tensor.shape if wanted.shape is None else wanted.shape
    return (
        tensor.is_floating_point() == is_float(wanted.dtype)
        and len(shape) == tensor.ndim
        and all(a == b for a, b in zip(shape, tensor.shape, strict=True) if isinstance(a, int))
    )
