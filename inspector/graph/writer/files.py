"""Writes a skeleton as a whole model, streaming its weights from where they are."""

import itertools
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from onnx import TensorProto

from inspector.base.errors import InspectorError, ModelFileError, WriteError
from inspector.base.files import PathLike, atomic_writer, expanded, write_atomically
from inspector.base.guard import MODEL, Target, guard, same_file
from inspector.base.progress import Progress
from inspector.base.text import listed
from inspector.graph.protos import all_tensors
from inspector.graph.reader.files import read_skeleton
from inspector.graph.reader.limits import MAX_PROTO_BYTES, MAX_TEXT_BYTES
from inspector.graph.reader.text_formats import text_format, to_text
from inspector.graph.reader.wire import PastLimitError, Piece, TensorRewriter, header
from inspector.graph.storage.references import (
    KEY_PREFIX,
    drop_reference,
    inline,
    point_at,
    point_at_range,
)
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.storage.sources import Blob, ByteSource, FileSource, MemorySource, files_of
from inspector.graph.storage.tensors import blob_key

# Runtimes map external data, and want it to start on a page.
_PAGE_BYTES = 4096
# The files whose replacement a caller reports already.
_noted: ContextVar[tuple[Path, ...]] = ContextVar("noted", default=())

References = list[tuple[TensorProto, Blob]]


def save_skeleton(
    skeleton: Skeleton, path: Path, loaded_from: Path | None, progress: Progress
) -> None:
    """The skeleton is used up."""
    skeleton.require_onnx("saved", "Change the ONNX model, and convert it again")
    references = list(skeleton.references())
    blobs = skeleton.blobs.values()
    # It may replace its own file, but not another model's from which it has taken weights.
    others = [
        file for file in files_of(blobs) if not (loaded_from and same_file(file, loaded_from))
    ]
    guard(Target(path, MODEL), reads=[others, _data_files(blobs)])
    if loaded_from is not None and _place(path) == _place(loaded_from):
        references = list(_keep_external(references, path))
    for _, blob in references:
        if blob.source.problem:
            raise ModelFileError(blob.source.problem)
    too_large = skeleton.proto.ByteSize() + sum(len(b) for _, b in references) > MAX_PROTO_BYTES
    outside = [(t, blob) for t, blob in references if too_large or blob.external is not None]
    data_path = _new_data_path(outside, path, progress) if outside else None
    try:
        if data_path is not None:
            with atomic_writer(data_path, like=path) as file:
                _stream(_laid_out(outside, data_path.name), file, path, progress)
        _write_model(skeleton, path, progress)
    except BaseException:
        # An interrupt may come just after the new model has taken its place.
        if data_path is not None and _place(data_path) not in data_files_of(path):
            with suppress(OSError):
                data_path.unlink()
        raise


def data_files_of(path: PathLike) -> set[Path]:
    """Empty for a file that is no model."""
    with suppress(InspectorError):
        return _data_files(read_skeleton(expanded(path)).skeleton.blobs.values())
    return set()


@contextmanager
def noting_unused_data(paths: Sequence[Path], note: Callable[[str], None]) -> Iterator[None]:
    """A block that replaces models. Their data files stay, since a copy anywhere may name them."""
    # Reading from a pipe or a device could wait for ever.
    files = filter(os.path.isfile, paths)
    before = {path: data_files_of(path) for path in files if path not in _noted.get()}
    token = _noted.set((*_noted.get(), *paths))
    try:
        yield
    finally:
        _noted.reset(token)
    for path, used in before.items():
        if unused := used and used - data_files_of(path):
            names = listed(sorted(file.name for file in unused))
            note(f"{names}: no longer used by {path.name}. Delete what no other model needs.")


def _place(path: Path) -> Path:
    """Where a name is, without following a link of that name."""
    return path.parent.resolve() / path.name


def _data_files(blobs: Iterable[Blob]) -> set[Path]:
    return set(map(_place, files_of(blob for blob in blobs if blob.external is not None)))


