"""`unroll`: RNN, LSTM and GRU nodes become plain operators."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from inspector.cli.options import add_input_options, add_model, input_options
from inspector.cli.output import progress_bar
from inspector.cli.written_model import add_model_output, save_and_report

HELP = "write RNN, LSTM and GRU nodes out as plain operators"


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_model_output(parser, replaces="model")
    parser.add_argument(
        "--op",
        action="append",
        type=str.upper,
        metavar="OP",
        help="RNN, LSTM or GRU; repeats (default: all three)",
    )
    add_input_options(parser)


def run(args: Namespace) -> int:
    from inspector.edit.recurrent.layers import RECURRENT_OPS, unroll_nodes
    from inspector.graph.loader import load
    from inspector.tasks.sizes import given_dims

    model = load(args.model)
    # --dim may also name a length that depends on data, which no input has.
    dims = given_dims(model, replace(input_options(args), dims={})) | dict(args.dim)
    with progress_bar() as progress:
        result = unroll_nodes(model, args.op or RECURRENT_OPS, dims, progress)
    return save_and_report(result.model, result.changes, args)
