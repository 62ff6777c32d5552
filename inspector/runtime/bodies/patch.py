"""An edit of a flat model, carried back into the bodies and functions of the original."""

from collections import ChainMap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from onnx import FunctionProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from inspector.base.errors import EditError
from inspector.base.new_names import NamePool
from inspector.base.walks import reachable
from inspector.edit.cleanup import remove_dead_nodes, sort_nodes
from inspector.graph.model import Model
from inspector.graph.names import STEP
from inspector.graph.operators import opsets_of, plain_domain
from inspector.graph.protos import all_graphs, all_nodes, outer_reads
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton, skeleton_of
from inspector.runtime.bodies.builder import Body, defined_names, is_standard, move_node
from inspector.runtime.bodies.flat import Flat, Place, Scope


class ControlFlowError(EditError):
    """An edit that holds for the flat model alone."""

    def __init__(self, model_name: str, reason: str) -> None:
        super().__init__(
            f"{model_name}: cannot be changed and keep its control flow: {reason}. "
            "Mend that in the conversion."
        )
        self.reason = reason


def patched(flat: Flat, edited: Model) -> Model:
    """The original, with each tensor that `edited` computes otherwise computed that way.

    An edit in one pass holds for all passes. A call that is edited gets its own copy of the
    function. What cannot be put back raises a ControlFlowError.
    """
    return edited if flat.is_original else patched_together([(flat, edited)])


def patched_together(changes: Sequence[tuple[Flat, Model]]) -> Model:
    """The same for several flat models of one original, each along other branches."""
    original = changes[0][0].original
    skeleton, added = skeleton_of(original), dict[Hashable, str]()
    for flat, edited in changes:
        old, new = (_Definitions(skeleton_of(model)) for model in (flat.model, edited))
        _Patch(skeleton, added, flat, old, new).apply()
    model = model_from_skeleton(skeleton, like=original)
    return remove_dead_nodes(sort_nodes(model).model).model


class _Definitions:
    """How a main graph makes each tensor that its outputs need."""

    def __init__(self, skeleton: Skeleton) -> None:
        self.skeleton = skeleton
        graph = skeleton.proto.graph
        self.inputs = {value.name for value in graph.input}
        self.stored: dict[str, TensorProto | SparseTensorProto] = {
            **{tensor.name: tensor for tensor in graph.initializer},
            **{sparse.values.name: sparse for sparse in graph.sparse_initializer},
        }
        self.makers = {name: node for node in graph.node for name in node.output if name}
        outputs = (value.name for value in graph.output)
        self.needed = dict.fromkeys(reachable(outputs, self.reads, str))

    def reads(self, name: str) -> list[str]:
        node = self.makers.get(name)
        return [] if node is None else [*filter(None, node.input), *outer_reads(node)]

    def is_constant(self, name: str) -> bool:
        return name in self.stored or (
            name in self.makers and is_standard(self.makers[name], "Constant")
        )

    def form(self, name: str) -> Hashable:
        """All that decides a tensor's value, but for the names of what is read."""
        if name in self.stored:
            stored = self.stored[name]
            nameless = type(stored)()
            nameless.CopyFrom(stored)
            (nameless if isinstance(nameless, TensorProto) else nameless.values).ClearField("name")
            return bytes(nameless.SerializeToString())
        if (node := self.makers.get(name)) is None:
            return name in self.inputs
        attributes = frozenset(attribute.SerializeToString() for attribute in node.attribute)
        slots = tuple(map(bool, node.input)), list(node.output).index(name)
        return node.op_type, plain_domain(node.domain), attributes, slots


@dataclass
class _Home:
    """A graph of the original, as far as one chain of calls uses it."""

    body: Body
    # The call, if the graph is a function.
    call: NodeProto | None = None
    # The names here of what only the edit has, and of what a function was given for it.
    added: dict[str, str] = field(default_factory=dict)


