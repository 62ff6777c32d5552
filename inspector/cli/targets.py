"""The arguments that name files to write. All other paths of a command count as read."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inspector.base.errors import InspectorError
from inspector.base.folders import Ends
from inspector.base.guard import MODEL, Format, Target, guard
from inspector.cli.options import add_json, completes_paths
from inspector.cli.output import note


def writes(action: Action, form: Format | None, replaces: str = "") -> None:
    """Marks an argument as a file to write. It may be the file of the argument `replaces`."""
    writes_several(action, lambda path: [Target(path, form)])
    vars(action)["replaces"] = replaces


def writes_several(action: Action, targets_of: Callable[[str], Sequence[Target]]) -> None:
    completes_paths(action)
    vars(action)["targets_of"] = targets_of


def reads(action: Action, files_in: Callable[[Namespace], Sequence[object]]) -> None:
    """Marks an argument that leads to files without being their path."""
    vars(action)["files_in"] = files_in


def add_model_output(parser: ArgumentParser, replaces: str = "") -> None:
    """`replaces` is the argument whose file the result may take the place of."""
    add, help = parser.add_argument, "the model to write"
    writes(add("-o", "--output", required=True, metavar="FILE.onnx", help=help), MODEL, replaces)
    add_json(parser)


@contextmanager
def guarded(parser: ArgumentParser, args: Namespace) -> Iterator[None]:
    """Refuses before the command starts, and afterwards names the data files that it left over."""
    actions = parser._actions
    targets = [
        target
        for action in actions
        if hasattr(action, "targets_of") and (path := getattr(args, action.dest)) is not None
        for target in action.targets_of(path)
    ]
    guard(*targets, reads=_read_by(actions, args))
    replaced = [t.file for t in targets if t.format is MODEL and t.file.exists()]
    if not replaced:
        yield
        return
    from inspector.graph.writer.files import noting_unused_data

    with noting_unused_data(replaced, note):
        yield


def _read_by(actions: Sequence[Action], args: Namespace) -> Iterator[object]:
    replaceable = {getattr(action, "replaces", "") for action in actions}
    for action in actions:
        if hasattr(action, "files_in"):
            yield from action.files_in(args)
        elif hasattr(action, "complete") and not hasattr(action, "targets_of"):
            given = getattr(args, action.dest)
            for path in filter(None, given if isinstance(given, list) else [given]):
                yield () if action.dest in replaceable else path
                yield () if action.dest == "inputs" else _ModelFile(path)


@dataclass(frozen=True)
class _ModelFile:
    """A path that may hold a model, which is read only if the guard asks."""

    path: str

    def _files(self) -> set[Path]:
        from inspector.graph.writer.files import data_files_of

        return data_files_of(self.path)

    def _ends(self) -> Ends | None:
        from inspector.graph.loader import load

        with suppress(InspectorError):
            return load(self.path)._ends()
        return None
