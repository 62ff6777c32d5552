"""Compares a model with the tensors that another framework computed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.text import did_you_mean, listed
from inspector.diff import caveats
from inspector.diff.culprits import worst_first
from inspector.diff.outputs import compare_output
from inspector.diff.pairing.choices import Choice, Subject
from inspector.diff.pairing.evaluation import Evaluation
from inspector.diff.pairing.flow import Flow
from inspector.diff.pairing.judging import Match
from inspector.diff.pairing.likeness import is_telling, moved_shape, rounding
from inspector.diff.pairing.trace import Form, Trace, form_of
from inspector.diff.pairs import Measurement, pair_of
from inspector.diff.regions import in_reference_layout
from inspector.diff.request import Request
from inspector.diff.results import Comparison, Culprit, Pair
from inspector.diff.sides import Side
from inspector.graph.model import Model
from inspector.helpers.arrays import as_array
from inspector.runtime.connection import open_worker
from inspector.runtime.held import Held
from inspector.runtime.inputs import Inputs, prepare_inputs
from inspector.runtime.runs import run_model
from inspector.runtime.sessions import explained
from inspector.runtime.stepper import Stepper

# With no graph to confirm it, a partner by value must be this near, and well ahead of the next.
_NEAR = 0.1
_LEAD = 2


def compare_with_saved(
    model: Model, name: str, tensors: Mapping[str, Any], request: Request, progress: Progress
) -> Comparison:
    """The saved outputs decide the verdict. If none was saved, all the tensors do."""
    saved = {key: as_array(value) for key, value in tensors.items()}
    inputs = _inputs(model, name, saved, request)
    side = Side(model, request.reference_options, inputs.samples)
    fed = {tensor.name for tensor in model.graph.inputs}
    saved = {k: v for k, v in saved.items() if k not in {request.mapping.get(f, f) for f in fed}}
    expected = run_model(model, side.samples[0], None, side.options, progress)
    pairs, culprits = _look_inside(side, name, saved, request, progress)
    if not pairs:
        raise InputError(
            f"{name}: none of its tensors has the name or the values of one of {model.name}. "
            f"Check {option('inputs')}, or pair them with {option('mapping')}."
        )
    judged = [pair for pair in pairs if pair.reference in expected]
    unpaired = [key for key in saved if key not in {pair.candidate for pair in pairs}]
    is_whole = bool(judged) or not unpaired
    if not judged:
        judged, names = pairs, [pair.reference for pair in pairs]
        expected = run_model(model, side.samples[0], names, side.options, progress)
    request.tolerances.check([pair.reference for pair in judged])
    outputs = {
        pair: replace(
            compare_output(
                pair.reference,
                pair.candidate,
                [(expected[pair.reference], in_reference_layout(saved[pair.candidate], pair.axes))],
                request.tolerances.of(pair.reference),
                paired_by=pair.paired_by,
                axes=pair.axes,
            ),
            created=pair.created,
        )
        for pair in judged
    }
    return Comparison(
        reference=model.name,
        candidate=name,
        match=is_whole and all(pair.match for pair in outputs.values()),
        criterion=request.tolerances.describe([pair.reference for pair in judged]),
        outputs=tuple(outputs.values()),
        pairs=tuple(outputs.get(pair, pair) for pair in pairs),
        culprits=tuple(culprits),
        samples=1,
        warnings=(
            *_warnings(model, name, inputs, unpaired, {pair.reference for pair in pairs}),
            *caveats.nonfinite_warning(side, 0, expected, progress),
        ),
        notes=inputs.notes,
        _reference_model=model,
        _candidate_model=None,
        _saved=saved,
        _reference_side=side,
    )


def _inputs(model: Model, name: str, saved: Mapping[str, Any], request: Request) -> Inputs:
    """The file may hold the inputs too."""
    options = request.inputs
    keys = {t.name: request.mapping.get(t.name, t.name) for t in model.graph.inputs}
    held = {fed: saved[key] for fed, key in keys.items() if key in saved}
    if options.source is None and held:
        options = replace(options, source=held)
    inputs = prepare_inputs(model, options)
    if len(inputs.samples) > 1 and options.source is not None:
        raise InputError(f"{name}: holds one run, but there are several samples. Give its inputs.")
    return inputs


def _warnings(
    model: Model, name: str, inputs: Inputs, unpaired: list[str], paired: set[str]
) -> Iterator[str]:
    yield from inputs.warnings
    if inputs.generated:
        yield (
            f"Inputs were generated. Give those that made {name}, in it or with {option('inputs')}."
        )
    if any(caveats.random_warning(model)):
        yield "The model has random operators, which drew other values than the saved run did."
    if unpaired:
        yield f"Nothing in the model pairs with {listed(unpaired)}. Use {option('mapping')}."
    if missing := [tensor.name for tensor in model.graph.outputs if tensor.name not in paired]:
        yield f"Nothing in {name} stands for the output {listed(missing)}."


def _look_inside(
    side: Side, name: str, saved: Mapping[str, Any], request: Request, progress: Progress
) -> tuple[list[Pair], list[Culprit]]:
    flow = Flow(side.model)
    for ours, key in request.mapping.items():
        side.model.tensor(ours)
        if key not in saved and (ours in flow.maker or ours not in flow.level):
            advice = did_you_mean(key, saved, "Check the name.")
            raise InputError(
                f"{option('mapping', {ours: key})}: {name} has no such tensor. {advice}"
            )
    with explained(side.model.name), open_worker(progress) as worker:
        worker.submit("limit_memory", request.memory)
        stepper = Stepper(worker, side.skeleton, side.options)
        trace = Trace(Evaluation.start(flow, stepper, side.samples[0]), progress)
        subjects = {key: Subject(trace, stepper.hold(v), turned=True) for key, v in saved.items()}
        matches = _match(trace, subjects, request.mapping)
        held = {key: subject.held for key, subject in subjects.items()}
        _feed_saved_values(Evaluation.start(flow, stepper, side.samples[0]), matches, held)
        pairs = [
            pair_of(trace, match, Measurement.of(trace, match, held[match.candidate]))
            for match in sorted(matches.values(), key=lambda m: flow.maker[m.reference].index)
        ]
    faulty = [p for p in pairs if (p.created or 0) > rounding(p.reference_dtype, p.candidate_dtype)]
    return pairs, worst_first(_culprit(flow, pair, matches) for pair in faulty)


def _match(
    trace: Trace, subjects: Mapping[str, Subject], mapping: Mapping[str, str]
) -> dict[str, Match]:
    """By the model's name. Each rule sees only what the surer ones have left."""
    computed = [name for name in trace.flow.maker if name in trace.evaluation.glimpses]
    pool: defaultdict[Form, list[str]] = defaultdict(list)
    for name in filter(trace.is_pairable, computed):
        pool[form_of(trace.glimpse(name))].append(name)
    left = {
        key: sorted(subject.choices(pool), key=lambda c: (not c.exact, c.exact or c.distance))
        for key, subject in subjects.items()
    }
    matches: dict[str, Match] = {}

    def pair(name: str, key: str, how: str) -> None:
        if name not in matches and key in left and name in trace.flow.maker:
            axes = next((c.axes for c in left.pop(key) if c.reference == name), None)
            matches[name] = Match(name, key, axes, how, given=how == "map")

    def free(key: str) -> list[Choice]:
        return [choice for choice in left.get(key, ()) if choice.reference not in matches]

    for name, key in mapping.items():
        pair(name, key, "map")
    for key, subject in subjects.items():
        # A name gives way to another tensor that has exactly these values.
        exact = [c.reference for c in free(key) if c.exact and is_telling(subject.glimpse)]
        fits = any(choice.reference == key for choice in free(key))
        if key in trace.flow.outputs or (fits and (key in exact or not exact)):
            pair(key, key, "name")
    for key, subject in subjects.items():
        if is_telling(subject.glimpse) and (best := _clear_winner(trace, free(key))):
            pair(best, key, "value")
    for name in trace.flow.outputs:
        fitting = [key for key in left if any(c.reference == name for c in left[key])]
        if len(fitting) == 1:
            pair(name, fitting[0], "type")
    return matches


