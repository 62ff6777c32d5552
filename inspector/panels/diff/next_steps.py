"""What to run after a mismatch. The reasons of a verdict carry their own next steps."""

from collections.abc import Iterator
from typing import cast

from inspector.base.terms import command, option
from inspector.diff.investigation import Investigation
from inspector.diff.measures.goals import KEYWORDS
from inspector.diff.results import Comparison, Culprit, OutputPair

# The goals that people ship by, the most telling first, each with a usual bound.
_GOALS = {"boxes": 0.9, "top1": 0.99, "cosine": 0.99}
# With no culprit, a smaller error than this is still taken for rounding that adds up.
_SLIGHT = 0.01


def next_steps(comparison: Comparison) -> Iterator[str]:
    investigation = cast(Investigation, comparison._investigation)
    failing = [pair for pair in comparison.outputs if pair.judged and not pair.match]
    mistakes = [culprit for culprit in comparison.culprits if not culprit._is_meant]
    if comparison.static and not comparison.match:
        yield f"Leave out {option('static', True)} to see whether these change the outputs."
    elif comparison.match is None and comparison.failure is None:
        yield "This is no pass. Do what the verdict asks for, and compare again."
    elif comparison.match is False and mistakes:
        yield from _after_mistake(mistakes[0], investigation)
    elif failing and (comparison.culprits or all(pair.error < _SLIGHT for pair in failing)):
        if comparison.generated:
            yield f"Rounding depends on the data, so give real inputs with {option('inputs')}."
        if not any(map(investigation.options.tolerances.given, ("max_error", *KEYWORDS))):
            yield f"Say how close is close enough, with a goal such as {_goal(failing[0])}."
        if investigation.can_repair:
            yield f"Use {command('repair')} to mend the candidate until it meets the goal."
        elif comparison.culprits:
            yield "If it must be closer, give the first culprit more precision, and compare again."


def _after_mistake(culprit: Culprit, investigation: Investigation) -> Iterator[str]:
    can_repair, options = investigation.can_repair, investigation.options
    if culprit.source is not None:
        yield "Make the module and its export agree at that line, and compare again."
    elif culprit.kind == "unexplained":
        yield "Read that region in both models: no trial showed what is wrong with it."
    elif can_repair:
        yield f"Correct that in the conversion, or use {command('repair')} to undo it."
    else:
        yield "Correct that in the conversion or the runtime, and compare again."
    can_reproduce = can_repair or (options.candidate_runtime and culprit.candidate_nodes)
    if can_reproduce and not options.reproduces:
        yield f"For a bug report, cut it out with {command('diff --reproducer DIR')}."


def _goal(output: OutputPair) -> str:
    if "wer" in output.measures:
        return option("max_wer", 0.05)
    measure = next((name for name in _GOALS if name in output.measures), None)
    return option(f"min_{measure}", _GOALS[measure]) if measure else option("max_error", 0.05)
