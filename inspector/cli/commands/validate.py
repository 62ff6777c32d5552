"""`validate`: whether a converted model, run by a driver, agrees with its ONNX source."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from inspector.cli import options
from inspector.cli.comparison import exit_code
from inspector.cli.output import print_json, print_panel, progress_bar, warn
from inspector.cli.tolerances import add_tolerances, tolerance_keywords

HELP = "check a converted model on another runtime, through a driver program"


def configure(parser: ArgumentParser) -> None:
    for flag, metavar, help in (
        ("--driver", "PROGRAM", "runs the converted model, such as onnx-inspector-circle"),
        ("--onnx", "MODEL", "the ONNX file that is right"),
        ("--circle", "CONVERTED", "the converted model, in any format that the driver reads"),
    ):
        options.completes_paths(
            parser.add_argument(flag, required=True, metavar=metavar, help=help)
        )
    parser.add_argument(
        "--layout",
        choices=("nhwc", "same"),
        default="nhwc",
        help="of the driver's inputs and outputs of rank 4 (default: nhwc)",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=300,
        metavar="S",
        help="seconds for one run of the driver (default: 300)",
    )
    options.add_json(parser)
    group = parser.add_argument_group("comparison")
    group.add_argument(
        "--judge", action="append", metavar="OUTPUT", help="go by this output alone; repeats"
    )
    for flag, metavar, help in (
        ("--labels", "FILE", "the true classes, for accuracy"),
        ("--postprocess", "FILE.py:FUNCTION", "turns outputs into boxes, scores and labels"),
    ):
        options.completes_paths(group.add_argument(flag, metavar=metavar, help=help))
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
