"""`demo`: the terminal UI on the packaged sample."""

from argparse import ArgumentParser, Namespace

from inspector.cli.commands import open as open_command

HELP = "open a small digit classifier beside its int8 twin"
WELCOME = "This int8 model was badly calibrated. M repairs it, and V lists all culprits."
# A goal that a repair can meet, although it has only ten digits to go by.
MAX_ERROR = 0.05


def configure(parser: ArgumentParser) -> None:
    """It takes no arguments."""


def arguments() -> Namespace:
    from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL

    given = [SAMPLE_MODEL, SAMPLE_INT8, "--inputs", SAMPLE_INPUTS, "--max-error", MAX_ERROR]
    return Namespace(**vars(open_command.parsed(list(map(str, given)))), blame=True)


def run(args: Namespace) -> int:
    code = open_command.run(arguments(), WELCOME)
    # With no terminal it prints the diff. The pair differs on purpose, so that is no failure.
    return 0 if code == 1 else code
