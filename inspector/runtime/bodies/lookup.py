"""What a key means in a flat model, or why the run made no such value."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from inspector.base.errors import InputError
from inspector.graph.model import Model
from inspector.graph.names import STEP, scope_name, steps_of
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.runtime.bodies.flat import Flat, Scope

_OFFERED = 3


class Key(NamedTuple):
    """A tensor or a node inside a body or a function, and the passes and calls that are meant."""

    address: str
    steps: str
    # Where it may be. A plain name can be that of a tensor in each branch.
    graphs: tuple[str, ...]
    # The ids of the calls that lead to it, if those are known and `steps` are not.
    calls: tuple[str, ...] = ()


class Wanted(NamedTuple):
    """A tensor, by the name under which the key's scope reads it."""

    name: str
    key: Key | None


def named_tensors(model: Model, names: Iterable[str]) -> dict[str, Wanted]:
    tensors = {name: model.tensor(name) for name in names}
    return {name: Wanted(t.name, key_of(model, name, t)) for name, t in tensors.items()}


def key_of(model: Model, text: str, item: Node | Tensor, calls: Iterable[str] = ()) -> Key | None:
    """The key of a node or a tensor. `text` is what found `item`. None for the main graph."""
    if item.graph is None or item.graph is model.graph:
        return None
    steps = steps_of(model, text)
    address, graphs = text.removesuffix(steps), [item.graph]
    if isinstance(item, Tensor):
        holders = [graph for graph in model.graphs() if item in graph.tensors()]
        if address == item.name or len(holders) == 1:
            address, graphs = item.name, holders
    return Key(address, steps, tuple(map(scope_name, graphs)), tuple(calls))


def flat_names(flat: Flat, wanted: Mapping[str, Wanted]) -> dict[str, str]:
    """The flat name of each wanted tensor, without an input that a call leaves out."""
    scopes = {key: _scope_for(flat, key) for key in _keys(wanted)}
    names = {
        label: scopes[key].names[name] if key else name for label, (name, key) in wanted.items()
    }
    return {label: name for label, name in names.items() if name}


def scope_notes(flat: Flat, wanted: Mapping[str, Wanted]) -> Iterator[str]:
    """Which pass or call was taken, where a key leaves that open."""
    for key in _keys(wanted):
        if (scope := _scope_for(flat, key)).steps != key.steps:
            yield f"This is {key.address + scope.steps!r}. {_offer(flat, key, scope)}"


def named_passes(wanted: Mapping[str, Wanted]) -> set[int]:
    steps = (step for key in _keys(wanted) for step in key.steps.split(STEP))
    return {int(step) for step in steps if step.isascii() and step.isdigit() and len(step) < 19}


def _keys(wanted: Mapping[str, Wanted]) -> list[Key]:
    return list(dict.fromkeys(key for _, key in wanted.values() if key))


def _scope_for(flat: Flat, key: Key) -> Scope:
    """The first that fits the key."""
    scopes = _scopes(flat, key)
    for scope in sorted(scopes, key=lambda scope: not _calls_to(scope) >= set(key.calls)):
        if (scope.steps + STEP).startswith(key.steps + STEP):
            return scope
    start = f"{flat.original.name}: {key.address + key.steps!r} has no value on these inputs"
    if scopes:
        raise InputError(f"{start}. {_offer(flat, key, scopes[0])}")
    raise InputError(f"{start}: {_why_not(flat, key.graphs[0])}")


def _scopes(flat: Flat, key: Key) -> list[Scope]:
    return [scope for scope in flat.scopes if scope.graph in key.graphs]


def _calls_to(scope: Scope) -> set[str]:
    return {outer.owner.id for outer in scope.chain if outer.owner}


def _offer(flat: Flat, key: Key, scope: Scope) -> str:
    around = (flat.choices.get(outer.owner.key) for outer in reversed(scope.chain) if outer.owner)
    loops = [choice for choice in around if choice and choice.op != "If"]
    counts = "".join(f"{c.title} {c.deed}, counted from 0. " for c in loops)
    known = [repr(key.address + other.steps) for other in _scopes(flat, key)]
    return f"{counts}Choose from {', '.join(known[:_OFFERED])}{'…' if known[_OFFERED:] else '.'}"


def _why_not(flat: Flat, graph: str) -> str:
    for choice in flat.choices.values():
        if choice.skipped and f"{graph}/".startswith(f"{choice.skipped}/"):
            return f"{choice.title} {choice.deed}. Give inputs that lead there."
    if graph.startswith("@fn") and not any(s.graph == graph.partition("/")[0] for s in flat.scopes):
        return "no node that ran calls its function. Give inputs that lead there."
    return "it is inside a node that runs only as a whole. Ask for an output of that node."
