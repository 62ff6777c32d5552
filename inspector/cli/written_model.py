"""What the commands that write a model share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from inspector.base.guard import MODEL
from inspector.cli.options import add_json
from inspector.cli.output import print_json, print_panel, progress_bar
from inspector.cli.targets import writes

if TYPE_CHECKING:
    from inspector.graph.model import Model


def add_model_output(parser: ArgumentParser, replaces: str = "") -> None:
    """`replaces` is the argument whose file the result may take the place of."""
    output = parser.add_argument(
        "-o", "--output", required=True, metavar="FILE.onnx", help="the model to write"
    )
    writes(output, MODEL, replaces)
    add_json(parser)


def save_and_report(model: Model, changes: Sequence[str], args: Namespace) -> int:
    from inspector.analysis.summary import summarize

    summary = summarize(model)
    with progress_bar() as progress:
        model.save(args.output, progress=progress)
    if args.json:
        from inspector.render.json.tasks import written_json

        print_json(written_json(args.output, summary, changes))
    else:
        from inspector.panels.model.edits import written_panel

        print_panel(written_panel(args.output, summary, changes))
    return 0
