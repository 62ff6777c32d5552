"""`show`: one tensor or node."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from inspector.base.errors import InputError
from inspector.base.guard import ARRAY
from inspector.cli import options
from inspector.cli.output import note, output_width, print_json, print_panel, progress_bar, warn
from inspector.cli.targets import writes

if TYPE_CHECKING:
    from inspector.analysis.values.tensor import TensorValues
    from inspector.base.progress import Progress
    from inspector.graph.model import Model
    from inspector.tasks.detail import Detail

HELP = "print one tensor or node, with its statistics or values"
_NUMBER_WIDTH = 11


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("name", metavar="NAME", help="a tensor, a node, or a node's id such as @12")
    parser.add_argument("--run", action="store_true", help="run the model, for computed values")
    help = "add a histogram, a heat map and the numbers, such as --values '0, :8'"
    parser.add_argument("--values", nargs="?", const="", metavar="SLICE", help=help)
    writes(parser.add_argument("-o", "--output", metavar="F.npy", help="save the values"), ARRAY)
    options.add_json(parser)
    options.add_input_options(parser)
    options.add_run_options(parser)


def run(args: Namespace) -> int:
    from inspector.analysis.values.files import save_npy
    from inspector.graph.loader import load
    from inspector.render.json import detail_json
    from inspector.tasks.detail import detail_of

    wants_values = args.values is not None or args.output is not None
    model = load(args.model)
    with progress_bar() as progress:
        run_options = options.run_options(args) if args.run or wants_values else None
        detail = detail_of(model, args.name, options.input_options(args), run_options, progress)
        values = _values(detail, progress) if wants_values else None
        if values is not None and args.output is not None:
            save_npy(values, args.output, progress)
    if args.json:
        print_json(detail_json(detail))
    else:
        _print_text(model, detail, None if args.values is None else values, args.values)
    note(*detail.notes)
    warn(*detail.warnings)
    return 0


def _values(detail: Detail, progress: Progress) -> TensorValues:
    from inspector.analysis.values.tensor import tensor_values
    from inspector.graph.node import Node

    item = detail.item
    tensors = [t for t in item.outputs if t.name] if isinstance(item, Node) else [item]
    if len(tensors) != 1:
        names = ", ".join(repr(tensor.name) for tensor in tensors[:5])
        raise InputError(f"{item.name!r} has {len(tensors)} outputs. Name a tensor: {names}")
    return tensor_values(tensors[0], detail.computed, progress)


def _print_text(model: Model, detail: Detail, values: TensorValues | None, index: str) -> None:
    from inspector.graph.node import Node
    from inspector.panels.model.detail import node_panel, tensor_panel
    from inspector.panels.values.viewer import values_panel

    item = detail.item
    # Made first, so that a bad slice prints nothing else.
    columns = max(2, output_width() // _NUMBER_WIDTH - 1)
    viewer = None if values is None else values_panel(values, index, columns)
    if isinstance(item, Node):
        print_panel(node_panel(model, item, detail.shapes, detail.stats))
    else:
        stats = None if viewer else detail.stats.get(item.name)
        print_panel(tensor_panel(model, item, detail.shapes, stats))
    if viewer is not None:
        print()
        print_panel(viewer)
