"""`edit`: small changes, applied in the order of their flags."""

from argparse import ArgumentParser, Namespace
from functools import partial

from inspector.base.errors import InputError
from inspector.base.files import refuse_to_overwrite
from inspector.cli.options import add_model
from inspector.cli.output import progress_bar
from inspector.cli.written_model import add_model_output, save_and_report
from inspector.edit.table import EDITS

HELP = "rename, add outputs, fix dimensions, replace weights and more"


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_model_output(parser)
    group = parser.add_argument_group("edits", "Each may repeat. They apply in the order given.")
    for edit in EDITS:
        # All share one list, which keeps their order.
        add = partial(group.add_argument, f"--{edit.name}", dest="edits", help=edit.help)
        if edit.syntax:
            add(action="append", type=partial(_step, edit.name), metavar=edit.syntax)
        else:
            add(action="append_const", const=_step(edit.name, ""))


def run(args: Namespace) -> int:
    from inspector.graph.loader import load
    from inspector.tasks.edits import tried_edit

    if not args.edits:
        raise InputError(f"{args.model}: no edit was given. See `onnx-inspector edit --help`.")
    arrays = [text.rpartition("=")[2] for name, text in args.edits if name == "replace-weight"]
    refuse_to_overwrite(args.output, arrays)
    model = load(args.model)
    changes: list[str] = []
    for name, argument in args.edits:
        with progress_bar() as progress:
            result = tried_edit(model, name, argument, progress)
        model = result.model
        changes += result.changes or [f"--{name} {argument}".rstrip() + " changed nothing."]
    return save_and_report(model, changes, args)


def _step(name: str, argument: str) -> tuple[str, str]:
    return name, argument
