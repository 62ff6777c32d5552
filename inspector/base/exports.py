"""Which files a folder stands for, when it is given in the place of a model."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from inspector.base.errors import ModelFileError
from inspector.base.files import expanded
from inspector.base.terms import command
from inspector.base.text import listed

# What is left of a file's name without these is its variant, such as "quantized".
_ROLE_WORDS = re.compile(r"encoder|decoder|with_past|model|merged", re.IGNORECASE)


class ExportFiles(NamedTuple):
    """An encoder and its decoders, as Optimum names them."""

    folder: Path
    encoder: Path
    merged: Path | None
    # That for the first token, and that for the later ones, which has a cache.
    first: Path | None
    later: Path | None


def export_in(source: object) -> ExportFiles | None:
    """None unless `source` is a folder, or FOLDER:VARIANT, with an encoder and a decoder."""
    folder, variant = folder_of(source)
    files = _variants(folder) if folder else {}
    encoders, decoders = (
        {file: name for file, name in files.items() if file.name.lower().startswith(role)}
        for role in ("encoder", "decoder")
    )
    if not (folder and encoders and decoders):
        return None
    _check_variant(folder, files, variant)
    encoder, *others = _chosen(folder, encoders, variant)
    taken = _chosen(folder, decoders, variant)
    merged = [file for file in taken if "merged" in file.name.lower()]
    later = [file for file in taken if "with_past" in file.name.lower() and file not in merged]
    first = [file for file in taken if file not in (*merged, *later)]
    if others or any(kind[1:] for kind in (merged, first, later)):
        raise _several(folder, [encoder, *others, *taken])
    if not (merged or first):
        raise ModelFileError(
            f"{folder}: has no decoder for the first token. Add decoder_model.onnx."
        )
    return ExportFiles(folder, encoder, *(next(iter(k), None) for k in (merged, first, later)))


def model_file(path: Path) -> Path:
    """The path itself, or the one model that a folder holds."""
    folder, variant = folder_of(path)
    if folder is None or not (files := _variants(folder)):
        return path
    if export_in(path):
        raise ModelFileError(
            f"{folder}: is an export of several files. Give one of them, or two such folders to "
            f"{command('diff')}."
        )
    _check_variant(folder, files, variant)
    taken = _chosen(folder, files, variant)
    if all(file.name.lower().startswith("decoder") for file in taken):
        # A merged decoder does the work of the two beside it.
        taken = [file for file in taken if "merged" in file.name.lower()] or taken
    if taken[1:]:
        raise _several(folder, taken)
    return taken[0]


def folder_of(source: object) -> tuple[Path | None, str | None]:
    """The folder that it names, if any, and the variant after a colon."""
    if not isinstance(source, str | os.PathLike):
        return None, None
    if os.path.isdir(path := expanded(source)):  # noqa: PTH112
        return path, None
    folder, _, variant = str(path).rpartition(":")
    is_variant = os.path.isdir(folder) and not os.path.lexists(path)  # noqa: PTH112
    return (Path(folder), variant.lower().lstrip("_")) if is_variant else (None, None)


def _variants(folder: Path) -> dict[Path, str]:
    """The models in it and in its onnx/, each with its variant."""
    own, below = (
        sorted(place.glob("[!.]*.[oO][nN][nN][xX]")) for place in (folder, folder / "onnx")
    )
    names = {f: _ROLE_WORDS.sub("", f.stem).strip("_.-").lower() or "plain" for f in own + below}
    return names | {file: f"onnx/{names[file]}" for file in below if own}


def _check_variant(folder: Path, files: dict[Path, str], variant: str | None) -> None:
    if variant is not None and variant not in files.values():
        known = listed(sorted(set(files.values())), 12)
        raise ModelFileError(f"{folder}: has no variant {variant!r}. Choose from {known}.")


def _chosen(folder: Path, files: dict[Path, str], variant: str | None) -> list[Path]:
    """Those of the only variant, or of the one that was asked for."""
    names = sorted(set(files.values()))
    if len(names) == 1:
        return list(files)
    if variant not in names:
        raise ModelFileError(
            f"{folder}: holds several variants: {listed(names, 12)}. "
            f"Say which is meant, as in {folder}:{names[-1]}."
        )
    return [file for file, name in files.items() if name == variant]


def _several(folder: Path, files: Sequence[Path]) -> ModelFileError:
    names = listed([file.name for file in files], 6)
    return ModelFileError(f"{folder}: several of {names} could be meant. Give one, or move some.")
