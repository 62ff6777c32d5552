"""`list`: a line for each node."""

from argparse import ArgumentParser, Namespace

from inspector.cli import options
from inspector.cli.output import print_json, print_lines

HELP = "print a line for each node, with the types of its values"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_json(parser)
    options.add_input_options(parser)


def run(args: Namespace) -> int:
    from inspector.analysis.shapes import infer_shapes
    from inspector.base.collector import paused_collector
    from inspector.graph.loader import load
    from inspector.panels.model.listing import listing_lines
    from inspector.render.json import listing_json

    model = load(args.model)
    with paused_collector():
        shapes = infer_shapes(model, options.sizes(model, args))
        if args.json:
            print_json(listing_json(model, shapes))
        else:
            print_lines(listing_lines(model, shapes))
    return 0
