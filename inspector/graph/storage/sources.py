"""Where the bytes of weights are: ranges of files, or memory."""

import os
import shutil
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from onnx import TensorProto

from inspector.base.errors import FileChangedError, ModelFileError
from inspector.base.files import HOLDERS

_COPY_BYTES = 8 * 1024**2


class ByteSource:
    """Bytes that can be read by range."""

    size = 0
    # Why they cannot be read at all.
    problem: str | None = None

    def read(self, offset: int, length: int) -> bytes:
        raise ModelFileError(self.problem)

    def path_for_runtime(self) -> Path | None:
        """A real path at which another process finds these very bytes, if there is one."""
        return None

    def changed(self) -> bool:
        return False


class UnreadableSource(ByteSource):
    def __init__(self, problem: str) -> None:
        self.problem = problem


class MemorySource(ByteSource):
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size = len(data)

    def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class FileSource(ByteSource):
    """A file that is opened for each read, since a model can have thousands of data files."""

    def __init__(self, path: Path, status: os.stat_result) -> None:
        self.path = path
        self.size = status.st_size
        self._identity = _identity(status)

    def read(self, offset: int, length: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                return self._read_from(file, offset, length, self._identity)
        except FileNotFoundError as error:
            raise self._changed_error() from error
        except OSError as error:
            raise ModelFileError(f"{self.path}: {error.strerror}. Make it readable.") from error

    def path_for_runtime(self) -> Path | None:
        if self.changed():
            raise self._changed_error()
        return self.path.resolve()

    def changed(self) -> bool:
        try:
            return _identity(self.path.stat()) != self._identity
        except OSError:
            return True

    def _read_from(self, file: BinaryIO, offset: int, length: int, expected: object) -> bytes:
        file.seek(offset)
        data = file.read(length)
        # Checked after the read, so that a rewrite during it is noticed too.
        if _identity(os.fstat(file.fileno())) != expected:
            raise self._changed_error()
        return data

    def _changed_error(self) -> FileChangedError:
        return FileChangedError(f"{self.path}: changed on disk while it was open. Reload it.")


class OpenFileSource(FileSource):
    """A file that is held open, so that it stays readable when another takes its name."""

    def __init__(self, path: Path) -> None:
        self._file: BinaryIO = path.open("rb")
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        super().__init__(path, os.fstat(self._file.fileno()))
        self._held = self._identity
        HOLDERS[id(self)] = self

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            return self._read_from(self._file, offset, length, self._held)

    def let_go_of(self, path: Path) -> None:
        """If that is its file, it goes on with a nameless copy."""
        with self._lock:
            if not os.path.samestat(path.stat(), os.fstat(self._file.fileno())):
                return
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, copy.close)
            self._file.seek(0)
            shutil.copyfileobj(self._file, copy)
            copy.flush()
            # The copy of a file that was rewritten must be refused as that file was.
            if _identity(os.fstat(self._file.fileno())) == self._held:
                self._held = _identity(os.fstat(copy.fileno()))
            self._file.close()
            self._file = copy

    def path_for_runtime(self) -> Path | None:
        return None if self.changed() else self.path.resolve()


@dataclass(frozen=True, eq=False)
class Blob:
    """The bytes of one tensor, and what is needed to write the tensor as it was."""

    source: ByteSource
    offset: int
    length: int
    # Packed float_data and double_data have the same bytes as raw_data.
    field: int = TensorProto.RAW_DATA_FIELD_NUMBER
    had_location: bool = False
    # The entries of external_data, for a tensor that came from a data file.
    external: tuple[tuple[str, str], ...] | None = None

    def __len__(self) -> int:
        return self.length

    def read(self) -> bytes:
        return self.source.read(self.offset, self.length)

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, max(self.length, 1), _COPY_BYTES):
            yield self.source.read(self.offset + start, min(_COPY_BYTES, self.length - start))


def files_of(blobs: Iterable[Blob]) -> set[Path]:
    sources = {blob.source for blob in blobs}
    return {source.path for source in sources if isinstance(source, FileSource)}


class DataFolder:
    """The external data files of one model. The model names them, so the names are untrusted."""

    def __init__(self, model_path: Path | None, model_name: str) -> None:
        self._model_path = model_path
        self._model_name = model_name
        self._sources: dict[str, ByteSource] = {}

    def blob(self, tensor: TensorProto, declared_bytes: int) -> Blob:
        entries = tuple((entry.key, entry.value) for entry in tensor.external_data)
        settings = dict(entries)
        location = settings.get("location", "")
        if location not in self._sources:
            self._sources[location] = self._source(location)
        source = self._sources[location]
        try:
            offset = int(settings.get("offset") or 0)
            # onnxruntime takes a length of 0 as none given.
            length = int(settings.get("length") or 0) or declared_bytes
        except ValueError:
            offset = length = -1
        if not (0 <= offset < 2**62 and 0 <= length < 2**62):
            source = self._unreadable(location, "has a bad offset or length. Export it again")
            offset = length = 0
        elif source.problem is None and offset + length > source.size:
            source = self._unreadable(
                location, f"is cut short at {source.size:,} bytes. Download or export it again"
            )
        return Blob(source, offset, length, had_location=True, external=entries)

    def _source(self, location: str) -> ByteSource:
        refusal = "is refused, because it {}. Keep the data in the model's folder"
        # Read as a Windows path, both kinds of separator and of root are seen.
        if PureWindowsPath(location).anchor:
            return self._unreadable(location, refusal.format("is an absolute path"))
        if os.path.normpath(location.replace("\\", "/")).split(os.sep)[0] == "..":  # noqa: PTH206
            return self._unreadable(location, refusal.format("climbs out of the folder"))
        if self._model_path is None:
            return self._unreadable(location, "cannot be found from memory. Open the model's file")
        path = self._model_path.parent / location
        try:
            status = path.stat()
        except (OSError, ValueError):
            return self._unreadable(location, f"is missing. Put it in {self._model_path.parent}")
        if not any(map(path.resolve().is_relative_to, self._trusted_folders(self._model_path))):
            return self._unreadable(location, refusal.format("links to another folder"))
        if not stat.S_ISREG(status.st_mode):
            return self._unreadable(location, "is not a file. Export the model again")
        return FileSource(path, status)

    @staticmethod
    def _trusted_folders(model_path: Path) -> tuple[Path, Path]:
        # In the Hugging Face cache, a model and its data are links into one folder of blobs.
        return model_path.parent.resolve(), model_path.resolve().parent

    def _unreadable(self, location: str, cause: str) -> ByteSource:
        return UnreadableSource(f"{self._model_name}: its external data {location!r} {cause}.")
