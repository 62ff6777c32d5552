"""Runs both models as they are, and judges their outputs."""

from dataclasses import dataclass
from typing import Any

from inspector.base.progress import Progress
from inspector.diff.interface import Interface, aligned
from inspector.diff.outputs import compare_output, value_error, values_match
from inspector.diff.results import OutputPair
from inspector.diff.sides import Side
from inspector.diff.tolerances import Tolerances
from inspector.runtime.runs import run_skeleton


@dataclass(frozen=True)
class Verdict:
    match: bool
    outputs: tuple[OutputPair, ...]
    worst: int
    failing_samples: int
    # Each model's outputs on the worst sample.
    expected: dict[str, Any]
    got: dict[str, Any]


def judge(
    reference: Side,
    candidate: Side,
    interface: Interface,
    tolerances: Tolerances,
    progress: Progress,
) -> Verdict:
    expected, got = (
        run_skeleton(side.skeleton, side.samples, side.options, progress)
        for side in (reference, candidate)
    )
    outputs = []
    # For each sample: whether it fails, and its largest error.
    badness = [(False, 0.0)] * len(expected)
    for link in interface.outputs:
        tolerance = tolerances.of(link.reference)
        values = [
            (ours[link.reference], aligned(link, ours[link.reference], theirs[link.candidate]))
            for ours, theirs in zip(expected, got, strict=True)
        ]
        moved = values[0][1] is not got[0][link.candidate]
        pair = compare_output(
            link.reference,
            link.candidate,
            values,
            tolerance,
            paired_by=link.paired_by,
            axes=link.axes if moved else None,
        )
        outputs.append(pair)
        if len(values) > 1:
            badness = [
                (fails or not values_match(*both, tolerance), max(error, value_error(*both)))
                for (fails, error), both in zip(badness, values, strict=True)
            ]
    worst = badness.index(max(badness))
    return Verdict(
        match=interface.complete and all(pair.match for pair in outputs),
        outputs=tuple(outputs),
        worst=worst,
        failing_samples=sum(fails for fails, _ in badness),
        expected=expected[worst],
        got=got[worst],
    )
