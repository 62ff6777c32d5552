"""A culprit as two small models and the inputs on which they differ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper

from inspector.base.errors import RunError, WriteError
from inspector.base.files import PathLike, expanded
from inspector.base.guard import recording, reproducer_targets
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.measures.nearness import value_error
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.region import Region
from inspector.diff.regions.parts import Port, candidate_part, embed, reference_part
from inspector.diff.repair.stand_ins import drop_remarks, stand_in
from inspector.diff.results import Culprit, Reproducer
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton
from inspector.graph.value_type import ValueType
from inspector.runtime.archives import write_npz
from inspector.runtime.runs import run_model

# Stand-in values show the fault if they give this share of the error that the real ones give.
_SHOWN = 0.1


def write_reproducer(
    sides: ModelSides,
    culprit: Culprit,
    folder: PathLike,
    with_data: bool,
    is_made_up: bool,
    progress: Progress,
) -> Reproducer:
    """Write a region's two sides and their inputs.

    Both models take the reference's names, types and layouts, so any tool can compare them.
    """
    region, side = culprit._region, sides.reference
    reference, candidate = side.model, sides.candidate.model
    target = expanded(folder)
    files = tuple(written.file for written in reproducer_targets(folder))
    names = [border.reference for border in region.inputs]
    inputs = run_model(reference, sides.worst.feeds, names, side.options, progress)
    parts = reference_part(reference, region), candidate_part(candidate, region)
    for part in () if with_data else parts:
        drop_remarks(part.proto)
    models = (
        _standalone(parts[0], reference, region, is_reference=True),
        _standalone(parts[1], candidate, region, is_reference=False),
    )
    warnings = []
    if not (with_data or is_made_up):
        random, real = np.random.default_rng(0), _error(sides, models, inputs, progress)
        inputs = {name: stand_in(value, random) for name, value in inputs.items()}
        if _error(sides, models, inputs, progress) < _SHOWN * real:
            warnings.append(
                "Only the real sample shows the fault, and the reproducer holds stand-in values. "
                f"Give {option('with_data', True)} if the sample may be shared."
            )
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(
            f"{folder}: cannot be made a folder: {error.strerror}. Choose another place."
        ) from error
    with recording(reproducer_targets(folder)):
        for model, file in zip(models, files, strict=False):
            model.save(file, progress=progress)
        write_npz(files[2], inputs)
    return Reproducer(target, files, culprit, tuple(warnings))


def _error(
    sides: ModelSides, models: Sequence[Model], inputs: Mapping[str, Any], progress: Progress
) -> float:
    """It is 0 if they do not run, as when an input must be a valid shape."""
    try:
        expected, got = (
            list(run_model(model, inputs, None, side.options, progress).values())
            for model, side in zip(models, (sides.reference, sides.candidate), strict=True)
        )
    except RunError:
        return 0
    return value_error(expected, got)


def _standalone(part: Skeleton, like: Model, region: Region, *, is_reference: bool) -> Model:
    inputs = {border.reference: border.reference_type for border in region.inputs}
    outputs: dict[str, ValueType] = {}
    ports: tuple[list[Port], list[Port]] = [], []
    for is_output, borders in enumerate((region.inputs, region.outputs)):
        for border in borders:
            name = border.reference
            if is_output:
                # A round trip through int8 ends at the reference tensor at which it starts.
                while name in inputs or name in outputs:
                    name += ".result"
                outputs[name] = border.reference_type
            own = Port(border.reference, name)
            other = Port.from_reference(border).reversed()._replace(outer=name)
            ports[is_output].append(own if is_reference else other)
    graph = part.proto.graph
    embed(graph, *ports, lambda n: f"{n}.inner" if n in inputs or n in outputs else n)
    del graph.input[:], graph.output[:]
    graph.input.extend(_declared(inputs))
    graph.output.extend(_declared(outputs))
    part.proto.ir_version = max(part.proto.ir_version, 4)
    return model_from_skeleton(part, like=like)


def _declared(types: Mapping[str, ValueType]) -> list[ValueInfoProto]:
    return [helper.make_value_info(name, known.to_proto()) for name, known in types.items()]
