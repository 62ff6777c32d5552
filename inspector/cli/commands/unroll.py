"""`unroll`: RNN, LSTM and GRU nodes become plain operators."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from inspector.cli import options
from inspector.cli.output import progress_bar, save_and_report
from inspector.cli.targets import add_model_output

HELP = "write RNN, LSTM and GRU nodes out as plain operators"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    add_model_output(parser, replaces="model")
    help = "RNN, LSTM or GRU; repeats (default: all three)"
    options.add_repeated(parser, "--op", "OP", help, type=str.upper)
    options.add_input_options(parser)


def run(args: Namespace) -> int:
    from inspector.edit.recurrent.layers import RECURRENT_OPS, unroll_nodes
    from inspector.graph.loader import load
    from inspector.tasks.sizes import given_dims

    model = load(args.model)
    # --dim may also name a length that depends on data, which no input has.
    dims = given_dims(model, replace(options.input_options(args), dims={})) | dict(args.dim)
    with progress_bar() as progress:
        result = unroll_nodes(model, args.op or RECURRENT_OPS, dims, progress)
    return save_and_report(result.model, result.changes, args)
