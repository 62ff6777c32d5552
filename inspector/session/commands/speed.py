"""Commands on a quantised model's speed: the table of its layers, and repair to a goal."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.guard import MODEL, Target
from inspector.base.progress import Progress
from inspector.base.text import did_you_mean
from inspector.diff.measures.goals import KEYWORDS
from inspector.diff.measures.tolerances import Tolerances
from inspector.panels.parts import Panel
from inspector.session.commands.command import path_in
from inspector.session.commands.views import guarded
from inspector.session.document import Document, UntracedReference
from inspector.session.inputs import inputs_for
from inspector.session.questions import comparison_question, findings_of, whole_findings
from inspector.session.state import State, Task

_BOUNDS = ("rtol", "atol", "max_error", *KEYWORDS)
# As on the command line, or without the dashes.
_SETTING = re.compile(
    r"(?<!\S)(?:-+|(?=m(?:ax|in)[-_]|[ar]tol\s|[\w-]+=))([a-z][\w-]*)(?:\s*=\s*|\s+)(\S+)",
    re.IGNORECASE,
)
_OUTPUT_FLAG = re.compile(r"(?<!\S)(?:-o|--output)[\s=]")


def show_layers(state: State, _: str) -> State:
    """In a comparison they are the candidate's, with the error that each creates."""
    from inspector.panels.model.layers import layer_parts
    from inspector.tasks.layers import layer_table

    findings, candidate = findings_of(state), state.models.candidate
    document = candidate if isinstance(candidate, Document) else state.document
    is_compared = findings is not None and document is candidate
    comparison = findings.comparison if findings is not None and is_compared else None
    select = "select-candidate" if document is candidate else "select"

    def run(progress: Progress) -> Callable[[State], State]:
        inputs = inputs_for(document, state.setup)
        layers = layer_table(document.model, inputs, state.setup.compare.run, comparison, progress)
        title = f"Layers of {Path(document.model.name).name}"
        return lambda now: now.showing(Panel(title, tuple(layer_parts(layers, select))))

    return state.starting(Task("Looking at the layers", run))


def goal_offer(state: State) -> str:
    """The comparison's own goal if it has one, and else a quarter of today's error."""
    candidate, findings = state.models.candidate, whole_findings(state)
    file = f"{candidate.stem if candidate is not None else 'model'}.repaired.onnx"
    file = "mended" if state.models.reference.is_of_export else file
    if state.setup.compare.tolerances != Tolerances() or findings is None:
        return file
    errors = [pair.error for pair in findings.comparison.outputs if pair.judged]
    is_rounding = all(culprit._is_meant for culprit in findings.comparison.culprits)
    return f"max-error={max(errors) / 4:.2g} {file}" if errors and is_rounding else file


def repair_to_goal(state: State, text: str) -> State:
    question = comparison_question(state)
    reference, candidate = question.reference, question.candidate
    models: tuple[Any, Any]
    if isinstance(reference, UntracedReference) and isinstance(candidate, UntracedReference):
        models, inputs = (reference.source, candidate.source), state.setup.inputs
    elif isinstance(reference, Document) and isinstance(candidate, Document):
        models, inputs = (reference.model, candidate.model), inputs_for(reference, state.setup)
    else:
        raise InputError("A repair needs two ONNX models.")
    bounds, max_size, file = _goal_in(text)
    path = path_in(file)
    # The repair guards a folder's files, whose names it chooses.
    files = (
        (path,) if isinstance(reference, UntracedReference) else guarded(state, Target(path, MODEL))
    )
    options = replace(state.setup.compare, inputs=inputs)
    if bounds:
        own = {name: getattr(options.tolerances, name) for name in ("judge", "postprocess")}
        options = replace(options, tolerances=Tolerances(**own, **bounds))

    def run(progress: Progress) -> Callable[[State], State]:
        from inspector.diff import repair_goal
        from inspector.panels.diff.repair import repair_panel

        first, second = models
        panel = repair_panel(
            repair_goal.repair_to_goal(first, second, path, options, max_size, progress)
        )
        return lambda now: now.showing_repair(panel)

    kept = (
        f"{path.name} stays as it was. The best model so far, if any, is {path.stem}.unjudged.onnx."
    )
    if state.models.reference.is_of_export:
        kept = f"The best models so far, if any, are in {path.name}.unjudged."
    return state.starting(Task("Repairing", run, writes=files, if_cancelled=kept))


def _goal_in(text: str) -> tuple[dict[str, Any], str | None, str]:
    """From "max-kl=0.05 --max-size 50M fixed.onnx": the bounds, the size and the file."""
    bounds, max_size = {}, None
    text = _OUTPUT_FLAG.sub("", text)
    for found in _SETTING.finditer(text):
        name = found[1].lower().replace("-", "_")
        if name == "max_size":
            max_size = found[2]
        elif name not in _BOUNDS:
            known = [bound.replace("_", "-") for bound in (*_BOUNDS, "max_size")]
            hint = did_you_mean(found[1], known, f"Choose from {', '.join(known)}.")
            raise InputError(f"{found[1]!r} is no goal. {hint}")
        else:
            try:
                bounds[name] = float(found[2])
            except ValueError:
                raise InputError(f"{found[1]}: {found[2]!r} is not a number.") from None
    file = _SETTING.sub("", text).strip()
    if not file or re.search(r"(?<!\S)--?\w", file):
        raise InputError("Give a file, and a number for each goal, as in max-kl=0.05 fixed.onnx.")
    return bounds, max_size, file