def _keep_external(references: References, path: Path) -> Iterator[tuple[TensorProto, Blob]]:
    """A model that replaces its own file goes on using its data files. Yields the other weights."""
    for tensor, blob in references:
        source = blob.source
        location = dict(blob.external or ()).get("location", "")
        if blob.external is not None and (source.problem or _is_beside(source, path, location)):
            point_at(tensor, blob.external)
        else:
            yield tensor, blob


def _is_beside(source: ByteSource, path: Path, location: str) -> bool:
    """A model that is a link may have its data behind links. The file that replaces it may not."""
    folder = path.parent.resolve()
    return (
        isinstance(source, FileSource)
        and _place(source.path) == _place(folder / location)
        and source.path.resolve().is_relative_to(folder)
        and not source.changed()
    )


def _new_data_path(outside: References, path: Path, progress: Progress) -> Path | None:
    """A name that no model uses, so that the old model stays whole until it is replaced.

    None if an earlier save left these very bytes: the tensors then point to those.
    """
    numbered = (f"{path.name}.{number}.data" for number in itertools.count(1))
    for name in itertools.chain([f"{path.name}.data"], numbered):
        if not os.path.lexists(data_path := path.parent / name):
            return data_path
        if _holds(data_path, _laid_out(outside, name), progress):
            break
    return None


def _holds(path: Path, pieces: list[Piece], progress: Progress) -> bool:
    status, total = path.lstat(), sum(map(len, pieces))
    # onnx refuses data that lies behind a link of either kind.
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1 or status.st_size != total:
        return False
    with suppress(OSError), path.open("rb") as file:
        for piece in pieces:
            for chunk in [piece] if isinstance(piece, bytes) else piece.chunks():
                if file.read(len(chunk)) != chunk:
                    return False
                progress.report(f"Comparing with {path.name}", file.tell(), total)
        return True
    return False


def _laid_out(references: References, location: str) -> list[Piece]:
    pieces: list[Piece] = []
    offset = 0
    for tensor, blob in references:
        padding = -offset % _PAGE_BYTES if blob.length >= _PAGE_BYTES else -offset % 16
        point_at_range(tensor, location, offset + padding, blob.length)
        pieces += [bytes(padding), blob]
        offset += padding + blob.length
    return pieces


def _write_model(skeleton: Skeleton, path: Path, progress: Progress) -> None:
    if form := text_format(path):
        write_atomically(path, _as_text(skeleton, path, form))
        return
    data: bytes = skeleton.proto.SerializeToString()
    marker = KEY_PREFIX.encode()

    def with_data(start: int, end: int) -> list[Piece]:
        tensor = TensorProto.FromString(data[start:end])
        blob = skeleton.blobs[str(blob_key(tensor))]
        drop_reference(tensor, blob)
        return [tensor.SerializeToString(), header(blob.field, blob.length), blob]

    def holds_reference(start: int, end: int) -> bool:
        return data.find(marker, start, end) >= 0

    try:
        pieces = TensorRewriter(MemorySource(data), holds_reference, with_data).model()
    except PastLimitError as error:
        raise WriteError(f"{path}: the model {error}, past the limit. Split it.") from error
    with atomic_writer(path) as file:
        _stream(pieces, file, path, progress)


def _as_text(skeleton: Skeleton, path: Path, form: str) -> bytes:
    inside = [
        (tensor, skeleton.blobs[key])
        for tensor in all_tensors(skeleton.proto)
        if (key := blob_key(tensor)) in skeleton.blobs
    ]
    # Text takes up to four times the bytes, and must open again.
    if 4 * sum(len(blob) for _, blob in inside) > MAX_TEXT_BYTES:
        raise WriteError(f"{path}: the weights are too large for a text format. Save it as .onnx.")
    for tensor, blob in inside:
        inline(tensor, blob)
    return to_text(skeleton.proto, path, form)


def _stream(pieces: list[Piece], file: BinaryIO, path: Path, progress: Progress) -> None:
    total, done = sum(map(len, pieces)), 0
    for piece in pieces:
        if isinstance(piece, bytes):
            done += file.write(piece)
            continue
        for chunk in piece.chunks():
            done += file.write(chunk)
            progress.report(f"Saving {path.name}", done, total)
