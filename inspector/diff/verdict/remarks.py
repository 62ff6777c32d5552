"""What the measures add to a report's warnings and notes."""

from collections.abc import Iterator

from inspector.base.terms import option
from inspector.base.text import listed, plural, share_text
from inspector.diff.verdict.verdict import Verdict
from inspector.runtime.inputs import Inputs

# A match is warned of if a measure that nobody asked about is below this.
_POOR = 0.8


def verdict_remarks(
    verdict: Verdict, inputs: Inputs, looks_inside: bool
) -> tuple[list[str], list[str]]:
    """Warnings and notes."""
    standard = verdict.standard
    warnings, notes = standard.meter.classes.remarks()
    for name, goal in standard.unmeasured(verdict.marks)[:1]:
        cause = {"boxes": "neither model finds a box", "accuracy": "no label suits it"}
        warnings.append(
            f"{goal} could not be shown for {name}: "
            f"{cause.get(goal.measure, 'it has no such measure')}."
        )
    if verdict.refused:
        (sample, reason), *others = verdict.refused
        more = f" and {plural(len(others), 'other')}" if others else ""
        warnings.append(
            f"The candidate fails on the sample {sample.label!r}{more}, which its declared shapes "
            f"allow and the reference takes: {reason}."
        )
    warnings += (*_empty_outputs(verdict, inputs), *_poor_measures(verdict, inputs))
    notes += standard.notes()
    if verdict.samples > 1 or verdict.decoding is not None:
        failing = sum(not result.match for result in verdict.by_sample)
        count = f"{failing:,} of {plural(verdict.samples, 'sample')} differ. "
        is_worst = verdict.decoding or verdict.by_sample[0]._index == verdict.worst.index
        compared = f"Inner tensors were compared on{' the worst' if is_worst else ''}:"
        where = compared if looks_inside else "The worst sample is"
        notes.append(f"{count * (verdict.samples > 1)}{where} {verdict.worst.title}.")
    return warnings, notes


def _empty_outputs(verdict: Verdict, inputs: Inputs) -> Iterator[str]:
    judged = (pair.reference for pair in verdict.outputs if pair.judged)
    if names := [name for name in judged if verdict.marks[name].is_empty]:
        what, it = ("are", "them") if names[1:] else ("is", "it")
        advice = f"Give real inputs with {option('inputs')}" if inputs.generated else "Add a sample"
        yield (
            f"{listed(names)} {what} empty in every sample, so no value in {it} was compared. "
            f"{advice}, to fill {it}."
        )


def _poor_measures(verdict: Verdict, inputs: Inputs) -> Iterator[str]:
    """Classes that noise gives are near ties, so their agreement means little."""
    for pair in verdict.outputs if verdict.match else ():
        asked = {goal.measure for goal in verdict.standard.tolerances[pair.reference].goals}
        for measure, what in (("top1", "its best class agrees"), ("boxes", "boxes agree")):
            share = pair.measures.get(measure, 1)
            is_telling = measure == "boxes" or not inputs.generated
            if pair.judged and share < _POOR and is_telling and not asked:
                yield (
                    f"{pair.reference} passes, yet {what} only {share_text(share)} of the time. "
                    f"{option(f'min_{measure}')} judges by that."
                )
                return