class _Patch:
    """It changes `skeleton`, and moves no node. `added` names the new weights, by their form."""

    def __init__(
        self,
        skeleton: Skeleton,
        added: dict[Hashable, str],
        flat: Flat,
        old: _Definitions,
        new: _Definitions,
    ) -> None:
        self._skeleton, self._added = skeleton, added
        self._flat, self._old, self._new = flat, old, new
        proto = self._skeleton.proto
        self._homes: dict[tuple[str, ...], _Home] = {(): _Home(proto.graph)}
        bodies: list[Body] = [*all_graphs(proto), *proto.functions]
        self._names = NamePool(name for body in bodies for name in defined_names(body))
        self._names.avoid(node.name for node in all_nodes(proto))
        self._starts = {
            name: slot for c in flat.choices.values() for name, slot in c.starts.items()
        }
        # Others may read a constant as it was, so one that changed is a new tensor.
        self._fresh = {
            name
            for name in new.needed
            if (name not in old.makers and name not in old.stored and name not in old.inputs)
            or ((old.is_constant(name) or name in new.stored) and old.form(name) != new.form(name))
        }

    def apply(self) -> None:
        proto, edited = self._skeleton.proto, self._new.skeleton.proto
        if opsets_of(proto).get("") != opsets_of(edited).get(""):
            raise self._refusal("the change needs another opset, which the bodies would need too")
        edits: dict[Hashable, list[tuple[Place, str]]] = {}
        for name in filter(self._is_changed, self._new.needed):
            place = self._place_of(name)
            slot = self._starts.get(name), list(self._old.makers[name].output).index(name)
            edits.setdefault((_path(place.scope), place.position, slot), []).append((place, name))
        for passes in edits.values():
            self._replace(*self._pattern(passes))
        self._skeleton.blobs.update(self._new.skeleton.blobs)
        self._merge_header()

    def _is_changed(self, name: str) -> bool:
        old, new = self._old, self._new
        if name in self._fresh or name not in old.makers:
            return False
        is_same = (old.form(name), old.reads(name)) == (new.form(name), new.reads(name))
        return not (is_same and self._fresh.isdisjoint(new.reads(name)))

    def _place_of(self, name: str) -> Place:
        """Refuses a change that holds only for the branch or the pass that it was made in."""
        maker = self._old.makers[name]
        place = self._flat.places[maker.name]
        if maker.name in self._flat.glue and name not in self._starts:
            raise self._refusal(f"the change is to how {place.address!r} runs its body")
        kept = {read for made in self._closure(name) for read in self._new.reads(made)}
        varying = set().union(*(scope.varying for scope in place.scope.chain)) - kept
        pending, seen = [name], set(kept)
        while pending:
            for read in set(self._old.reads(pending.pop())) - seen:
                seen.add(read)
                if read in varying:
                    raise self._refusal(f"{place.address!r} needs another change in each pass")
                if read not in self._new.needed and self._old.reads(read):
                    inner = self._flat.places[self._old.makers[read].name]
                    if inner.scope.route != place.scope.route[: len(inner.scope.route)]:
                        raise self._crossing(inner.address, place)
                    pending.append(read)
        return place

    def _closure(self, name: str) -> list[str]:
        """A tensor, and those before it that only the edit has."""

        def fresh_reads(made: str) -> list[str]:
            return [read for read in self._new.reads(made) if read in self._fresh]

        return list(reachable([name], fresh_reads, str))

    def _pattern(self, passes: list[tuple[Place, str]]) -> tuple[Place, str]:
        """The one edit that stands for those of one tensor in several passes."""
        # In a first pass, a carried value cannot be told from the one that it starts as.
        place, name = max(passes, key=lambda edit: len(set(edit[0].scope.names.values())))
        recipe, reads = self._recipe(name)
        local = [_local_name(place.scope, read) for read in reads]
        for other, its_name in passes:
            names = other.scope.names
            meant = [names[n] if n else read for n, read in zip(local, reads, strict=True)]
            if self._recipe(its_name) != (recipe, meant):
                raise self._refusal(f"{place.address!r} needs another change in each pass")
        return place, name

    def _recipe(self, name: str) -> tuple[list[Hashable], list[str]]:
        """How the edit makes a tensor, and from which tensors of the flat model."""
        numbers = {made: number for number, made in enumerate(self._closure(name))}
        reads = {made: self._new.reads(made) for made in numbers}
        return (
            [(self._new.form(made), *map(numbers.get, reads[made])) for made in numbers],
            [read for made in numbers for read in reads[made] if read not in numbers],
        )

    def _replace(self, place: Place, name: str) -> None:
        home = self._home(place.scope)
        node = home.body.node[place.position]
        if name in self._starts:
            local = node.input[self._starts[name]] = self._names.claim("start")
        else:
            slot = list(self._old.makers[name].output).index(name)
            local, node.output[slot] = node.output[slot], self._names.claim(node.output[slot])
        copies = []
        for made in self._closure(name):
            if made in self._new.makers and made not in home.added:
                maker = self._new.makers[made]
                outputs = {
                    n: local if n == name else self._names.claim(n) for n in maker.output if n
                }
                home.added.update((n, outputs[n]) for n in self._fresh.intersection(outputs))
                copies.append((made, outputs))
        for made, outputs in copies:
            names = {read: self._read(place, place.scope, read) for read in self._new.reads(made)}
            node = home.body.node.add()
            node.CopyFrom(self._new.makers[made])
            node.name = self._names.claim(node.name.partition(STEP)[0] or node.op_type)
            move_node(node, ChainMap(names | outputs), {}, f".{len(self._names)}")

    def _read(self, place: Place, scope: Scope, name: str) -> str:
        """The name under which a scope can read a tensor of the edited model."""
        home = self._home(scope)
        if name in home.added:
            return home.added[name]
        if name not in self._fresh and (local := _local_name(scope, name)):
            return local
        if scope.owner is None:
            if name not in self._new.stored:
                raise self._crossing(name, place)
            if (form := self._new.form(name)) not in self._added:
                self._added[form] = self._add_initializer(name)
            home.added[name] = self._added[form]
        elif isinstance(home.body, FunctionProto) and home.call is not None:
            home.call.input.extend([""] * (len(home.body.input) - len(home.call.input)))
            home.call.input.append(self._read(place, scope.owner.scope, name))
            home.added[name] = self._names.claim(name)
            home.body.input.append(home.added[name])
        else:
            home.added[name] = self._read(place, scope.owner.scope, name)
            if home.added[name] in scope.names.maps[0]:
                raise self._refusal(f"the body around {place.address!r} hides the name {name!r}")
        return home.added[name]

    def _add_initializer(self, name: str) -> str:
        graph, stored = self._skeleton.proto.graph, self._new.stored[name]
        if isinstance(stored, TensorProto):
            graph.initializer.append(stored)
            tensor = graph.initializer[-1]
        else:
            graph.sparse_initializer.append(stored)
            tensor = graph.sparse_initializer[-1].values
        tensor.name = self._names.claim(name)
        return str(tensor.name)

    def _home(self, scope: Scope) -> _Home:
        if (path := _path(scope)) not in self._homes:
            assert scope.owner is not None
            node = self._home(scope.owner.scope).body.node[scope.owner.position]
            if scope.is_call:
                functions = self._skeleton.proto.functions
                functions.append(functions[int(scope.graph.removeprefix("@fn"))])
                self._names.avoid(function.name for function in functions)
                node.op_type = functions[-1].name = self._names.claim(node.op_type)
                self._homes[path] = _Home(functions[-1], node)
            else:
                name = scope.graph.rpartition("/")[2]
                self._homes[path] = _Home(next(a.g for a in node.attribute if a.name == name))
        return self._homes[path]

    def _merge_header(self) -> None:
        proto, edited = self._skeleton.proto, self._new.skeleton.proto
        proto.ir_version = edited.ir_version
        copies = [
            home.body for home in self._homes.values() if isinstance(home.body, FunctionProto)
        ]
        roots: list[ModelProto | FunctionProto] = [proto, *copies]
        for root in roots:
            known = opsets_of(root)
            root.opset_import.extend(
                entry for entry in edited.opset_import if plain_domain(entry.domain) not in known
            )
        present = {(function.domain, function.name) for function in proto.functions}
        proto.functions.extend(f for f in edited.functions if (f.domain, f.name) not in present)
        called = {(node.domain, node.op_type) for node in all_nodes(proto)}
        for function in [f for f in proto.functions if (f.domain, f.name) not in called]:
            proto.functions.remove(function)

    def _crossing(self, name: str, place: Place) -> EditError:
        return self._refusal(
            f"the change reaches from {name!r} out of its body to {place.address!r}"
        )

    def _refusal(self, reason: str) -> EditError:
        return ControlFlowError(self._flat.original.name, reason)


def _path(scope: Scope) -> tuple[str, ...]:
    """The same for all passes of a loop."""
    return tuple(f"{outer.owner.id} {outer.graph}" for outer in scope.chain if outer.owner)


def _local_name(scope: Scope, name: str) -> str | None:
    """The innermost one."""
    found = (local for names in scope.names.maps for local, flat in names.items() if flat == name)
    return next((local for local in found if scope.names[local] == name), None)
