"""Why a repair has not met its goal, and what else its user should know."""

from collections.abc import Iterator, Sequence
from itertools import islice

from inspector.analysis.layers import layers_of
from inspector.analysis.operands import is_quantised
from inspector.base.terms import option
from inspector.base.text import plural, short_bytes
from inspector.diff.measures.tolerances import Tolerances
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.repair.samples import Split
from inspector.diff.results import Reason, Repair
from inspector.graph.links import unique
from inspector.graph.model import Model
from inspector.graph.weights import byte_count, constant_of

_ENOUGH_HELD_OUT = 20
# With less than this share left of the bytes that quantising saved, it has been undone.
_LEAST_SAVING = 0.1


def shortfalls(
    result: Repair, undone: bool, passes_fitted: bool, lacked_room: bool, limit: float
) -> Iterator[Reason]:
    """Those that `diff` would not find. `result.met` is the verdict on the held-out samples."""
    if not result.held_out:
        message = "One sample leaves none to hold out, so the goal was not judged. Give more."
        yield Reason("not held out", message)
    elif not result.met:
        message = "The goal does not hold on the held-out samples."
        if passes_fitted:
            message += (
                " It does on those for fitting. Give more samples, or ask for more than you need, "
                "to leave a margin."
            )
        elif lacked_room:
            message += f" It was not reached within {short_bytes(limit)}. Allow a larger file."
        yield Reason("held out", message)
    size = short_bytes(result.after.bytes)
    if result.after.bytes > limit:
        message = f"In one file it has {size}: more than the {short_bytes(limit)} allowed."
        yield Reason("size", message)
    if undone:
        yield Reason(
            "undone",
            f"The remedies undo the quantisation: it has {size}, and the reference "
            f"{short_bytes(result.reference.bytes)}. Give a looser goal, or use the reference.",
        )


def is_undone(*files: Sequence[Model]) -> bool:
    """From the files of the reference, the candidate and its repair.

    It goes by the weights: in a very small file, the added nodes outweigh what they save.
    """
    reference, before, after = (sum(map(_weight_bytes, models)) for models in files)
    has_saved = any(map(_is_quantised, files[1])) and before < reference
    return has_saved and reference - after < (reference - before) * _LEAST_SAVING


def _weight_bytes(model: Model) -> int:
    weights = filter(None, (constant_of(layer.weight) for layer in layers_of(model)))
    return sum(map(byte_count, unique(weights)))


def doubts(result: Repair, split: Split) -> Iterator[str]:
    rows = sum(sample.rows for sample in islice(split, _ENOUGH_HELD_OUT))
    if result.held_out and rows < _ENOUGH_HELD_OUT:
        count = plural(result.held_out, "sample")
        yield f"With only {count} held out, the figures may not hold on other data. Give more."
    if split.repeats and not split.given.made_up:
        yield (
            f"The samples for fitting have copies among those held out ({len(split.repeats):,} of "
            f"{result.held_out:,}), so the figures may not hold on other data. Remove the copies."
        )


def misuse(sides: ModelSides, options: CompareOptions) -> Iterator[str]:
    reference, candidate = (
        _is_quantised(side.model) for side in (sides.reference, sides.candidate)
    )
    if reference and not candidate:
        yield "The reference is quantised, and the candidate is not. Give the float model first."
    elif candidate and not reference and options.tolerances == Tolerances():
        yield (
            "No goal was given, and the default tolerances leave little in integers. "
            f"Give one, such as {option('max_error', 0.05)} or {option('min_top1', 0.99)}."
        )


def _is_quantised(model: Model) -> bool:
    return any(map(is_quantised, model.graph.walk()))
