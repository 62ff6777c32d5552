"""`validate`: whether a converted model, run by a driver, agrees with its ONNX source."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from inspector.cli import options
from inspector.cli.comparison import add_tolerances, exit_code, tolerance_keywords
from inspector.cli.output import print_json, print_panel, progress_bar, warn

HELP = "check a converted model on another runtime, through a driver program"


def configure(parser: ArgumentParser) -> None:
    for flag, metavar, help in (
        ("--driver", "PROGRAM", "runs the converted model, such as onnx-inspector-circle"),
        ("--onnx", "MODEL", "the ONNX file that is right"),
        ("--circle", "CONVERTED", "the converted model, in any format that the driver reads"),
    ):
        options.add_path(parser, flag, metavar, help, required=True)
    help = "of the driver's inputs and outputs of rank 4 (default: nhwc)"
    parser.add_argument("--layout", choices=("nhwc", "same"), default="nhwc", help=help)
    help = "seconds for one run of the driver (default: 300)"
    parser.add_argument("--timeout", type=float, default=300, metavar="S", help=help)
    options.add_json(parser)
    group = parser.add_argument_group("comparison")
    options.add_repeated(group, "--judge", "OUTPUT", "go by this output alone; repeats")
    options.add_path(group, "--labels", "FILE", "the true classes, for accuracy")
    help = "turns outputs into boxes, scores and labels"
    options.add_path(group, "--postprocess", "FILE.py:FUNCTION", help)
    add_tolerances(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.runtime.process import warm_up

    warm_up()

    from inspector.panels.diff.validation import validation_panel
    from inspector.tasks.validate import validate

    with progress_bar() as progress:
        validation = validate(
            args.onnx,
            args.circle,
            args.driver,
            layout=args.layout,
            timeout=args.timeout,
            judge=args.judge,
            postprocess=args.postprocess,
            **tolerance_keywords(args),
            **options.run_keywords(args),
            progress=progress,
        )
    if args.json:
        print_json(validation)
    else:
        print_panel(validation_panel(replace(validation, warnings=())))
    warn(*validation.warnings)
    return exit_code(validation.match)
