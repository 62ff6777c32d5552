"""`cost`: what a model takes to run."""

from argparse import ArgumentParser, Namespace

from inspector.cli.options import (
    add_input_options,
    add_json,
    add_model,
    add_run_options,
    completes_paths,
    run_keywords,
)
from inspector.cli.output import print_json, print_panel, progress_bar

HELP = "count multiply-accumulates and memory, by operator and module"


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--profile", action="store_true", help="time it as onnxruntime runs it")
    completes_paths(
        parser.add_argument("--against", metavar="OTHER", help="a model to set beside it")
    )
    help = "list the layers: their types, kernels, clipping and errors"
    parser.add_argument("--layers", action="store_true", help=help)
    add_json(parser)
    add_input_options(parser)
    add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.tasks.cost import cost

    with progress_bar() as progress:
        result = cost(
            args.model,
            profile=args.profile,
            layers=args.layers,
            against=args.against,
            **run_keywords(args),
            progress=progress,
        )
    if args.json:
        print_json(result)
    else:
        from inspector.panels.model.cost import cost_panel

        print_panel(cost_panel(result))
    return 0
