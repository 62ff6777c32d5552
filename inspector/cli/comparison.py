"""The flags that say how two models are compared, and when their outputs match."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.cli import options
from inspector.cli.output import warn

if TYPE_CHECKING:
    from inspector.diff.options import CompareOptions
    from inspector.diff.results import Comparison
    from inspector.graph.model import Model

# The flags that are keywords of `compare` just as they are.
_AS_GIVEN = (
    *("judge", "allow", "postprocess", "steps", "max_wer", "memory", "with_data"),
    *("candidate_runtime", "candidate_provider", "candidate_optimize"),
)
_TOLERANCES = {
    "--rtol": "relative tolerance (default: 1e-3)",
    "--atol": "absolute tolerance (default: 1e-4)",
    "--max-error": "judge by relative L2 distance instead, as suits quantised models",
    "--min-top1": "or by the share of rows, pixels or tokens whose best class agrees",
    "--max-kl": "or by their mean KL divergence, in nats",
    "--min-cosine": "or by their mean cosine, as suits embeddings",
    "--min-boxes": "or by the share of detections that have a partner",
    "--max-accuracy-drop": "or by the share of true labels that is lost",
}


def add_comparison_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("comparison")
    options.add_repeated(group, "--judge", "OUTPUT", "go by this output alone; repeats")
    help = "judge the faults at these nodes by the tolerance, as they are meant; repeats"
    options.add_repeated(group, "--allow", "QUERY", help)
    options.add_labels_and_steps(group)
    help = "turns one sample's outputs into boxes, scores and labels"
    options.add_path(group, "--postprocess", "FILE.py:FUNCTION", help)
    help = "pair two inputs, outputs or inner tensors; repeats"
    options.add_repeated(group, "--map", "REF=CAND", help, type=_mapping, default=[])
    help = "for activations, such as 2G; the rest go to disk"
    group.add_argument("--memory", metavar="SIZE", help=help)
    help = "let a report or a reproducer hold your samples, their names and paths"
    group.add_argument("--with-data", action="store_true", help=help)
    help = "run the candidate on openvino, or through FILE.py:FUNCTION"
    options.add_path(group, "--candidate-runtime", "RUNTIME", help)
    for flag, metavar in (("provider", "PROVIDER"), ("optimize", "LEVEL")):
        help = f"--{flag} for the candidate alone"
        group.add_argument(f"--candidate-{flag}", metavar=metavar, help=help)
    help = "--provider-option for the candidate alone"
    options.add_settings(group, "--candidate-provider-option", help)
    add_tolerances(parser, decodes=True)


def add_tolerances(parser: ArgumentParser, decodes: bool = False) -> None:
    group = parser.add_argument_group("tolerances", "OUTPUT=X sets one output's; each flag repeats")
    for flag, help in _TOLERANCES.items():
        options.add_repeated(group, flag, "[OUTPUT=]X", help, type=_tolerance)
    if decodes:
        help = "or by the word error rate of the candidate's text against the reference's"
        group.add_argument("--max-wer", type=float, metavar="X", help=help)


def tolerance_keywords(args: Namespace) -> dict[str, Any]:
    """Each by output name, with "*" for all the others."""
    keywords = (flag[2:].replace("-", "_") for flag in _TOLERANCES)
    return {name: dict(getattr(args, name) or ()) or None for name in keywords}


def compare_options(args: Namespace, **own: Any) -> CompareOptions:
    """`own` are the command's further keywords."""
    from inspector.diff.options import CompareOptions

    return CompareOptions.of(
        mapping=dict(args.map),
        candidate_provider_options=dict(args.candidate_provider_option) or None,
        **{name: getattr(args, name) for name in _AS_GIVEN},
        **options.run_keywords(args),
        **tolerance_keywords(args),
        **own,
    )


def comparison_against(
    model: Model, args: Namespace, progress: Progress, static: bool = False
) -> Comparison | None:
    """For `--against`, which `draw` and `find` share."""
    if args.against is None:
        return None
    from inspector.diff.compare import comparison_of
    from inspector.diff.options import CompareOptions

    settings = CompareOptions(options.input_options(args), options.run_options(args), static=static)
    comparison = comparison_of(model, args.against, settings, progress)
    if comparison.failure is not None:
        raise RunError(comparison.failure)
    warn(*comparison.warnings)
    return comparison


def exit_code(match: bool | None) -> int:
    """2 where neither a match nor a difference was shown."""
    return {True: 0, False: 1, None: 2}[match]


def _mapping(text: str) -> tuple[str, str]:
    reference, _, candidate = text.partition("=")
    if not (reference and candidate):
        raise ArgumentTypeError(f"{text!r} is not REF=CAND, such as logits=output_0")
    return reference, candidate


def _tolerance(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        value = float(number)
    except ValueError:
        value = -1
    if not value >= 0:
        raise ArgumentTypeError(
            f"{text!r} is not a number of 0 or more, such as 0.01 or logits=0.1"
        )
    return name or "*", value
