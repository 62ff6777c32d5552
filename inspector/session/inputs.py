"""The inputs that a session's models run on, kept right through edits and changes on disk."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from inspector.base.errors import InspectorError
from inspector.base.files import expanded
from inspector.base.progress import Progress
from inspector.diff.options import CompareOptions
from inspector.graph.model import Model
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.runs import run_samples
from inspector.session.document import Carried, Document

# Each command looks at them all, and must still take less than a frame.
_MOST_FILES = 1000


class Stamps:
    """Tells when the files of inputs are no longer those that the figures came from.

    A file that comes into a folder later is not watched: it may be a result of ours.
    """

    def __init__(self, source: object) -> None:
        data = Dataset.of(source)
        inputs = data.inputs if isinstance(data.inputs, list | tuple) else [data.inputs]
        given = (*inputs, data.labels, data.preprocess)
        paths = [expanded(item) for item in given if isinstance(item, str | Path)]
        files = (file for path in paths for file in _files_at(path))
        self._stamps = {file: _stamp(file) for file in islice(files, _MOST_FILES)}

    def changed(self) -> bool:
        return any(_stamp(file) != stamp for file, stamp in self._stamps.items())


@dataclass(frozen=True, eq=False)
class SessionOptions:
    """How models are run and compared. No answer for one of these holds for another."""

    compare: CompareOptions
    stamps: Stamps

    @classmethod
    def of(cls, options: CompareOptions, inputs: InputOptions) -> "SessionOptions":
        return cls(replace(options, inputs=inputs), Stamps(inputs.source))

    @property
    def inputs(self) -> InputOptions:
        return self.compare.inputs


def dims_for(document: Document, setup: SessionOptions) -> dict[str, int]:
    """An edit may have fixed a dimension that was set, and a candidate may lack it."""
    return {name: size for name, size in setup.inputs.dims.items() if name in document.symbols}


def inputs_for(document: Document, setup: SessionOptions) -> InputOptions:
    options, carried = replace(setup.inputs, dims=dims_for(document, setup)), document.carried
    if carried and carried.source is options.source and carried.stamps in (None, setup.stamps):
        return replace(options, source=carried.samples)
    return options


def inputs_note(document: Document, setup: SessionOptions) -> str:
    """Figures from made-up inputs must never pass for real ones."""
    given, used = setup.inputs.source, inputs_for(document, setup).source
    if used is None:
        return "Inputs: generated"
    files = Dataset.of(given).inputs
    name = Path(files).name if isinstance(files, str | Path) else "as given"
    return f"Inputs: {name}" + ("" if used is given else ", as they reach this model")


def carried_inputs(
    before: Document, after: Model, setup: SessionOptions, progress: Progress
) -> Carried | None:
    """What flowed into `after` while it was still `before`."""
    old, new = ([tensor.name for tensor in m.graph.inputs] for m in (before.model, after))
    if setup.inputs.source is None or set(old) == set(new):
        return before.carried
    carried = Carried(setup.inputs.source, None, setup.stamps)
    if inputs_for(before, setup).source is None:
        return carried
    known = {tensor.name for tensor in before.model.graph.tensors()}
    # A renamed input keeps its place.
    former = dict(zip(new, old, strict=False)) | {name: name for name in new if name in known}
    try:
        samples = _values(before, list(former.values()), setup, progress)
    except InspectorError:
        # Extracting is how a model that cannot run is debugged.
        return carried
    renamed = tuple({name: sample[was] for name, was in former.items()} for sample in samples)
    return replace(carried, samples=renamed)


def _values(
    document: Document, names: list[str], setup: SessionOptions, progress: Progress
) -> list[dict[str, Any]]:

    samples = prepare_inputs(document.model, inputs_for(document, setup)).samples
    inner = [name for name in names if name not in samples[0]]
    if not inner:
        return list(samples)
    computed = run_samples(document.model, samples, inner, setup.compare.run, progress)
    return [given | values for given, values in zip(samples, computed, strict=True)]


def _files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names)


def _stamp(file: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
