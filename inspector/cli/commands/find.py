"""`find`: the nodes and tensors that fit a query."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter

from inspector.analysis.query import QUERY_HELP
from inspector.cli import options
from inspector.cli.comparison import comparison_against
from inspector.cli.output import print_json, print_lines, progress_bar

HELP = "search nodes and tensors by name, operator, type, size or error"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("query", nargs="+", metavar="QUERY", help="conditions that must all hold")
    options.add_path(parser, "--against", "OTHER", "a model to compare with, for `error`")
    options.add_json(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "conditions (quote > and *; put -- before a leading minus):\n" + "\n".join(
        f"  {example:<16}{meaning}" for example, meaning in QUERY_HELP
    )


def run(args: Namespace) -> int:
    from inspector.analysis.search import find
    from inspector.base.collector import paused_collector
    from inspector.graph.loader import load
    from inspector.panels.model.matches import match_lines
    from inspector.render.json import matches_json

    model = load(args.model)
    with progress_bar() as progress:
        comparison = comparison_against(model, args, progress)
    errors = None
    if comparison is not None:
        errors = {name: pair.error for name, pair in comparison._pairs_by_address(False).items()}
    with paused_collector():
        dims = options.sizes(model, args)
        matches = find(model, " ".join(args.query), dims=dims, errors=errors)
        if args.json:
            print_json(matches_json(matches))
        else:
            print_lines(match_lines(matches))
    return 0
