"""`diff`: whether two models give the same numbers, and what is to blame if not."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from inspector.base.errors import InputError, RunError
from inspector.base.folders import TABLE_SUFFIXES
from inspector.base.guard import MODEL, PAGE, reproducer_targets
from inspector.base.meanwhile import importing, meanwhile
from inspector.cli import options
from inspector.cli.comparison import add_comparison_options, compare_options, exit_code
from inspector.cli.output import (
    erase_progress,
    note,
    print_json,
    print_lines,
    print_panel,
    progress_bar,
    warn,
)
from inspector.cli.targets import writes, writes_several

if TYPE_CHECKING:
    from inspector.base.progress import Progress
    from inspector.diff.results import Comparison, Repair, Reproducer
    from inspector.panels.parts import Panel, Part, Words

HELP = "compare two models, and name the nodes that are to blame"
_PRINTING = ("rich.console", "inspector.panels.diff.comparison", "inspector.render.text.panels")


def configure(parser: ArgumentParser) -> None:
    options.add_model(
        parser,
        "reference",
        "the model that is right, an .npz of its tensors, or FILE.py:FUNCTION that returns a "
        "PyTorch module",
    )
    options.add_model(parser, "candidate", "the converted model, or an .npz of named tensors")
    parser.add_argument("--static", action="store_true", help="compare structure and weights only")
    options.add_json(parser)
    options.add_verbose(parser)
    _add_blame_options(parser)
    add_comparison_options(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)


def _add_blame_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("blame and repair")
    group.add_argument(
        "--blame",
        action="store_true",
        help="restore each culprit, to measure the harm that it does",
    )
    group.add_argument(
        "--trials",
        type=options.whole_number,
        default=128,
        metavar="N",
        help="the most culprits that --blame tries (default: 128); 0 also spares the quick ranking",
    )
    group.add_argument(
        "--repair",
        type=options.whole_number,
        metavar="K",
        help="write the candidate to -o with the K most harmful regions restored",
    )
    add = group.add_argument
    writes(add("-o", "--output", metavar="F.onnx", help="where --repair writes"), MODEL)
    help = "write the top culprit as two small models with their inputs"
    writes_several(add("--reproducer", metavar="DIR", help=help), reproducer_targets)
    help = "write a page that stands alone, for a bug report"
    writes(add("--report", metavar="F.html", help=help), PAGE)


def run(args: Namespace) -> int:
    _check(args)
    if not args.static:
        from inspector.runtime.process import warm_up

        warm_up()
    repair = reproducer = None
    printer = _Printer(args.json)
    printing = () if args.json else map(importing, _PRINTING)
    with progress_bar() as progress, meanwhile(*printing):
        comparison = _compare(args, progress, printer.early)
    # The report is printed first: it is worth having even if a file cannot be written.
    comparison = _reported(comparison, args, printer)
    with progress_bar() as progress:
        if comparison.culprits and args.repair is not None:
            repair = comparison.repair(args.repair, args.output, progress=progress)
        if comparison.culprits and args.reproducer is not None:
            reproducer = comparison.write_reproducer(args.reproducer, progress=progress)
        if args.report is not None:
            from inspector.render.html.report import write_report

            write_report(comparison, args.report, progress)
    if args.json:
        _print_json(comparison, repair, reproducer)
    else:
        _print_written(repair, reproducer)
    if comparison.failure is not None:
        raise RunError(comparison.failure)
    if not comparison.culprits and (args.repair or args.reproducer):
        note("There is no culprit, so no model was written.")
    return exit_code(comparison.match)


def _check(args: Namespace) -> None:
    """All that can be refused before the slow work."""
    if (args.repair is None) != (args.output is None):
        raise InputError("--repair K and -o F.onnx go together. Give both.")
    if args.repair == 0:
        raise InputError("--repair 0: restores nothing. Give 1 or more.")
    needs_run = args.blame or args.repair or args.reproducer
    if needs_run and (args.static or args.candidate.lower().endswith((".npz", *TABLE_SUFFIXES))):
        other = "--static" if args.static else "saved values"
        raise InputError(f"--blame, --repair and --reproducer run two models. Leave out {other}.")


def _compare(
    args: Namespace, progress: Progress, on_mismatch: Callable[[Comparison], None]
) -> Comparison:
    from inspector.diff.compare import comparison_of

    blame = args.blame or args.repair is not None
    settings = compare_options(args, static=args.static, blame=blame, trials=args.trials)
    settings = replace(settings, reproduces=args.reproducer is not None)
    return comparison_of(args.reference, args.candidate, settings, progress, on_mismatch)


class _Printer:
    """It prints the report piece by piece, and no part of the verdict twice."""

    def __init__(self, is_silent: bool) -> None:
        self._is_silent = is_silent
        self._told: Panel | None = None

    def early(self, comparison: Comparison) -> None:
        from inspector.panels.diff.comparison import verdict_panel

        panel = verdict_panel(comparison)
        self.verdict(panel if comparison.outputs else replace(panel, parts=()))

    def verdict(self, panel: Panel) -> None:
        told, self._told = self._told, panel
        if told is None:
            self.show(panel.parts, panel.title)
        else:
            self.show([part for part in panel.parts if part not in told.parts])

    def show(self, parts: Sequence[Part], title: Words = "") -> None:
        from inspector.panels.parts import Panel

        if (title or parts) and not self._is_silent:
            erase_progress()
            print_panel(Panel(title, tuple(parts)))
            sys.stdout.flush()


def _reported(comparison: Comparison, args: Namespace, printer: _Printer) -> Comparison:
    """Prints the report, and gives the comparison ranked. The verdict does not wait for that."""
    from inspector.panels.diff.comparison import sections

    printer.verdict(sections(comparison).verdict)
    with progress_bar() as progress:
        comparison = comparison._investigation.ranked(progress)
    report = sections(comparison, args.verbose)
    printer.show(report.findings)
    warn(*(comparison.warnings if comparison.failure is None else ()))
    printer.show(report.steps)
    return comparison


def _print_written(repair: Repair | None, reproducer: Reproducer | None) -> None:
    if repair is None and reproducer is None:
        return
    from inspector.panels.diff.repair import repair_panel, reproducer_panel
    from inspector.panels.parts import Line

    if repair is not None:
        print()
        print_panel(repair_panel(repair))
    if reproducer is not None:
        print()
        print_panel(replace(reproducer_panel(reproducer), parts=()))
        # Unwrapped, so that the command can be pasted.
        print_lines([Line(reproducer.command)])
        warn(*reproducer.warnings)


def _print_json(
    comparison: Comparison, repair: Repair | None, reproducer: Reproducer | None
) -> None:
    from inspector.render.json import comparison_json, repair_json, reproducer_json

    written = {
        "repair": repair and repair_json(repair),
        "reproducer": reproducer and reproducer_json(reproducer),
    }
    print_json(comparison_json(comparison) | written)
