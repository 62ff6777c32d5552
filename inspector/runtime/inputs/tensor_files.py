"""Files of tensors as entries. Nothing here is ever unpickled."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from inspector.base.errors import InputError
from inspector.base.folders import Ends, tensor_sets
from inspector.graph.signature import Signature
from inspector.runtime.inputs.entries import Entry
from inspector.runtime.inputs.formats import container_name, read_json, read_npy, read_npz, read_pb

_NUMBERED = re.compile(r"(?:input|arr)_(\d+)", re.IGNORECASE)


class Loose(NamedTuple):
    """One value in a file of its own. Those that follow each other make a sample."""

    path: Path
    name: str
    read: Callable[[], Any]


def gathered(found: Iterable[Entry | Loose]) -> Iterator[Entry]:
    group: dict[str, Loose] = {}
    for item in found:
        if group and (isinstance(item, Entry) or item.name in group):
            yield _joined(group)
            group = {}
        if isinstance(item, Entry):
            yield item
        else:
            group[item.name] = item
    if group:
        yield _joined(group)


def _joined(group: dict[str, Loose]) -> Entry:
    label = " + ".join(str(item.path) for item in group.values())
    return Entry(label, lambda: {name: item.read() for name, item in group.items()})


def in_file(path: Path, types: Signature) -> Sequence[Entry | Loose]:
    """The entries in a file. numpy's files are read only when their turn comes."""
    match path.suffix.lower():
        case ".npz":
            return [Entry(str(path), partial(_named_arrays, path, types))]
        case ".npy":
            name, defaulted = _meant(path.stem, types), types.keys() - types.required.keys()
            # One that is nearly named after an input with a default is not meant for another.
            if not name and (near := difflib.get_close_matches(path.stem, defaulted, 1, 0.75)):
                raise InputError(f"{path}: is named after no input. Did you mean {near[0]!r}?")
            name = name or only_input(str(path), types)
            return [Loose(path, name, partial(read_npy, path))]
        case ".pb":
            return [_read_loose_pb(path, types)]
    return _json_samples(path, types)


def in_folder(folder: Path, types: Signature) -> list[Entry]:
    sets = tensor_sets(folder, Ends(types, types.outputs))
    return [entry for place, files in sets for entry in _in_set(place, files, types)]


def _in_set(folder: Path, files: list[Path], types: Signature) -> list[Entry]:
    found = list(gathered(item for file in files for item in in_file(file, types)))
    if len(found) == 1:
        return [found[0]._replace(label=str(folder))]
    return [entry._replace(skippable=True) for entry in found]


def _named_arrays(path: Path, types: Signature) -> dict[str, Any]:
    arrays = read_npz(path, may_be_empty=not types)
    return {_meant(name, types) or name: value for name, value in arrays.items()}


def _read_loose_pb(path: Path, types: Signature) -> Loose:
    meant = container_name(path)
    if meant not in types or types[meant].kind == "tensor":
        meant = _meant(path.stem, types) or ""
    kinds = {types[meant].kind} if meant else {wanted.kind for wanted in types.required.values()}
    stored, value = read_pb(path, kinds.pop() if len(kinds) == 1 else "tensor")
    name = stored if stored in types else meant or only_input(str(path), types)
    return Loose(path, name, lambda: value)


def _json_samples(path: Path, types: Signature) -> list[Entry]:
    content = read_json(path)
    if isinstance(content, dict | list | None) and not content:
        raise InputError(f"{path}: holds no inputs. Write an object of input names and values.")
    samples = content if isinstance(content, list) else [content]
    if not all(isinstance(item, dict) for item in samples):
        samples = [{only_input(str(path), types): content}]
    if len(samples) == 1:
        return [Entry.holding(str(path), samples[0])]
    return [Entry.holding(f"{path}, sample {n}", item) for n, item in enumerate(samples, 1)]


def _meant(name: str, types: Signature) -> str | None:
    """The input that a file or array is named after, by its name or as `input_0` or `arr_0`."""
    if name in types:
        return name
    numbered = _NUMBERED.fullmatch(name)
    if numbered and int(numbered[1]) < len(types):
        return list(types)[int(numbered[1])]
    return None


def only_input(label: str, types: Signature) -> str:
    if len(types.required or types) == 1:
        return next(iter(types))
    if not types:
        raise InputError(f"{label}: the model takes no inputs. Give none.")
    raise InputError(
        f"{label}: does not say which input it is for. "
        f"Name the value, or its file, after one of: {', '.join(list(types)[:8])}."
    )
