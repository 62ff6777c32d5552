"""`summary`: what a model holds."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from inspector.cli.options import add_json, add_model
from inspector.cli.output import print_json, print_panel, warn

HELP = "print the signature, counts and operators of a model"


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    from inspector.analysis.summary import summarize

    summary = summarize(args.model)
    if args.json:
        from inspector.render.json.model import summary_json

        print_json(summary_json(summary))
    else:
        from inspector.panels.model.summary import summary_panel

        print_panel(summary_panel(replace(summary, warnings=())))
    warn(*summary.warnings)
    return 0
