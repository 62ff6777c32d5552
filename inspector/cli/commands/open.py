"""`open`, the default command: the terminal UI."""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from inspector.cli import options
from inspector.cli.comparison import add_comparison_options, compare_options

if TYPE_CHECKING:
    from inspector.session.session import Session

HELP = "browse a model in the terminal, or compare it with another (the default command)"


def configure(parser: ArgumentParser, needs_model: bool = True) -> None:
    count = None if needs_model else "?"
    options.add_path(parser, "model", "MODEL", "an ONNX file", nargs=count)
    help = "a model to compare it with, or an .npz of its tensors"
    options.add_path(parser, "other", "OTHER", help, nargs="?")
    options.add_input_options(parser)
    options.add_run_options(parser)
    add_comparison_options(parser)


def run(args: Namespace, welcome: str = "") -> int:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return _print_instead(args)
    from inspector.base.collector import paused_collector

    # Importing makes many objects and no garbage.
    with paused_collector():
        from inspector.tui.launcher import browse

        session = session_of(args, welcome)
    return browse(session)


def parsed(arguments: list[str]) -> Namespace:
    parser = ArgumentParser()
    configure(parser)
    return parser.parse_args(arguments)


def session_of(args: Namespace, welcome: str = "", draws: bool = False) -> "Session":
    from inspector.session.session import Session

    return Session(args.model, args.other, compare_options(args), draws=draws, welcome=welcome)


def _print_instead(args: Namespace) -> int:
    """The summary or the diff, with the defaults of the flags that `open` lacks."""
    from inspector.cli.commands import diff, summary

    command, files = (summary, ["-"]) if args.other is None else (diff, ["-", "-"])
    parser = ArgumentParser()
    command.configure(parser)
    given = vars(args) | {"reference": args.model, "candidate": args.other}
    return int(command.run(Namespace(**vars(parser.parse_args(files)) | given)))
