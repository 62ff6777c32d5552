"""`draw`: a picture of a model or of a part."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from inspector.base.progress import Progress
from inspector.base.text import plural, visible
from inspector.cli import options
from inspector.cli.against import add_against, comparison_against
from inspector.cli.output import print_json, progress_bar
from inspector.cli.targets import writes
from inspector.panels.drawing.choices import COLOUR_CHOICES, MAX_BOXES, TIME_LIMIT

if TYPE_CHECKING:
    from inspector.graph.model import Model
    from inspector.tasks.cost import Cost

HELP = "draw a folded overview, or a part, as SVG, PNG or DOT"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    output = parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .svg, .png or .dot to write"
    )
    writes(output, None)
    parser.add_argument(
        "--max-boxes",
        type=options.whole_number,
        default=MAX_BOXES,
        metavar="N",
        help="fold modules to stay within this (default: %(default)s)",
    )
    parser.add_argument(
        "--columns",
        type=options.whole_number,
        metavar="N",
        help="set it in up to N columns (default: as suits its depth)",
    )
    for flag, verb in (("--unfold", "open"), ("--fold", "shut")):
        help = f"{verb} a module, by path or glob; repeats"
        parser.add_argument(flag, action="append", default=[], metavar="MODULE", help=help)
    parser.add_argument(
        "--plumbing", action="store_true", help="also draw constants and shape arithmetic"
    )
    parser.add_argument(
        "--colour-by",
        choices=COLOUR_CHOICES,
        default="kind",
        metavar="WHAT",
        help="%(choices)s (default: kind)",
    )
    add_against(parser, "colour the culprits and errors of a comparison with this model")
    parser.add_argument(
        "--timeout",
        type=float,
        default=TIME_LIMIT,
        metavar="S",
        help="the seconds that layout may take (default: %(default)g)",
    )
    options.add_json(parser)
    options.add_selectors(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.base.files import write_atomically
    from inspector.graph.loader import load
    from inspector.panels.drawing.composition import compose
    from inspector.panels.drawing.options import DrawOptions
    from inspector.render.drawing.drawing import export, picture_format
    from inspector.tasks.sizes import given_dims

    kind = picture_format(args.output)
    model = load(args.model)
    with progress_bar() as progress:
        wanted = DrawOptions(
            selector=options.selector(args),
            max_boxes=args.max_boxes,
            columns=args.columns,
            plumbing=args.plumbing,
            unfolded=args.unfold,
            folded=args.fold,
            colour_by=args.colour_by,
            dims=given_dims(model, options.input_options(args)),
            timeout=args.timeout,
            comparison=comparison_against(model, args, progress),
            cost=_cost(model, args, progress),
        )
        figure = compose(model, wanted, progress)
        write_atomically(args.output, export(figure, kind, args.timeout, progress))
    if args.json:
        print_json({"path": args.output, "boxes": len(figure.boxes), "notes": figure.notes})
    else:
        boxes = plural(len(figure.boxes), "box", "boxes")
        print(visible(f"Wrote {args.output}: {boxes} for {figure.notes[0]}."))
    return 0


def _cost(model: Model, args: Namespace, progress: Progress) -> Cost | None:
    if args.colour_by == "kind":
        return None
    from inspector.tasks.cost import cost

    inputs = options.input_options(args)
    return cost(
        model,
        inputs.dims,
        profile=args.colour_by == "time",
        inputs=inputs.source,
        seed=inputs.seed,
        **options.run_keywords(args),
        progress=progress,
    )
