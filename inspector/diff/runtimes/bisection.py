"""The fewest steps that still go wrong together."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from inspector.runtime.flow import Flow, Step
from inspector.runtime.foreign.excerpts import Steps

# Leaving out one step costs a load of the model.
_MOST_LEFT_OUT = 24


def running_order(flow: Flow) -> Steps:
    """All steps, with each that makes a constant just before its first reader."""
    order: dict[Step, None] = {}
    for step in (*flow.varying_steps, *flow.steps):
        order.update(dict.fromkeys(with_constants(flow, step)))
    return tuple(order)


def with_constants(flow: Flow, step: Step) -> Steps:
    """A step, after those that make its weights."""
    return tuple(flow.ancestors(step.outputs[:1], flow.varying.__contains__)[0])


def fewest_steps(steps: Steps, is_wrong: Callable[[Steps], bool]) -> Steps:
    """`steps` are wrong, and so are those that this returns."""
    is_wrong = cache(is_wrong)
    cuts = range(1, len(steps))
    start = steps[: 1 + bisect_left(cuts, True, key=lambda end: is_wrong(steps[:end]))]
    # Most faults need one step, or only those that lead to it.
    for guess in (start[-1:], _leading_to_last(start)):
        if is_wrong(guess):
            start = guess
            break
    cuts = range(1, len(start))
    found = start[-1 - bisect_left(cuts, True, key=lambda count: is_wrong(start[-count:])) :]
    for step in found[:_MOST_LEFT_OUT]:
        rest = tuple(other for other in found if other is not step)
        if rest and is_wrong(rest):
            found = rest
    return found


def _leading_to_last(steps: Steps) -> Steps:
    needed, kept = set(steps[-1].outputs), []
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            kept.append(step)
            needed.update(step.reads)
    return tuple(reversed(kept))