def _clear_winner(trace: Trace, choices: list[Choice]) -> str | None:
    if not choices or choices[0].distance >= _NEAR:
        return None
    best = choices[0]
    rivals = [c for c in choices if c.distance <= _LEAD * best.distance or c.exact]
    outputs = [c.reference for c in rivals if c.reference in trace.flow.outputs]
    if best.exact or all(c.distance == best.distance for c in rivals):
        return outputs[0] if outputs else best.reference
    return None


def _feed_saved_values(
    evaluation: Evaluation, matches: Mapping[str, Match], saved: Mapping[str, Held]
) -> None:
    """With no candidate to feed, the model gets the saved values. That isolates each region too."""
    for step in evaluation.flow.steps:
        if step.outputs[0] not in evaluation.flow.varying:
            continue
        evaluation.advance(step, look=False)
        for name in step.outputs:
            if (match := matches.get(name)) is None or (made := evaluation.made(name)) is None:
                continue
            theirs = saved[match.candidate]
            match.created = made.error_of(theirs, match.axes)
            if moved_shape(theirs.glimpse().shape or (), match.axes) == made.glimpse().shape:
                evaluation.replace(name, partial(theirs.converted, made.type, match.axes))


def _culprit(flow: Flow, pair: Pair, matches: Mapping[str, Match]) -> Culprit:
    steps, _ = flow.ancestors([pair.reference], matches.__contains__, live_only=True)
    return Culprit(
        reference_nodes=tuple(step.node.label for step in steps),
        candidate_nodes=(),
        created=pair.created or 0.0,
        recovered=None,
        cause="No cause was found: saved tensors come with no nodes to compare.",
        expected=False,
        reference=pair.reference,
        candidate=pair.candidate,
    )
