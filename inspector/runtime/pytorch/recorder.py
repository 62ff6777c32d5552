"""The recorder, which writes down each ATen call of an eager run."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from onnx import helper
from torch.utils.weak import WeakIdKeyDictionary

from inspector.analysis.source_lines import Source, noted
from inspector.base.errors import InspectorError
from inspector.base.progress import Progress
from inspector.graph.operators import schema_of
from inspector.runtime.pytorch.composites import COMPOSITES, decomposition
from inspector.runtime.pytorch.forms import Form, Packed, Transposed
from inspector.runtime.pytorch.frames import Places
from inspector.runtime.pytorch.guard import Guard
from inspector.runtime.pytorch.operators import BLIND, form_of
from inspector.runtime.pytorch.recurrent import RECURRENT, recurrent
from inspector.runtime.pytorch.storages import StorageView, storage_of
from inspector.runtime.pytorch.trees import leaves
from inspector.runtime.pytorch.values import array_of, own_value
from inspector.runtime.recording import CALL, Draft, Value, WeightSource

# Dropout, attention, norms and recurrent layers are in training mode if none of these is zero.
_SWITCHES = ("train", "training", "dropout", "dropout_p")


@dataclass
class _Memory:
    """The views of one storage that have a name, and how many writes each has seen."""

    whole: StorageView
    views: dict[StorageView, tuple[str, int]] = field(default_factory=dict)
    writes: int = 0


class Recorder(Guard):
    """A call becomes one ONNX node, or a few with a value each, or else an opaque node."""

    def __init__(self, module: Any, draft: Draft, progress: Progress) -> None:
        super().__init__(module, progress)
        self._draft = draft
        self._places = Places(module)
        self._place = (Source("", "", "", 0, ""), "")
        self._calls = 0
        # The calls that are being recorded as simpler ones, outermost first.
        self._spelling: list[Any] = []
        self._memories: Any = WeakIdKeyDictionary()
        self._owned = {
            (storage_of(t), StorageView.of(t)): n for n, t in reversed(self.state.items())
        }
        self._transposed: dict[str, str] = {}
        self._packs: dict[tuple[str, ...], str] = {}
        # Freezing takes that attribute from a ScriptModule.
        parts = module.named_modules()
        self._modes = {path: getattr(part, "training", False) for path, part in parts}
        # Random numbers that nothing has read yet, by name. Some models draw them only to train.
        self._drawn: dict[str, Source] = {}

    def bind(self, tensor: Any, name: str) -> None:
        view = StorageView.of(tensor)
        memory = self._memories.setdefault(storage_of(tensor), _Memory(view))
        memory.views[view] = (name, memory.writes)

    def name_of(self, tensor: Any) -> str:
        """The name of the values that a tensor has now."""
        view, memory = StorageView.of(tensor), self._memories.get(storage_of(tensor))
        name, writes = memory.views.get(view, ("", 0)) if memory else ("", 0)
        if name in self._drawn:
            self._draft.random.append(self._drawn.pop(name))
        if name and writes == memory.writes:
            return name
        owned = self._owned.get((storage_of(tensor), view))
        if memory is None or (owned and self.is_untouched(tensor)):
            name = self._draft.weight(owned or "constant", self._value(tensor))
            self._draft.literals.update([] if owned else [name])
        elif not name or not np.array_equal(self._draft.value(name), array_of(tensor)):
            name = self._gathered(tensor)
        self.bind(tensor, name)
        return name

    def _gathered(self, tensor: Any) -> str:
        """Any view, as the elements that it picks from its whole memory."""
        memory = self._memories[storage_of(tensor)]
        whole, indices = (
            memory.views[memory.whole][0],
            StorageView.of(tensor).indices_in(memory.whole),
        )
        form = _opaque("view", [whole]) if indices is None else Form("GatherND", [whole, indices])
        return self._add(form, [tensor])[0]

    def call(
        self, func: Any, args: Any, kwargs: Any, arguments: dict[str, Any], written: list[Any]
    ) -> Any:
        op = func.__name__.partition(".")[0]
        # It gives the same view again. torch calls it on each new tensor, and that is no use of it.
        if op == "detach" and storage_of(args[0]) is not args[0]:
            return func(*args, **kwargs)
        if not self._spelling:
            self._place = self._places.of(op, traceback.walk_stack(sys._getframe()))
            self._calls += 1
        reads = [self.name_of(tensor) for tensor in leaves(arguments).values()]
        if written and written[0] is arguments.get("self"):
            arguments["self"] = torch.clone(written[0])
            self.bind(arguments["self"], reads[0])
        given = (arguments["self"], *args[1:]) if args and next(iter(arguments)) == "self" else args
        tags = getattr(func, "tags", ())
        is_seeded = torch.Tag.nondeterministic_seeded in tags
        source, draws = self._place[0], self._draws(op, arguments, is_seeded)
        random_state = torch.get_rng_state() if draws else None
        result = func(*args, **kwargs)
        results = list(leaves(result).values()) or written
        if torch.Tag.inplace_view in tags:
            written = []
        if not written and all(map(self._is_named, results)):
            if reads and results and not self._spelling:
                self._draft.idle.setdefault(reads[0], []).append(source)
            return result
        with _replaying(random_state):
            names = self._translated(func, arguments, results, reads, given, kwargs)
        for tensor, name in zip(results, names, strict=True):
            is_written = any(tensor is target for target in written)
            (self._write if is_written else self.bind)(tensor, name)
        if draws and source not in self._draft.training:
            if written:
                self._draft.random.append(source)
            self._drawn |= dict.fromkeys(names, source)
        return result

    def _draws(self, op: str, arguments: dict[str, Any], is_seeded: bool) -> bool:
        """Whether the call will draw random numbers. If it is in training mode, that is noted."""
        switches = [
            v for k, v in arguments.items() if k in _SWITCHES and isinstance(v, int | float)
        ]
        if self._spelling or not all(switches) or arguments.get("p") == 0:
            return False
        # A batch norm with no running statistics is the same in either mode.
        has_statistics = op == "batch_norm" and arguments["running_mean"] is not None
        if switches and (is_seeded or has_statistics):
            source = self._place[0]
            self._draft.training[source] = self._modes[source.module]
        return is_seeded

    def _is_named(self, tensor: Any) -> bool:
        memory = self._memories.get(storage_of(tensor))
        return memory and memory.views.get(StorageView.of(tensor), ("", -1))[1] == memory.writes  # type: ignore[no-any-return]

    def _translated(
        self,
        func: Any,
        arguments: dict[str, Any],
        results: list[Any],
        reads: list[str],
        args: Any,
        kwargs: Any,
    ) -> list[str]:
        op = _plain(func.__name__.partition(".")[0])
        is_fixed = op in BLIND or self._draft.live.isdisjoint(reads)
        call = SimpleNamespace(**arguments, op=op, opset=self._draft.opset, results=results)
        tensors = [*leaves(arguments).values(), *results]
        if not any(t.is_complex() or t.is_quantized or storage_of(t) is t for t in tensors):
            form = form_of(call)
            if form is not None and form.op == "Identity":
                return [self.name_of(form.inputs[0])]
            if form is not None and schema_of(form.op, "", call.opset):
                return self._add(form, results)
            is_spelt = op in COMPOSITES or op in RECURRENT
            if is_spelt and (names := self._composed(func, results, partial(self._spelt, call))):
                return names
            # A decomposition may well end in the call that it started from.
            parts = None if is_fixed or func in self._spelling else decomposition(func, op)
            if parts and "out" not in kwargs:
                spell = partial(self._recorded, parts, *args, **kwargs)
                if names := self._composed(func, results, spell):
                    return names
            is_known = all(storage_of(tensor) in self._memories for tensor in results)
            if not is_fixed and is_known and getattr(func, "is_view", False):
                return list(map(self._gathered, results))
        if is_fixed:
            return [self._add(Form("Constant", []), [tensor])[0] for tensor in results]
        return self._add(_opaque(op, reads, arguments), results)

    def _composed(
        self, func: Any, results: list[Any], spell: Callable[[], Any]
    ) -> list[str] | None:
        """Records simpler calls in its place, provided that they give what it gave."""
        before = len(self._draft.nodes)
        self._spelling.append(func)
        try:
            parts = list(leaves(spell()).values())
        except InspectorError:
            raise
        except (RuntimeError, IndexError, TypeError, AttributeError, ValueError, AssertionError):
            return None  # Another overload, or torch lacks a step for this type.
        finally:
            self._spelling.pop()
        if len(parts) != len(results) or not all(map(_is_near, parts, results)):
            return None
        names = list(map(self.name_of, parts))
        # One opaque node says more than several.
        if any(node.domain for node in self._draft.nodes[before:]):
            return None
        if any(names[-1] in node.output for node in self._draft.nodes[before:]):
            self._draft.keep(names[-1], array_of(results[-1]))
        return names

    def _spelt(self, call: SimpleNamespace) -> Any:
        def add(form: Form, results: Sequence[Any]) -> Sequence[Any]:
            for tensor, name in zip(results, self._add(form, list(results)), strict=True):
                self.bind(tensor, name)
            return results

        if call.op in RECURRENT:
            return recurrent(call, add)
        return self._recorded(COMPOSITES[call.op], call)

    def _recorded(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self:
            return function(*args, **kwargs)

    def _write(self, tensor: Any, name: str) -> None:
        """The other views of its memory find their new values in the whole, once they are read."""
        view, memory = StorageView.of(tensor), self._memories[storage_of(tensor)]
        memory.writes += 1
        if view != memory.whole:
            before, indices = memory.views[memory.whole][0], view.indices_in(memory.whole)
            form = Form("ScatterND", [before, indices, name])
            form = _opaque("write", [before, name]) if indices is None else form
            whole = memory.whole.over(tensor)
            self.bind(whole, self._add(form, [whole])[0])
        self.bind(tensor, name)

    def _add(self, form: Form, results: list[Any]) -> list[str]:
        source, namespace = self._place
        name = self._draft.unused(f"{source.module}/{source.op}".lstrip("/"))
        inputs = [self._operand(f"{name}.{slot}", given) for slot, given in enumerate(form.inputs)]
        while inputs and not inputs[-1]:
            inputs.pop()
        node = helper.make_node(form.op, inputs, [], name, domain=form.domain, **form.attributes)
        helper.set_metadata_props(node, noted(source, namespace) | {CALL: str(self._calls)})
        return self._draft.node(node, map(self._value, results))

    def _operand(self, label: str, given: Any) -> str:
        if given is None or isinstance(given, str):
            return given or ""
        if isinstance(given, np.ndarray):
            self._draft.literals.add(name := self._draft.weight(label, given))
            return name
        if isinstance(given, Packed):
            return self._packed(label, given)
        if not isinstance(given, Transposed):
            return self.name_of(given)
        name, turned = self.name_of(given.tensor), given.tensor.T
        if name not in self._transposed:
            if name in self.state:
                made = self._draft.weight(f"{name}.T", self._value(turned))
                self._draft.origins[made] = WeightSource("transposed", [name])
            else:
                [made] = self._add(Form("Transpose", [name], {"perm": [1, 0]}), [turned])
            self._transposed[name] = made
        return self._transposed[name]

    def _packed(self, label: str, given: Packed) -> str:
        names = tuple(self.name_of(tensor) for row in given.tensors for tensor in row)
        if not self._draft.live.isdisjoint(names):
            raise TypeError("A weight that is computed from the inputs is no constant.")
        if names not in self._packs:
            rows = [np.concatenate([array_of(t)[given.order] for t in r]) for r in given.tensors]
            made = self._packs[names] = self._draft.weight(label, np.stack(rows))
            back = np.argsort(given.order)
            places = [
                (direction, back + part * len(back))
                for direction, row in enumerate(given.tensors)
                for part in range(len(row))
            ]
            self._draft.origins[made] = WeightSource("packed", names, places)
        return self._packs[names]

    def _value(self, tensor: Any) -> Value:
        name = type(self.module).__name__
        return own_value(name, tensor) if self.is_untouched(tensor) else array_of(tensor)


def _plain(op: str) -> str:
    """An operator's plain name: `add` for `add_`, and `and` for `__iand__`."""
    return {"__iand__": "and", "__ior__": "or"}.get(op, op.strip("_"))


def _opaque(op: str, reads: list[str], arguments: dict[str, Any] | None = None) -> Form:
    settings = {
        name: str(value)
        for name, value in (arguments or {}).items()
        if isinstance(value, int | float | str | list) and not leaves(value)
    }
    return Form(op, reads, settings, "aten")


@contextmanager
def _replaying(random_state: Any) -> Iterator[None]:
    """A spelling of a random call draws the numbers that the call drew."""
    with torch.random.fork_rng([], enabled=random_state is not None):
        if random_state is not None:
            torch.set_rng_state(random_state)
        yield


def _is_near(part: Any, result: Any) -> bool:
    if part.shape != result.shape or part.dtype != result.dtype:
        return False
    if not result.is_floating_point():
        return bool(torch.equal(part, result))
    if torch.equal(part, result):
        return True
    gap = (part.float() - result.float()).norm()
    return bool(gap <= max(2e-6, 4 * torch.finfo(result.dtype).eps) * result.float().norm())
