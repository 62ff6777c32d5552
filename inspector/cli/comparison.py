"""The flags that say how two models are compared, which `diff` and `open` share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from inspector.cli.options import (
    add_labels_and_steps,
    add_settings,
    completes_paths,
    run_keywords,
)
from inspector.cli.tolerances import add_tolerances, tolerance_keywords

if TYPE_CHECKING:
    from inspector.diff.options import CompareOptions


# The flags that are keywords of `compare` just as they are.
_AS_GIVEN = (
    *("judge", "allow", "postprocess", "steps", "max_wer", "memory", "with_data"),
    *("candidate_runtime", "candidate_provider", "candidate_optimize"),
)


def add_comparison_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("comparison")
    group.add_argument(
        "--judge", action="append", metavar="OUTPUT", help="go by this output alone; repeats"
    )
    group.add_argument(
        "--allow",
        action="append",
        metavar="QUERY",
        help="judge the faults at these nodes by the tolerance, as they are meant; repeats",
    )
    add_labels_and_steps(group)
    completes_paths(
        group.add_argument(
            "--postprocess",
            metavar="FILE.py:FUNCTION",
            help="turns one sample's outputs into boxes, scores and labels",
        )
    )
    group.add_argument(
        "--map",
        action="append",
        type=_mapping,
        default=[],
        metavar="REF=CAND",
        help="pair two inputs, outputs or inner tensors; repeats",
    )
    group.add_argument(
        "--memory", metavar="SIZE", help="for activations, such as 2G; the rest go to disk"
    )
    help = "let a report or a reproducer hold your samples, their names and paths"
    group.add_argument("--with-data", action="store_true", help=help)
    help = "run the candidate on openvino, or through FILE.py:FUNCTION"
    completes_paths(group.add_argument("--candidate-runtime", metavar="RUNTIME", help=help))
    for flag, metavar in (("provider", "PROVIDER"), ("optimize", "LEVEL")):
        help = f"--{flag} for the candidate alone"
        group.add_argument(f"--candidate-{flag}", metavar=metavar, help=help)
    add_settings(group, "--candidate-provider-option", "--provider-option for the candidate alone")
    add_tolerances(parser, decodes=True)


def compare_options(args: Namespace, **own: Any) -> "CompareOptions":
    """`own` are the command's further keywords."""
    from inspector.diff.options import CompareOptions

    return CompareOptions.of(
        mapping=dict(args.map),
        candidate_provider_options=dict(args.candidate_provider_option) or None,
        **{name: getattr(args, name) for name in _AS_GIVEN},
        **run_keywords(args),
        **tolerance_keywords(args),
        **own,
    )


def exit_code(match: bool | None) -> int:
    """2 where neither a match nor a difference was shown."""
    return {True: 0, False: 1, None: 2}[match]


def _mapping(text: str) -> tuple[str, str]:
    reference, _, candidate = text.partition("=")
    if not (reference and candidate):
        raise ArgumentTypeError(f"{text!r} is not REF=CAND, such as logits=output_0")
    return reference, candidate
