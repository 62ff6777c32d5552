"""`check`: what is wrong with a model."""

from argparse import ArgumentParser, Namespace

from inspector.cli.options import (
    add_input_options,
    add_json,
    add_model,
    add_run_options,
    completes_paths,
    run_keywords,
    whole_number,
)
from inspector.cli.output import print_json, print_panel, progress_bar

HELP = "list what is wrong with a model"


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--all", action="store_true", help="do not cut long lists of one kind")
    add_json(parser)
    target = parser.add_argument_group("what the target runtime accepts")
    target.add_argument("--max-opset", type=whole_number, metavar="N", help="its newest opset")
    completes_paths(target.add_argument("--allow-ops", metavar="FILE", help="its operators' names"))
    target.add_argument(
        "--static-shapes", action="store_true", help="only sizes known before a run"
    )
    add_input_options(parser)
    add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.runtime.process import warm_up

    warm_up()
    from inspector.tasks.check import check

    with progress_bar() as progress:
        result = check(
            args.model,
            max_opset=args.max_opset,
            allow_ops=args.allow_ops,
            static_shapes=args.static_shapes,
            **run_keywords(args),
            progress=progress,
        )
    if args.json:
        from inspector.render.json.tasks import check_json

        print_json(check_json(result))
    else:
        from inspector.panels.model.check import check_panel

        print_panel(check_panel(result, everything=args.all))
    return 0 if result.ok else 1
