"""`draw`: a picture of a model or of a part."""

from argparse import ArgumentParser, Namespace

import inspector
from inspector.base.files import write_atomically
from inspector.base.text import plural, visible
from inspector.cli import options
from inspector.cli.comparison import comparison_against
from inspector.cli.output import output_width, print_json, print_rich, progress_bar
from inspector.cli.targets import writes
from inspector.panels.drawing.choices import COLOUR_CHOICES, MAX_BOXES, TIME_LIMIT

HELP = "draw a folded overview, or a part, as text, SVG, PNG or DOT"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model(parser)
    help = "a .svg, .png or .dot to write; without it, text is printed"
    writes(add("-o", "--output", metavar="FILE", help=help), None)
    help = "fold modules to stay within this (default: %(default)s)"
    options.add_count(parser, "--max-boxes", MAX_BOXES, help)
    help = "set it in up to N columns (default: as suits its depth)"
    options.add_count(parser, "--columns", None, help)
    for flag, verb in (("--unfold", "open"), ("--fold", "shut")):
        help = f"{verb} a module, by path or glob; repeats"
        options.add_repeated(parser, flag, "MODULE", help, default=[])
    add("--plumbing", action="store_true", help="also draw constants and shape arithmetic")
    help = "%(choices)s (default: kind)"
    add("--colour-by", choices=COLOUR_CHOICES, default="kind", metavar="WHAT", help=help)
    help = "colour the culprits and errors of a comparison with this model"
    options.add_path(parser, "--against", "OTHER", help)
    add("--side-by-side", action="store_true", help="draw that model too, with partners aligned")
    add("--static", action="store_true", help="side by side, by structure and weights, with no run")
    help = "the seconds that layout may take (default: %(default)g)"
    add("--timeout", type=float, default=TIME_LIMIT, metavar="S", help=help)
    options.add_json(parser)
    options.add_selectors(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)


def run(args: Namespace) -> int:
    from rich.console import Group

    from inspector.graph.loader import load
    from inspector.panels.drawing.composition import compose
    from inspector.panels.drawing.options import DrawOptions
    from inspector.render.diagram.diagram import diagram_lines
    from inspector.render.drawing.dot import caption_notes
    from inspector.render.drawing.drawing import export, picture_format

    kind = None if args.output is None else picture_format(args.output)
    model = load(args.model)
    with progress_bar() as progress:
        figures = None
        if args.colour_by != "kind":
            is_timed, keywords = args.colour_by == "time", options.run_keywords(args)
            figures = inspector.cost(model, profile=is_timed, progress=progress, **keywords)
        wanted = DrawOptions(
            selector=options.selector(args),
            max_boxes=args.max_boxes,
            columns=args.columns,
            plumbing=args.plumbing,
            unfolded=args.unfold,
            folded=args.fold,
            colour_by=args.colour_by,
            dims=options.sizes(model, args),
            timeout=args.timeout,
            comparison=comparison_against(model, args, progress, args.static),
            side_by_side=args.side_by_side or args.static,
            text_width=None if kind else output_width(),
            cost=figures,
        )
        figure = compose(model, wanted, progress)
        if kind is not None:
            write_atomically(args.output, export(figure, kind, args.timeout, progress))
    lines = [] if kind else diagram_lines(figure, output_width())
    if args.json:
        notes = caption_notes(figure) if kind else figure.notes
        text = {} if kind else {"text": "\n".join(line.plain.rstrip() for line in lines)}
        print_json({"path": args.output, "boxes": len(figure.boxes), "notes": notes, **text})
    elif kind is None:
        print_rich(Group(*lines))
    else:
        boxes = plural(len(figure.boxes), "box", "boxes")
        print(visible(f"Wrote {args.output}: {boxes} for {figure.notes[0]}."))
    return 0
