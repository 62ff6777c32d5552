"""The files that a repair writes beside the one that was named."""

import itertools
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from inspector.base.errors import WriteError
from inspector.base.files import PathLike, expanded, write_atomically
from inspector.base.guard import Target, guard, recording
from inspector.diff.repair_results import ConverterCall
from inspector.graph.model import Model

_MOST_NAMES = 100


def write_unjudged(model: Model, path: PathLike, reads: Iterable[object]) -> Path:
    target = _beside(path, "unjudged", ".onnx", reads)
    with recording([target]):
        model.save(target.file)
    return target.file


def with_long_lists_written(
    calls: Sequence[ConverterCall], path: PathLike, reads: Iterable[object]
) -> tuple[ConverterCall, ...]:
    """If one has a list that is too long for the screen, all their keywords go to a file."""
    if not any(call.long_lists for call in calls):
        return tuple(calls)
    target = _beside(path, "settings", ".json", reads)
    with recording([target]):
        write_atomically(
            target.file, json.dumps([call.arguments for call in calls], indent=1) + "\n"
        )
    return tuple(replace(call, file=target.file, _index=n) for n, call in enumerate(calls))


def _beside(path: PathLike, word: str, extension: str, reads: Iterable[object]) -> Target:
    """As "fixed.settings.json" for "fixed.onnx", with a number if the user has such a file."""
    file, reads = expanded(path), list(reads)
    for number in itertools.chain([""], range(2, _MOST_NAMES)):
        target = Target(file.with_name(f"{file.stem}.{word}{number}{extension}"), is_named=False)
        with suppress(WriteError):
            guard(target, reads=reads)
            return target
    guard(target, reads=reads)
    return target
