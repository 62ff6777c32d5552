"""Causes that lie in a runtime's kernel, and not in the file."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from inspector.analysis.operands import operands_of, plain_op
from inspector.diff.causes.trials import Alteration, Trial, Trials, fetched
from inspector.diff.causes.undos import Difference
from inspector.diff.region import Region
from inspector.diff.statement import Statement
from inspector.graph.reader.other_formats import LITE_DOMAINS
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of
from inspector.runtime.held import Held

# LiteRT's other kernels. Users can ship on the first, and the second defines the format.
_KERNELS = ("builtin", "reference")


def kernel_differences(trials: Trials) -> Iterator[Difference]:
    """For each integer product with int8 weights, the same numbers 128 higher.

    Without VNNI, x86 adds pairs of uint8 × int8 products in 16 bits, but not with uint8 weights.
    """
    for node in trials.region.candidate_nodes:
        operands = operands_of(node)
        if plain_op(node.op) not in ("Conv", "Gemm", "MatMul") or len(operands) < 2:
            continue
        slot, zero_point = operands[1].slot, operands[1].zero_point
        weight = constant_of(node.inputs[slot])
        if weight is None or zero_point is None or declared_type(weight).dtype != "int8":
            continue
        names = [node.inputs[s].name if s < len(node.inputs) else "" for s in (slot, zero_point)]
        raised = zip((slot, zero_point), names, strict=True)
        undo = Alteration(inputs={(id(node), s): partial(_raised, name) for s, name in raised})
        said = Statement("kernel_overflows", op=node.op)
        yield Difference(said, ("kernel",), undo, candidate=[node], is_guess=True)


def _raised(name: str, trial: Trial) -> Held | None:
    """A zero point that is left out is 0."""
    value = fetched(trial.value(name)) if name else np.int8(0)
    if value is None:
        return None
    return trial.base.stepper.hold(np.asarray(value.astype(np.int16) + 128, np.uint8))


def beside_opaque_nodes(region: Region, differences: Iterable[Difference]) -> list[Difference]:
    """The differences that can be told, and the kernels to try, if a node has no translation.

    Such a node of a `.tflite` or `.circle` file differs from any of the reference's, and an undo
    that replaces it cannot fail.
    """
    opaque = [n for n in region.candidate_nodes if n.domain in LITE_DOMAINS.values()]
    ids = set(map(id, opaque))
    tried = [
        Difference(
            Statement("other_kernel", op=node.op, own=node.attrs["kernels"], kernels=kernels),
            ("kernel",),
            Alteration({(id(node), "kernels"): kernels}),
            candidate=[node],
            is_guess=True,
            subject=Statement("the_kernel", op=node.op),
        )
        for node in opaque
        for kernels in _KERNELS
        if node.attrs.get("kernels", kernels) != kernels
    ]
    return tried + [d for d in differences if ids.isdisjoint(map(id, d.candidate))]
