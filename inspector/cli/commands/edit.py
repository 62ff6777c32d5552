"""`edit`: small changes, applied in the order of their flags."""

from argparse import ArgumentParser, Namespace
from functools import partial

from inspector.base.errors import InputError
from inspector.cli import options
from inspector.cli.output import progress_bar, save_and_report
from inspector.cli.targets import add_model_output, reads
from inspector.edit.table import EDITS

HELP = "rename, add outputs, fix dimensions, replace weights and more"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    add_model_output(parser, replaces="model")
    group = parser.add_argument_group("edits", "Each may repeat. They apply in the order given.")
    for edit in EDITS:
        # All share one list, which keeps their order.
        add = partial(group.add_argument, f"--{edit.name}", dest="edits", help=edit.help)
        if edit.syntax:
            action = add(action="append", type=partial(_edit, edit.name), metavar=edit.syntax)
            if edit.name == "replace-weight":
                reads(action, _arrays)
        else:
            add(action="append_const", const=_edit(edit.name, ""))


def run(args: Namespace) -> int:
    from inspector.graph.loader import load
    from inspector.tasks.edits import tried_edit

    if not args.edits:
        raise InputError(f"{args.model}: no edit was given. See `onnx-inspector edit --help`.")
    model = load(args.model)
    changes: list[str] = []
    for name, argument in args.edits:
        with progress_bar() as progress:
            result = tried_edit(model, name, argument, progress)
        model = result.model
        changes += result.changes or [f"--{name} {argument}".rstrip() + " changed nothing."]
    return save_and_report(model, changes, args)


def _arrays(args: Namespace) -> list[str]:
    """Whatever follows an "=" may be the file, since the weight and the file may both hold one."""
    texts = [text for name, text in args.edits or () if name == "replace-weight"]
    return [text[at + 1 :] for text in texts for at, sign in enumerate(text[:-1]) if sign == "="]


def _edit(name: str, argument: str) -> tuple[str, str]:
    return name, argument
