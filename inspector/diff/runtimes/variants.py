"""What wrong nodes compute: the same with one setting changed, if any gives their result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from onnx import defs

from inspector.base.progress import Progress
from inspector.diff.causes.cause import PassedTrial
from inspector.diff.causes.trials import Alteration, Trial, fetched
from inspector.diff.runtimes.distance import largest_error
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain
from inspector.runtime.connection import CrashError, open_worker
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.stepper import StepCache

# Each variant costs a run of all the steps.
_MOST_STEPS = 6
# ONNX's schemas list these only in their prose. onnxruntime refuses those that do not suit.
_CHOICES = {
    "approximate": ("none", "tanh"),
    "auto_pad": ("SAME_UPPER", "SAME_LOWER", "VALID"),
    "coordinate_transformation_mode": (
        *("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "output_half_pixel"),
    ),
    "direction": ("forward", "reverse", "LEFT", "RIGHT"),
    "mode": ("nearest", "linear", "cubic", "constant", "reflect", "edge", "DCR", "CRD", "avg"),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "padding_mode": ("zeros", "border", "reflection"),
}


class Misreading(NamedTuple):
    """An attribute or an optional input of a node, and what the runtime takes it for."""

    node: Node
    name: str
    is_input: bool = False
    # None where it is ignored.
    value: Any = None
    # How far the runtime's result is from that of the changed node.
    error: float = 0.0

    def statement(self, who: str) -> Statement:
        kind = "ignores" if self.value is None else "takes_for"
        figures = {"name": self.name, "is_input": self.is_input, "value": self.value}
        return Statement(kind, who=who, op=self.node.op, **figures)

    def proof(self, kind: str) -> PassedTrial:
        return PassedTrial(Statement("same_change"), self.error, (kind,))


def variant_like(
    evaluation: Evaluation,
    steps: Sequence[Step],
    got: Mapping[str, Any],
    enough: float,
    progress: Progress,
) -> Misreading | None:
    """The first variant whose results are within `enough` of those that the runtime `got`."""
    flow = evaluation.flow
    variants = [each for step in steps for each in _variants(step.node, flow.model.opsets)]
    if not variants or len(steps) > _MOST_STEPS:
        return None
    # A setting that makes no sense can crash onnxruntime, which must not cost the values it holds.
    with suppress(CrashError), open_worker(progress) as worker:
        apart = evaluation.moved(StepCache(worker), steps)
        for variant, alteration in variants:
            trial = Trial(apart.fork(), steps, alteration)
            made = {name: fetched(trial.value(name)) for name in got}
            has_run = all(value is not None for value in made.values())
            if has_run and (error := largest_error(made, got, flow.exposed)) <= enough:
                return variant._replace(error=error)
    return None


def _variants(node: Node, opsets: Mapping[str, int]) -> Iterator[tuple[Misreading, Alteration]]:
    domain = plain_domain(node.domain)
    if not defs.has(node.op, opsets.get(domain, 0), domain) or node.subgraphs:
        return
    schema = defs.get_schema(node.op, opsets[domain], domain)
    for name in node.attrs:
        yield Misreading(node, name), Alteration(attributes={(id(node), name): None})
    for slot, (formal, tensor) in enumerate(zip(schema.inputs, node.inputs, strict=False)):
        if formal.option == formal.option.Optional and tensor.name:
            yield Misreading(node, formal.name, True), Alteration(inputs={(id(node), slot): None})
    for name, attribute in schema.attributes.items():
        # A type is no flag, though it is an integer.
        is_flag = attribute.type == defs.OpSchema.AttrType.INT and name not in ("to", "dtype")
        for value in (0, 1, -1) if is_flag else _CHOICES.get(name, ()):
            yield (
                Misreading(node, name, False, value),
                Alteration(attributes={(id(node), name): value}),
            )
