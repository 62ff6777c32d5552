"""`extract`: a part of a model, as a model of its own."""

from argparse import ArgumentParser, Namespace

from inspector.cli import options
from inspector.cli.output import save_and_report
from inspector.cli.targets import add_model_output

HELP = "cut out a runnable part of a model"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    add_model_output(parser)
    options.add_selectors(parser)
    options.add_input_options(parser)


def run(args: Namespace) -> int:
    from inspector.edit.extraction import extract_selection
    from inspector.graph.loader import load

    model = load(args.model)
    piece = extract_selection(model, options.selector(args), options.sizes(model, args))
    return save_and_report(piece, (), args)
