"""The folders and models that the page offers. A browser's own dialog would not tell us a path."""

import os
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.text import visible

_MODEL_SUFFIXES = (".onnx", ".tflite", ".circle")
# The rest are reached by typing their names.
_MOST_LISTED = 2000


def listing(folder: Path) -> dict[str, Any]:
    """Its models, and then the folders that lead on."""
    folder = Path(os.path.normpath(folder.absolute()))
    try:
        with os.scandir(folder) as scan:
            entries = [(e.is_dir(), e.name) for e in scan if not e.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose another folder.") from None
    entries.sort(key=lambda entry: (entry[0], entry[1].casefold()))
    rows = [
        {"name": visible(name), "path": str(folder / name), "folder": is_folder}
        for is_folder, name in [(True, ".."), *entries]
        if is_folder or name.lower().endswith(_MODEL_SUFFIXES)
    ]
    return {"folder": str(folder), "rows": rows[:_MOST_LISTED]}
