"""`extract`: a part of a model, as a model of its own."""

from argparse import ArgumentParser, Namespace

from inspector.cli.options import (
    add_input_options,
    add_model,
    add_selectors,
    input_options,
    selector,
)
from inspector.cli.written_model import add_model_output, save_and_report

HELP = "cut out a runnable part of a model"


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_model_output(parser)
    add_selectors(parser)
    add_input_options(parser)


def run(args: Namespace) -> int:
    from inspector.edit.extraction import extract_selection
    from inspector.graph.loader import load
    from inspector.tasks.sizes import given_dims

    model = load(args.model)
    part = extract_selection(model, selector(args), given_dims(model, input_options(args)))
    return save_and_report(part, (), args)
