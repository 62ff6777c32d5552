"""`find`: the nodes and tensors that fit a query."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter

from inspector.analysis.query import QUERY_HELP
from inspector.cli.against import add_against, comparison_against
from inspector.cli.options import (
    add_input_options,
    add_json,
    add_model,
    add_run_options,
    input_options,
)
from inspector.cli.output import print_json, print_lines, progress_bar

HELP = "search nodes and tensors by name, operator, type, size or error"


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("query", nargs="+", metavar="QUERY", help="conditions that must all hold")
    add_against(parser, "a model to compare with, for `error`")
    add_json(parser)
    add_input_options(parser)
    add_run_options(parser)
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "conditions (quote > and *; put -- before a leading minus):\n" + "\n".join(
        f"  {example:<16}{meaning}" for example, meaning in QUERY_HELP
    )


def run(args: Namespace) -> int:
    from inspector.analysis.search import find
    from inspector.base.collector import paused_collector
    from inspector.graph.loader import load
    from inspector.panels.model.matches import match_lines
    from inspector.render.json.tasks import matches_json
    from inspector.tasks.sizes import given_dims

    model = load(args.model)
    with progress_bar() as progress:
        comparison = comparison_against(model, args, progress)
    errors = None if comparison is None else {p.reference: p.error for p in comparison.pairs}
    with paused_collector():
        dims = given_dims(model, input_options(args))
        matches = find(model, " ".join(args.query), dims=dims, errors=errors)
        if args.json:
            print_json(matches_json(matches))
        else:
            print_lines(match_lines(matches))
    return 0
