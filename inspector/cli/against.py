"""`--against`, which `draw` and `find` share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.cli.options import completes_paths, input_options, run_options
from inspector.cli.output import warn

if TYPE_CHECKING:
    from inspector.diff.results import Comparison
    from inspector.graph.model import Model


def add_against(parser: ArgumentParser, help: str) -> None:
    completes_paths(parser.add_argument("--against", metavar="OTHER", help=help))


def comparison_against(
    model: Model, args: Namespace, progress: Progress, static: bool = False
) -> Comparison | None:
    if args.against is None:
        return None
    from inspector.diff.compare import comparison_of
    from inspector.diff.options import CompareOptions

    options = CompareOptions(input_options(args), run_options(args), static=static)
    comparison = comparison_of(model, args.against, options, progress)
    if comparison.failure is not None:
        raise RunError(comparison.failure)
    warn(*comparison.warnings)
    return comparison
