"""Paths as users give them, and atomic writes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol, TypeAlias
from weakref import WeakValueDictionary

from inspector.base.errors import WriteError

PathLike: TypeAlias = str | os.PathLike[str]


class Holder(Protocol):
    """Something that keeps a file open."""

    def let_go_of(self, path: Path) -> None: ...


# By id. Unlike a WeakSet, it can be listed while another thread adds to it.
HOLDERS: WeakValueDictionary[int, Holder] = WeakValueDictionary()


def expanded(path: PathLike) -> Path:
    """The path, with ~ as the home folder. Path.expanduser would raise for `~model.onnx`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def atomic_writer(path: PathLike, like: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk.

    A link at `path` is replaced, not followed, so a shared download cache is never changed.
    From its first byte, it has the mode of the file that it replaces, or else that of `like`.
    """
    target = expanded(path)
    if target.exists() and not target.is_file():
        raise WriteError(f"{path}: is a folder or a device. Give the name of a file.")
    partial = target.parent / f".{target.name[:50]}.{os.urandom(4).hex()}.partial"
    try:
        old = next((file for file in (target, like) if file and file.exists()), None)
        mode = 0o666 if old is None else old.stat().st_mode & 0o777
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        # The umask may have taken from the mode.
        with suppress(FileNotFoundError):
            shutil.copymode(old or target, partial)
        try:
            partial.replace(target)
        except PermissionError:
            # Windows does not replace a file that is open.
            for holder in [ref() for ref in HOLDERS.valuerefs()]:
                if holder is not None:
                    holder.let_go_of(target)
            partial.replace(target)
    except OSError as error:
        raise WriteError(
            f"{path}: cannot be written: {error.strerror or error}. Choose another place."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: PathLike, content: bytes | str) -> None:
    with atomic_writer(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
