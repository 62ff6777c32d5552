"""Files that are slow to get: downloaded or built once, and kept between test runs."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def downloaded(repository: str, name: str) -> Path:
    """A file from Hugging Face. One that is already cached needs no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    known = try_to_load_from_cache(repository, name)
    return Path(known if isinstance(known, str) else hf_hub_download(repository, name))


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder that `write(path)` makes. Never change it: other tests share it.

    When a builder changes what it writes, give its result a new name.
    """
    path = user_cache_path("onnx-inspector-tests") / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            partial = path.with_name(f".partial.{path.name}")
            write(partial)
            partial.replace(path)
    return path


def cached_folder(name: str, fill: Callable[[Path], object]) -> Path:
    """Like `cached`, for a folder that `fill` is given empty."""

    def write(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        fill(folder)

    return cached(name, write)
