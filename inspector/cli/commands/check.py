"""`check`: what is wrong with a model."""

from argparse import ArgumentParser, Namespace

from inspector.cli import options
from inspector.cli.output import print_json, print_panel, progress_bar

HELP = "list what is wrong with a model"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--all", action="store_true", help="do not cut long lists of one kind")
    options.add_json(parser)
    target = parser.add_argument_group("what the target runtime accepts")
    options.add_count(target, "--max-opset", None, "its newest opset")
    options.add_path(target, "--allow-ops", "FILE", "its operators' names")
    help = "only sizes known before a run"
    target.add_argument("--static-shapes", action="store_true", help=help)
    options.add_input_options(parser)
    options.add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.runtime.process import warm_up

    warm_up()
    from inspector.panels.model.check import check_panel
    from inspector.render.json import check_json
    from inspector.tasks.check import check

    with progress_bar() as progress:
        result = check(
            args.model,
            max_opset=args.max_opset,
            allow_ops=args.allow_ops,
            static_shapes=args.static_shapes,
            **options.run_keywords(args),
            progress=progress,
        )
    if args.json:
        print_json(check_json(result))
    else:
        print_panel(check_panel(result, everything=args.all))
    return 0 if result.ok else 1
