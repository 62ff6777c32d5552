"""`repair`: the cheapest remedies with which a converted model meets a goal."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from inspector.base.guard import MODEL, Target
from inspector.base.progress import Cancelled
from inspector.cli import options
from inspector.cli.comparison import add_comparison_options, compare_options
from inspector.cli.output import note, print_json, print_panel, progress_bar, warn
from inspector.cli.targets import writes_several

HELP = "mend a converted model until it meets a goal, and keep its speed"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser, "reference", "the model that is right")
    options.add_model(parser, "candidate", "the converted model")
    add = parser.add_argument
    help = "the file to write, or for a folder the folder"
    writes_several(add("-o", "--output", required=True, metavar="F.onnx", help=help), _targets)
    add("--max-size", metavar="SIZE", help="the most that the result may take, such as 50M")
    help = "the most remedies, or groups of them, to try one by one (default: 128)"
    options.add_count(parser, "--trials", 128, help)
    options.add_json(parser)
    options.add_verbose(parser)
    add_comparison_options(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)


def _targets(path: str) -> list[Target]:
    """The files of a folder are guarded by the repair, which knows their names."""
    is_file = Path(path).suffix and not Path(path).is_dir() and path[-1] != "/"
    return [Target(path, MODEL)] if is_file else []


def run(args: Namespace) -> int:
    from inspector.runtime.process import warm_up

    warm_up()
    from inspector.diff.repair_goal import repair_to_goal
    from inspector.panels.diff.repair import repair_panel
    from inspector.render.json import repair_json

    settings = compare_options(args, trials=args.trials)
    try:
        with progress_bar() as progress:
            models = args.reference, args.candidate
            repair = repair_to_goal(*models, args.output, settings, args.max_size, progress)
    except (Cancelled, KeyboardInterrupt) as stop:
        note(*getattr(stop, "__notes__", ()))
        raise
    if args.json:
        print_json(repair_json(repair))
    else:
        print_panel(repair_panel(repair, on_command_line=True, verbose=args.verbose))
    warn(*repair.warnings)
    return 0 if repair.met else 1
