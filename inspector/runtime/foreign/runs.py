"""Runs of an ONNX model on a runtime that reads ONNX."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from inspector.base.progress import SILENT
from inspector.base.text import listed
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.writer.files import save_skeleton
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.foreign.setups import Setup
from inspector.runtime.sessions import widened


def run_loaded(
    child: ForeignChild, feeds: Mapping[str, Any], names: Sequence[str]
) -> dict[str, Any]:
    """The outputs of the loaded model, which has these `names` for them."""
    outputs = child.run({name: widened(value) for name, value in feeds.items()})
    if isinstance(outputs, list):
        if len(outputs) != len(names):
            raise ModelError(f"the model has {len(names)} outputs, and it gave {len(outputs)}")
        return dict(zip(names, outputs, strict=True))
    if missing := [name for name in names if name not in outputs]:
        raise ModelError(f"it gave {listed(list(outputs))}, and no {listed(missing)}")
    return {name: outputs[name] for name in names}


def run_once(
    child: ForeignChild, setup: Setup, skeleton: Skeleton, feeds: Mapping[str, Any]
) -> dict[str, Any]:
    """The outputs of a model that has no file. The skeleton is used up."""
    names = [value.name for value in skeleton.proto.graph.output]
    # Each model has a path of its own, since runtimes keep what they compile under its path.
    with tempfile.TemporaryDirectory(dir=child.folder, ignore_cleanup_errors=True) as folder:
        path = Path(folder, "part.onnx")
        save_skeleton(skeleton, path, None, SILENT)
        child.load(path, setup.settings)
        return run_loaded(child, feeds, names)


@contextmanager
def in_name_of(model_name: str, setup: Setup) -> Iterator[None]:
    """Completes the runtime's reason with the file."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{model_name}: {setup.runtime.title} failed: {error}.") from error
    except CrashError as error:
        raise CrashError(f"{model_name}: {error}.") from error
