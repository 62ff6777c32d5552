"""The flags that say when two outputs match."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

_FLAGS = {
    "--rtol": "relative tolerance (default: 1e-3)",
    "--atol": "absolute tolerance (default: 1e-4)",
    "--max-error": "judge by relative L2 distance instead, as suits quantised models",
    "--min-top1": "or by the share of rows, pixels or tokens whose best class agrees",
    "--max-kl": "or by their mean KL divergence, in nats",
    "--min-cosine": "or by their mean cosine, as suits embeddings",
    "--min-boxes": "or by the share of detections that have a partner",
    "--max-accuracy-drop": "or by the share of true labels that is lost",
}


def add_tolerances(parser: ArgumentParser, decodes: bool = False) -> None:
    group = parser.add_argument_group("tolerances", "OUTPUT=X sets one output's; each flag repeats")
    for flag, help in _FLAGS.items():
        group.add_argument(flag, action="append", type=_tolerance, metavar="[OUTPUT=]X", help=help)
    if decodes:
        help = "or by the word error rate of the candidate's text against the reference's"
        group.add_argument("--max-wer", type=float, metavar="X", help=help)


def tolerance_keywords(args: Namespace) -> dict[str, Any]:
    """Each by output name, with "*" for all the others."""
    keywords = (flag[2:].replace("-", "_") for flag in _FLAGS)
    return {name: dict(getattr(args, name) or ()) or None for name in keywords}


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
