"""Why a verdict is no match, and what to do about it."""

from collections.abc import Callable, Sequence

from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.causes.fusions import Hiding
from inspector.diff.evidence import Evidence
from inspector.diff.findings import UnrunBranch
from inspector.diff.measures.goals import Goal
from inspector.diff.results import Culprit, Reason
from inspector.diff.statement import Statement
from inspector.diff.verdict import Verdict
from inspector.diff.wording.causes import node_of
from inspector.diff.wording.statements import filled


def reasons_of(verdict: Verdict) -> tuple[Reason, ...]:
    return tuple(Reason(reason.kind, _message(reason)) for reason in verdict.reasons)


def placed_failure(failure: str, culprits: Sequence[Culprit]) -> str:
    if not culprits:
        return failure
    return f"{failure} It does so on {listed(culprits[0].candidate_nodes)} alone."


def _message(reason: Statement) -> str:
    form = _SENTENCES[reason.kind]
    return filled(form, reason.figures) if isinstance(form, str) else form(**reason.figures)


def _fault(evidence: Evidence, found: str | None) -> str:
    causes, hiding = evidence.failing_faults, evidence.hiding
    nodes = list(dict.fromkeys(node_of(cause, evidence.findings) for cause in causes))
    text = f"{'Faults were' if causes[1:] else 'A fault was'} proved at {listed(nodes, 3)}"
    if found is not None and evidence.outputs.passes:
        text += f", on the sample {found!r}, which was made to bring it out"
    if hiding is not None:
        text += f". {_hidden(hiding)}"
    elif causes[0].flattens is not None:
        text += f". It ruins channels of {causes[0].flattens!r}, however small the overall error."
    elif evidence.outputs.passes and not evidence.blank:
        text += ". The outputs are within the tolerance, but no tolerance passes a fault."
    else:
        return f"{text}."
    return f"{text} If it is meant, add {option('allow', nodes[0])}."


def _hidden(hiding: Hiding) -> str:
    start = "The outputs pass only because onnxruntime hides the difference"
    if hiding.by == "float32":
        return f"{start}: on the CPU it computes float16 in float32. Elsewhere it will overflow."
    if hiding.by == "optimiser":
        which = f" ({', '.join(hiding.optimizers)})" if hiding.optimizers else ""
        plainly = option("optimize", "none")
        return f"{start}: its optimiser removes it{which}. With {plainly} they differ."
    return f"{start}: run node by node, as they are written, the models differ."


def _unmeasured_goal(name: str, goal: Goal) -> str:
    cause = {"boxes": "neither model finds a box", "accuracy": "no label suits it"}
    cause["wer"] = "the reference gives no word"
    return (
        f"{goal} could not be shown for {name}: "
        f"{cause.get(goal.measure, 'it has no such measure')}. Give other inputs, or another goal."
    )


def _branch(branch: UnrunBranch) -> str:
    none = "No sample" if branch.samples is None else f"None of the first {branch.samples} samples"
    shown = ""
    if branch.forced is not None:
        shown = f": forced to run it, they have an error of {branch.forced.outputs.error:.2g}"
    return (
        f"{none} ran the {branch.graph} of {branch.choice.title}, and the models differ "
        f"there{shown}. Give inputs that lead there, with {option('inputs')}."
    )


# A template, as in `statements.py`, or a function where the sentence takes several forms.
_SENTENCES: dict[str, str | Callable[..., str]] = {
    "output": "The {names:output/outputs} {names:few} {names:fails/fail}.",
    "not finite": "Only the candidate has NaN or infinity in {names:few}. No goal passes that.",
    "found sample": (
        "The other samples pass, but {name} fails on {found!r}, which was made to bring a "
        "difference out."
    ),
    "lost output": (
        "{side} has no output for {names:few}. Name one with {--mapping}, or the outputs that "
        "count with {--judge}."
    ),
    "refused sample": (
        "The candidate fails on the sample {sample!r}"
        "{others: and {others:,} {others:other/others}|}, "
        "which its declared shapes allow and the reference takes: {reason}."
    ),
    "fault": _fault,
    "hidden": _hidden,
    "changes": "The files have {count:,} {count:difference/differences}.",
    "failure": "{message}",
    "nothing compared": (
        "{names:few} {names:is/are} empty, NaN or infinite in every sample, so nothing in "
        "{names:it/them} was compared. "
        "{generated:Give real inputs with {--inputs}|Add a sample that gives values}."
    ),
    "unmeasured goal": _unmeasured_goal,
    "skipped": "{count:,} of {total:,} samples could not be used. Mend them, or take them out.",
    "random": (
        "Each side draws random numbers of its own, so they differ in any case. Make the noise "
        "an input of the model."
    ),
    "unknown inputs": (
        "The tensors were saved without the inputs that made them, so {names:few} had to be "
        "made up. Put those in the same file, or give them with {--inputs}."
    ),
    "branch": _branch,
    "order": (
        "These fit only against their order, and their names do not say so: {pairs:pairs}. "
        "A caller that goes by position gets them swapped. "
        "If they are right, add {mapping:--mapping}."
    ),
    "layout": (
        "The channels of {pairs:pairs} were moved, and none on the other end of the model. If the "
        "candidate is meant to have that layout, add {mapping:--mapping}."
    ),
    "settings": (
        "Both were decoded by the reference's settings, and the candidate's differ in {names:few}. "
        "Give both folders the same generation_config.json."
    ),
    "unrun file": "No text was long enough for {names:few} to run. Give longer ones.",
}
