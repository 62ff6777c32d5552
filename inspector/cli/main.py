"""Picks the command, and turns whatever goes wrong into one line and an exit code."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from inspector.base.errors import DEBUG, InputError, InspectorError, is_debugging
from inspector.base.progress import Cancelled
from inspector.base.terms import caller
from inspector.base.text import did_you_mean, listed, visible
from inspector.base.version import VERSION
from inspector.cli.process import discard_output, take_charge, wind_down
from inspector.cli.targets import guarded

PROGRAM = "onnx-inspector"
COMMANDS = (
    "open",
    "view",
    "demo",
    "summary",
    "list",
    "show",
    "find",
    "cost",
    "check",
    "draw",
    "run",
    "diff",
    "repair",
    "extract",
    "edit",
    "unroll",
    "validate",
    "completion",
)
_FAILED = 2
_ABOUT = "See what is in an ONNX model, and why the converted one gives other numbers."
_USAGE = f"""{PROGRAM} MODEL [OTHER]     browse a model, or compare it with another
       {PROGRAM} COMMAND ...       see {PROGRAM} COMMAND --help"""
_EXIT_CODES = "Exit codes: 0 fine or equal, 1 different or has errors, 2 could not do it."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def build_parser(commands: Sequence[str] = COMMANDS) -> argparse.ArgumentParser:
    parser = _Parser(PROGRAM, _USAGE, _ABOUT, _EXIT_CODES, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {VERSION}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", prog=PROGRAM)
    for name in commands:
        module = importlib.import_module(f"inspector.cli.commands.{name}")
        # An abbreviated flag would stop working when a later release adds one like it.
        command = choices.add_parser(
            name, help=module.HELP, description=module.HELP, allow_abbrev=False
        )
        module.configure(command)
        command.set_defaults(_run=module.run, _parser=command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """With no `argv`, this is the program, and it takes charge of the process."""
    try:
        if argv is None:
            take_charge()
        with caller(shell=True):
            code = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except (KeyboardInterrupt, Cancelled):
        return 128 + signal.SIGINT
    except BrokenPipeError:
        discard_output()
        return 128 + 13
    except Exception as error:
        if is_debugging() and not isinstance(error, InspectorError | OSError):
            raise
        with suppress(OSError):
            print(f"{PROGRAM}: {visible(_explain(error))}", file=sys.stderr)
        return _FAILED
    finally:
        if argv is None:
            wind_down()
    return code


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "--version"):
        parser = build_parser()
        arguments = arguments or ["--help"]
    else:
        if arguments[0] not in COMMANDS:
            _refuse_misspelt_command(arguments[0])
            arguments.insert(0, "open")
        parser = build_parser(arguments[:1])
    try:
        args, extra = parser.parse_known_args(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    if extra:
        # A shell turns `--inputs photos/*.jpg` into many arguments.
        is_glob = "--inputs" in arguments and all(map(os.path.exists, extra))
        advice = ". --inputs takes one file or folder, and repeats" if is_glob else ""
        args._parser.error(f"unrecognized arguments: {listed(extra)}{advice}")
    with guarded(args._parser, args):
        return int(args._run(args))


def _refuse_misspelt_command(word: str) -> None:
    if word.isalpha() and not Path(word).exists():
        hint = did_you_mean(word, COMMANDS, f"See `{PROGRAM} --help`.")
        raise InputError(f"{word}: no such command or file. {hint}")


def _explain(error: Exception) -> str:
    if isinstance(error, InspectorError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Use smaller inputs (--dim), or a part of the model (extract)."
    if isinstance(error, OSError):
        place = error.filename or "the output"
        return f"{place}: {error.strerror or error}. Mend that and try again."
    return (
        f"internal error, {type(error).__name__}: {error}. "
        f"Please report it, with the traceback that {DEBUG}=1 prints."
    )
