"""Files, folders and mappings become samples. Nothing here is ever unpickled."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.runtime.inputs.formats import container_name, read_json, read_npy, read_npz, read_pb
from inspector.runtime.inputs.signature import Signature

_FORMATS = ".npz, .npy, .json, .jsonl or .pb, or a test_data_set_* folder"
_NUMBERED = re.compile(r"(?:input|arr)_(\d+)", re.IGNORECASE)
_RESULT = re.compile(r"(?<![a-z])(outputs?|out|expected|golden)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    label: str
    values: dict[str, Any]


@dataclass(frozen=True)
class _Loose:
    """One value in a file of its own. Those that follow each other make a sample."""

    path: Path
    name: str
    value: Any


def read_samples(source: Any, types: Signature) -> list[Sample]:
    several = isinstance(source, Sequence) and not isinstance(source, str)
    found: list[Sample | _Loose] = []
    for number, item in enumerate(source if several else [source], 1):
        label = f"sample {number}" if several else "inputs"
        if isinstance(item, str | os.PathLike):
            found.extend(_read_path(Path(item).expanduser(), types))
        elif isinstance(item, Mapping):
            found.append(Sample(label, dict(item)))
        else:
            found.append(Sample(label, {_only_input(label, types): item}))
    if not found:
        raise InputError("inputs: there is no sample. Give at least one, or None to generate one.")
    return list(_gather(found))


def _gather(found: list[Sample | _Loose]) -> Iterator[Sample]:
    group: dict[str, _Loose] = {}
    for item in found:
        if group and (isinstance(item, Sample) or item.name in group):
            yield _joined(group)
            group = {}
        if isinstance(item, Sample):
            yield item
        else:
            group[item.name] = item
    if group:
        yield _joined(group)


def _joined(group: dict[str, _Loose]) -> Sample:
    label = " + ".join(str(item.path) for item in group.values())
    return Sample(label, {name: item.value for name, item in group.items()})


def _read_path(path: Path, types: Signature) -> Sequence[Sample | _Loose]:
    try:
        return _read_folder(path, types) if path.is_dir() else _read_file(path, types)
    except OSError as error:
        raise InputError(
            f"{error.filename or path}: cannot be read: {error.strerror}. Check the path."
        ) from error


def _read_file(path: Path, types: Signature) -> Sequence[Sample | _Loose]:
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path}: is empty. Save the inputs again.")
    match path.suffix.lower():
        case ".npz":
            arrays = read_npz(path)
            named = {_meant(name, types) or name: value for name, value in arrays.items()}
            return [Sample(str(path), named)]
        case ".npy":
            name = _meant(path.stem, types) or _only_input(str(path), types)
            return [_Loose(path, name, read_npy(path))]
        case ".pb":
            return [_read_loose_pb(path, types)]
        case ".json" | ".jsonl":
            return _json_samples(path, types)
    path.stat()
    raise InputError(f"{path}: is not a kind of input file that is known. Give {_FORMATS}.")


def _read_folder(folder: Path, types: Signature) -> list[Sample]:
    entries = sorted(
        (entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=_by_number
    )
    data_sets = [e for e in entries if e.is_dir() and e.name.lower().startswith("test_data_set")]
    if data_sets:
        return [sample for entry in data_sets for sample in _read_folder(entry, types)]
    files = [
        entry
        for entry in entries
        if entry.suffix.lower() in (".npz", ".npy", ".json", ".jsonl", ".pb")
        and (entry.stem in types or not entry.name.lower().startswith("output"))
    ]
    # Alone, `encoder_output.npy` may well be what a decoder takes.
    files = [file for file in files if not _holds_results(file, types)] or files
    if not files:
        raise InputError(f"{folder}: holds no inputs. Give {_FORMATS}.")
    samples = list(_gather([item for file in files for item in _read_file(file, types)]))
    return [Sample(str(folder), samples[0].values)] if len(samples) == 1 else samples


def _holds_results(path: Path, types: Signature) -> bool:
    return path.stem not in types and bool(path.stem in types.outputs or _RESULT.search(path.stem))


def _by_number(path: Path) -> list[str]:
    return [piece.zfill(12) for piece in re.split(r"(\d+)", path.name)]


def _read_loose_pb(path: Path, types: Signature) -> _Loose:
    meant = container_name(path)
    if meant not in types or types[meant].kind == "tensor":
        meant = _meant(path.stem, types) or ""
    kinds = {types[meant].kind} if meant else {wanted.kind for wanted in types.required.values()}
    stored, value = read_pb(path, kinds.pop() if len(kinds) == 1 else "tensor")
    name = stored if stored in types else meant or _only_input(str(path), types)
    return _Loose(path, name, value)


def _json_samples(path: Path, types: Signature) -> list[Sample]:
    content = read_json(path)
    if isinstance(content, dict | list | None) and not content:
        raise InputError(f"{path}: holds no inputs. Write an object of input names and values.")
    if isinstance(content, dict):
        return [Sample(str(path), content)]
    if isinstance(content, list) and all(isinstance(item, dict) for item in content):
        if len(content) == 1:
            return [Sample(str(path), content[0])]
        return [Sample(f"{path}, sample {n}", item) for n, item in enumerate(content, 1)]
    return [Sample(str(path), {_only_input(str(path), types): content})]


def _meant(name: str, types: Signature) -> str | None:
    """The input that a file or array is named after, by its name or as `input_0` or `arr_0`."""
    if name in types:
        return name
    numbered = _NUMBERED.fullmatch(name)
    if numbered and int(numbered[1]) < len(types):
        return list(types)[int(numbered[1])]
    return None


def _only_input(label: str, types: Signature) -> str:
    if len(types.required or types) == 1:
        return next(iter(types))
    if not types:
        raise InputError(f"{label}: the model takes no inputs. Give none.")
    raise InputError(
        f"{label}: does not say which input it is for. "
        f"Name the value, or its file, after one of: {', '.join(list(types)[:8])}."
    )
