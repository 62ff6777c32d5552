"""A culprit as two small models and the inputs on which they differ."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import ValueInfoProto, helper

from inspector.analysis.values.files import write_npz
from inspector.base.errors import RunError, WriteError
from inspector.base.files import PathLike, expanded
from inspector.base.guard import recording, reproducer_targets
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.measures.nearness import value_error
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.region import Excerpt, Region
from inspector.diff.regions.skeletons import Port, candidate_skeleton, embed, reference_skeleton
from inspector.diff.repair.stand_ins import drop_remarks, stand_in
from inspector.diff.results import Culprit, Reproducer
from inspector.diff.sides.foreign import RuntimeSide
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton
from inspector.graph.value_type import ValueType
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.runtime.foreign.setups import Setup
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.runs import run_model

# Stand-in values show the fault if they give this share of the error that the real ones give.
_SHOWN = 0.1


class Miniatures(NamedTuple):
    """What a reproducer holds: two small models, each as it is run, and the real inputs."""

    reference: ModelSide
    candidate: ModelSide
    inputs: Values
    # How the candidate is run, if not on onnxruntime.
    setup: Setup | None = None


def region_miniatures(
    sides: ModelSides, region: Region, with_data: bool, progress: Progress
) -> Miniatures:
    """Both take the reference's names, types and layouts, so any tool can compare them."""
    reference, candidate = sides.reference, sides.candidate
    names = [border.reference for border in region.inputs]
    inputs = run_model(reference.model, sides.worst.feeds, names, reference.options, progress)
    skeletons = (
        reference_skeleton(reference.model, region),
        candidate_skeleton(candidate.model, region),
    )
    for skeleton in () if with_data else skeletons:
        drop_remarks(skeleton.proto)
    models = (
        _standalone(skeletons[0], reference.model, region, is_reference=True),
        _standalone(skeletons[1], candidate.model, region, is_reference=False),
    )
    return Miniatures(
        ModelSide(models[0], reference.options), ModelSide(models[1], candidate.options), inputs
    )


def excerpt_miniatures(excerpt: Excerpt, progress: Progress) -> Miniatures:
    """One model twice: the nodes that another runtime gets wrong."""
    skeleton = excerpt.skeleton.copy()
    drop_remarks(skeleton.proto)
    names = [value.name for value in skeleton.proto.graph.input]
    inputs = run_model(excerpt.whole, excerpt.feeds, names, excerpt.options, progress)
    side = ModelSide(model_from_skeleton(skeleton, like=excerpt.whole), excerpt.options)
    return Miniatures(side, side, inputs, excerpt.setup)


def write_reproducer(
    small: Miniatures, culprit: Culprit, folder: PathLike, with_data: bool, progress: Progress
) -> Reproducer:
    """Without `with_data`, the inputs are stand-in values."""
    target, inputs = expanded(folder), small.inputs
    files = tuple(written.file for written in reproducer_targets(folder))
    warnings = []
    if not with_data:
        random, real = np.random.default_rng(0), _error(small, inputs, progress)
        inputs = {name: stand_in(value, random) for name, value in inputs.items()}
        if _error(small, inputs, progress) < _SHOWN * real:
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
        for side, file in zip((small.reference, small.candidate), files, strict=False):
            side.model.save(file, progress=progress)
        write_npz(files[2], inputs)
    flags = small.setup.flags if small.setup else ()
    return Reproducer(target, files, culprit, tuple(warnings), flags)


def _error(small: Miniatures, inputs: Values, progress: Progress) -> float:
    """It is 0 if they do not run, as when an input must be a valid shape.

    Another runtime's failure, though, may be the very fault.
    """
    candidate = RuntimeSide(None, small.candidate, small.setup) if small.setup else small.candidate
    results: list[list[object]] = []
    try:
        for side in (small.reference, candidate):
            with side.loaded(progress) as run:
                results.append(list(run(Sample("", inputs)).values()))
    except RunError:
        return math.inf if results and small.setup else 0
    return value_error(*results)


def _standalone(skeleton: Skeleton, like: Model, region: Region, *, is_reference: bool) -> Model:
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
    graph = skeleton.proto.graph
    embed(graph, *ports, lambda n: f"{n}.inner" if n in inputs or n in outputs else n)
    del graph.input[:], graph.output[:]
    graph.input.extend(_declared(inputs))
    graph.output.extend(_declared(outputs))
    skeleton.proto.ir_version = max(skeleton.proto.ir_version, IR_WITH_PLAIN_INITIALIZERS)
    return model_from_skeleton(skeleton, like=like)


def _declared(types: Mapping[str, ValueType]) -> list[ValueInfoProto]:
    return [helper.make_value_info(name, known.to_proto()) for name, known in types.items()]
