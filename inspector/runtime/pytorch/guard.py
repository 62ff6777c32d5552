"""The guard that leaves a user's module, and torch, as they were before a run."""

import copy
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from inspector.base.progress import Progress
from inspector.runtime.pytorch.storages import storage_of
from inspector.runtime.pytorch.trees import leaves

# The random state is the whole process's.
_ONE_AT_A_TIME = threading.RLock()


def state_of(module: Any) -> dict[str, Any]:
    """A module's parameters and buffers, and the tensors that it keeps as plain attributes, by
    name.
    """
    state = dict(module.named_parameters()) | dict(module.named_buffers())
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            if not name.startswith(("_parameters", "_buffers", "_modules")):
                held = leaves(value) if isinstance(value, torch.Tensor | list | tuple) else {}
                state |= {".".join(filter(None, (path, name, *at))): t for at, t in held.items()}
    return state


class Guard(TorchDispatchMode):  # type: ignore[misc]
    """A watch on ATen calls, which copies a tensor of the module before one first writes to it."""

    supports_higher_order_operators = True

    def __init__(self, module: Any, progress: Progress) -> None:
        super().__init__()
        self.module = module
        self.state = state_of(module)
        self._progress = progress
        self._unwritten = {storage_of(tensor) for tensor in self.state.values()}
        self._saved: list[tuple[Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._progress.check()
        kwargs = kwargs or {}
        if func is torch.ops.higher_order.cond:
            condition, then, otherwise, operands = args
            with self:
                return (then if condition else otherwise)(*operands)
        arguments = _named(func, args, kwargs)
        statistics = [value for name, value in arguments.items() if name.startswith("running_")]
        written = list(leaves([arguments[name] for name in _written(func)]).values())
        # The schemas of the norms do not admit that they write their statistics.
        for storage in map(storage_of, leaves([written, statistics]).values()):
            if storage in self._unwritten:
                self._unwritten.remove(storage)
                self._saved.append((storage, storage.clone()))
        return self.call(func, args, kwargs, arguments, written)

    def call(
        self, func: Any, args: Any, kwargs: Any, arguments: dict[str, Any], written: list[Any]
    ) -> Any:
        return func(*args, **kwargs)

    def is_untouched(self, tensor: Any) -> bool:
        """Whether a tensor is the module's, or a view of one, and nothing has written to it."""
        return storage_of(tensor) in self._unwritten

    @contextmanager
    def undisturbed(self, seed: int) -> Iterator[None]:
        """A context in which each run draws the same random numbers, and leaves no trace."""
        with _ONE_AT_A_TIME, ExitStack() as stack:
            stack.enter_context(self._restoring())
            for device in {torch.device("cpu"), *(t.device for t in self.state.values())}:
                stack.enter_context(_seeded(device, seed))
            # The exporters do not take this path, which gives other values for padding.
            attention = torch.backends.mha
            stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
            attention.set_fastpath_enabled(False)
            # Below autograd, calls arrive whole: `linear`, not `t`, `view` and `addmm`.
            # `inference_mode` does that too, but spoils the tensors that a forward caches.
            with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
                yield

    @contextmanager
    def _restoring(self) -> Iterator[None]:
        holders = [vars(part) for part in self.module.modules()]
        holders += [v for held in holders for v in held.values() if isinstance(v, dict | list)]
        contents = list(map(copy.copy, holders))
        data = [(parameter, parameter.data) for parameter in self.module.parameters()]
        try:
            yield
        finally:
            for storage, saved in self._saved:
                if storage.size() != saved.size():
                    storage.resize_(saved.size())
                storage.copy_(saved)
            for parameter, values in data:
                if storage_of(parameter) is not storage_of(values):
                    parameter.data = values
            for holder, content in zip(holders, contents, strict=True):
                _refill(holder, content)


def _refill(holder: Any, content: Any) -> None:
    if isinstance(holder, list):
        holder[:] = content
        return
    # It is never empty in between, for another thread may be reading the module.
    for key in holder.keys() - content.keys():
        del holder[key]
    for key, value in content.items():
        if key not in holder or holder[key] is not value:
            holder[key] = value


@contextmanager
def _seeded(device: Any, seed: int) -> Iterator[None]:
    owner, place = (
        (torch, ()) if device.type == "cpu" else (torch.get_device_module(device), (device,))
    )
    before = owner.get_rng_state(*place)
    owner.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), *place)
    try:
        yield
    finally:
        owner.set_rng_state(before, *place)


def _named(func: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument by its name in the schema, with the defaults."""
    defaults = _defaults(func) or {f"argument{index}": None for index in range(len(args))}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


@cache
def _defaults(func: Any) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in _schema(func)}


@cache
def _written(func: Any) -> list[str]:
    return [a.name for a in _schema(func) if a.alias_info and a.alias_info.is_write]


def _schema(func: Any) -> Any:
    return func._schema.arguments if hasattr(func, "_schema") else ()
