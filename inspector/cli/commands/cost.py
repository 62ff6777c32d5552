"""`cost`: what a model takes to run."""

from argparse import ArgumentParser, Namespace

from inspector.cli import options
from inspector.cli.output import print_json, print_panel, progress_bar

HELP = "count multiply-accumulates and memory, by operator and module"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--profile", action="store_true", help="time it as onnxruntime runs it")
    options.add_path(parser, "--against", "OTHER", "a model to set beside it")
    help = "list the layers: their types, kernels, clipping and errors"
    parser.add_argument("--layers", action="store_true", help=help)
    options.add_json(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.panels.model.cost import cost_panel
    from inspector.tasks.cost import cost

    with progress_bar() as progress:
        result = cost(
            args.model,
            profile=args.profile,
            layers=args.layers,
            against=args.against,
            **options.run_keywords(args),
            progress=progress,
        )
    if args.json:
        print_json(result)
    else:
        print_panel(cost_panel(result))
    return 0
