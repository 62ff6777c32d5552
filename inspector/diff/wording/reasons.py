"""Why a verdict is no match, and what to do about it."""

from collections.abc import Callable, Sequence

from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.diff.causes.cause import Cause
from inspector.diff.causes.levels import Hiding
from inspector.diff.evidence import Evidence
from inspector.diff.findings import UnrunBranch
from inspector.diff.measures.goals import Goal
from inspector.diff.pairs import TensorPair
from inspector.diff.results import OutputPair, Reason
from inspector.diff.verdict import Verdict
from inspector.diff.wording.causes import node_of
from inspector.diff.wording.interface import arrow
from inspector.runtime.inputs.entries import Sample


def reasons_of(verdict: Verdict, evidence: Evidence | None) -> tuple[Reason, ...]:
    return tuple(
        Reason(reason.kind, _SENTENCES[reason.kind](evidence, **reason.figures))
        for reason in verdict.reasons
    )


def _output(evidence: Evidence, outputs: Sequence[OutputPair]) -> str:
    names = listed([evidence.reference.keys.get(p.reference, p.reference) for p in outputs])
    return f"The outputs {names} fail." if outputs[1:] else f"The output {names} fails."


def _found_sample(_: Evidence, outputs: Sequence[OutputPair], found: str) -> str:
    return (
        f"The other samples pass, but {outputs[0].reference} fails on {found!r}, which was made "
        "to bring a difference out."
    )


def _lost_output(evidence: Evidence, names: Sequence[str]) -> str:
    lost = listed([evidence.reference.keys.get(name, name) for name in names])
    return (
        f"{evidence.candidate.name} has no output for {lost}. Name one with {option('mapping')}, "
        f"or the outputs that count with {option('judge')}."
    )


def _refused_sample(_: Evidence, samples: Sequence[tuple[Sample, str]]) -> str:
    (sample, reason), *others = samples
    more = f" and {plural(len(others), 'other')}" if others else ""
    return (
        f"The candidate fails on the sample {sample.label!r}{more}, which its declared shapes "
        f"allow and the reference takes: {reason}."
    )


def _fault(
    evidence: Evidence, causes: Sequence[Cause], found: str | None, hiding: Hiding | None
) -> str:
    nodes = list(dict.fromkeys(node_of(cause, evidence.findings) for cause in causes))
    text = f"{'Faults were' if causes[1:] else 'A fault was'} proved at {listed(nodes, 3)}"
    if found is not None and evidence.outputs.passes:
        text += f", on the sample {found!r}, which was made to bring it out"
    if hiding is not None:
        text += f". {_hidden(evidence, hiding)}"
    elif causes[0].flattens is not None:
        text += f". It ruins channels of {causes[0].flattens!r}, however small the overall error."
    elif evidence.outputs.passes and not evidence.blank:
        text += ". The outputs are within the tolerance, but no tolerance passes a fault."
    else:
        return f"{text}."
    return f"{text} If it is meant, add {option('allow', nodes[0])}."


def _hidden(_: Evidence, hiding: Hiding) -> str:
    start = "The outputs pass only because onnxruntime hides the difference"
    if hiding.by == "float32":
        return f"{start}: on the CPU it computes float16 in float32. Elsewhere it will overflow."
    if hiding.by == "optimiser":
        which = f" ({', '.join(hiding.optimizers)})" if hiding.optimizers else ""
        plainly = option("optimize", "none")
        return f"{start}: its optimiser removes it{which}. With {plainly} they differ."
    return f"{start}: run node by node, as they are written, the models differ."


def _nothing_compared(evidence: Evidence, names: Sequence[str]) -> str:
    what, it = ("are", "them") if names[1:] else ("is", "it")
    advice = f"Give real inputs with {option('inputs')}"
    if not evidence.inputs.generated:
        advice = "Add a sample that gives values"
    return (
        f"{listed(names)} {what} empty, NaN or infinite in every sample, so nothing in {it} was "
        f"compared. {advice}."
    )


def _unmeasured_goal(_: Evidence, name: str, goal: Goal) -> str:
    cause = {"boxes": "neither model finds a box", "accuracy": "no label suits it"}
    cause["wer"] = "the reference gives no word"
    return (
        f"{goal} could not be shown for {name}: "
        f"{cause.get(goal.measure, 'it has no such measure')}. Give other inputs, or another goal."
    )


def _skipped(_: Evidence, count: int, total: int) -> str:
    return f"{count:,} of {total:,} samples could not be used. Mend them, or take them out."


def _branch(_: Evidence, branch: UnrunBranch) -> str:
    none = "No sample" if branch.samples is None else f"None of the first {branch.samples} samples"
    shown = ""
    if branch.forced is not None:
        shown = f": forced to run it, they have an error of {branch.forced.outputs.error:.2g}"
    return (
        f"{none} ran the {branch.graph} of {branch.choice.title}, and the models differ "
        f"there{shown}. Give inputs that lead there, with {option('inputs')}."
    )


def _order(_: Evidence, pairs: Sequence[TensorPair]) -> str:
    return (
        f"These fit only against their order, and their names do not say so: "
        f"{listed(list(map(arrow, pairs)))}. A caller that goes by position gets them swapped. "
        f"If they are right, add {_mapping(pairs)}."
    )


def _layout(_: Evidence, pairs: Sequence[TensorPair]) -> str:
    return (
        f"The channels of {listed(list(map(arrow, pairs)))} were moved, and none on the other end "
        f"of the model. If the candidate is meant to have that layout, add {_mapping(pairs)}."
    )


def _settings(_: Evidence, names: Sequence[str]) -> str:
    return (
        f"Both were decoded by the reference's settings, and the candidate's differ in "
        f"{listed(names)}. Give both folders the same generation_config.json."
    )


def _mapping(pairs: Sequence[TensorPair]) -> str:
    return option("mapping", {pair.reference: pair.candidate for pair in pairs})


_SENTENCES: dict[str, Callable[..., str]] = {
    "output": _output,
    "found sample": _found_sample,
    "lost output": _lost_output,
    "refused sample": _refused_sample,
    "fault": _fault,
    "hidden": _hidden,
    "changes": lambda _, count: f"The files have {plural(count, 'difference')}.",
    "failure": lambda _, message: message,
    "nothing compared": _nothing_compared,
    "unmeasured goal": _unmeasured_goal,
    "skipped": _skipped,
    "random": lambda _: (
        "Each side draws random numbers of its own, so they differ in any case. Make the noise "
        "an input of the model."
    ),
    "unknown inputs": lambda _, names: (
        f"The tensors were saved without the inputs that made them, so {listed(names)} had to be "
        f"made up. Put those in the same file, or give them with {option('inputs')}."
    ),
    "branch": _branch,
    "order": _order,
    "layout": _layout,
    "settings": _settings,
    "unrun file": lambda _, names: (
        f"No text was long enough for {listed(names)} to run. Give longer ones."
    ),
}
