"""The guard that leaves a user's module, and torch, as they were before a run."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from inspector.base.progress import Progress
from inspector.runtime.pytorch.snapshot import Snapshot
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
        self._unwritten: set[Any] = set()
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
    def undisturbed(self, seed: int, arguments: Any) -> Iterator[None]:
        """A context in which each run draws the same random numbers, and leaves no trace."""
        with _ONE_AT_A_TIME, ExitStack() as stack:
            stack.enter_context(self._restoring())
            # Its tensors are copies, but an empty cache is the user's own.
            stack.callback(Snapshot([arguments]).restore)
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())
            random.seed(seed)
            np.random.seed(seed % 2**32)
            for device in {torch.device("cpu"), *(t.device for t in self.state.values())}:
                stack.enter_context(_seeded(device, seed))
            # The exporters do not take this path, which gives other values for padding.
            attention = torch.backends.mha
            stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
            attention.set_fastpath_enabled(False)
            # Under a dispatch mode, dynamo would mark each compiled frame as one to skip for ever.
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            # Autocast would keep our copies of the weights, which lack gradients, for later calls.
            stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
            torch.set_autocast_cache_enabled(False)
            # Below autograd, calls arrive whole: `linear`, not `t`, `view` and `addmm`.
            # `inference_mode` does that too, but spoils the tensors that a forward caches.
            with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
                yield

    @contextmanager
    def _restoring(self) -> Iterator[None]:
        snapshot = Snapshot(self.module.modules())
        self._unwritten = set(map(storage_of, [*self.state.values(), *snapshot.tensors]))
        try:
            yield
        finally:
            for storage, saved in self._saved:
                # Memory that has grown stays so, since a view may be left that needs it all.
                is_grown = storage.size() != saved.size() and not torch.is_tensor(storage)
                (storage[: saved.size()] if is_grown else storage).copy_(saved)
            snapshot.restore()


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
