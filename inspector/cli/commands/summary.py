"""`summary`: what a model holds."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from inspector.cli import options
from inspector.cli.output import print_json, print_panel, warn

HELP = "print the signature, counts and operators of a model"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    from inspector.analysis.summary import summarize
    from inspector.panels.model.summary import summary_panel
    from inspector.render.json import summary_json

    summary = summarize(args.model)
    if args.json:
        print_json(summary_json(summary))
    else:
        print_panel(summary_panel(replace(summary, warnings=())))
    warn(*summary.warnings)
    return 0
