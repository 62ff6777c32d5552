"""`run`: a model's outputs, or any of its tensors."""

from argparse import ArgumentParser, Namespace

from inspector.base.guard import ARCHIVE
from inspector.cli import options
from inspector.cli.output import note, print_json, print_panel, progress_bar, warn
from inspector.cli.targets import writes

HELP = "run a model, and print or save what it computes"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_repeated(parser, "--tensor", "NAME", "in place of the outputs; repeats")
    writes(parser.add_argument("-o", "--output", metavar="F.npz", help="save the values"), ARCHIVE)
    options.add_json(parser)
    options.add_input_options(parser)
    options.add_labels_and_steps(parser.add_argument_group("measuring and decoding"))
    options.add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.runtime.process import warm_up

    warm_up()
    from inspector.analysis.values.files import write_npz
    from inspector.graph.loader import load
    from inspector.panels.model.run import run_panel
    from inspector.render.json import run_json
    from inspector.tasks.run import run_and_describe

    model = load(args.model)
    with progress_bar() as progress:
        result = run_and_describe(
            model,
            args.tensor,
            options.input_options(args),
            options.run_options(args),
            progress,
            steps=args.steps,
            keeps_values=args.output is not None,
        )
    if args.output is not None:
        write_npz(args.output, result.values)
    if args.json:
        print_json(run_json(result))
    else:
        print_panel(run_panel(result))
    note(*result.notes)
    warn(*result.warnings)
    return 0
