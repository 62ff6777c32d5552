"""`demo`: the terminal UI on the packaged sample."""

from argparse import ArgumentParser, Namespace

from inspector.cli.commands import open as open_command

HELP = "open a small digit classifier beside its int8 twin"
WELCOME = "This int8 model was badly calibrated. M repairs it, and V lists all culprits."
# A goal that a repair can meet, although it has only ten digits to go by.
MAX_ERROR = 0.05


def configure(parser: ArgumentParser) -> None:
    """It takes no arguments."""


def run(args: Namespace) -> int:
    from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL

    parser = ArgumentParser()
    open_command.configure(parser)
    arguments = [str(SAMPLE_MODEL), str(SAMPLE_INT8), "--inputs", str(SAMPLE_INPUTS)]
    arguments += ["--max-error", str(MAX_ERROR)]
    code = open_command.run(parser.parse_args(arguments, Namespace(blame=True)), WELCOME)
    # With no terminal it prints the diff. The pair differs on purpose, so that is no failure.
    return 0 if code == 1 else code
