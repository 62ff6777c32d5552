"""What a target runtime would not accept: a newer opset, other operators, sizes that vary."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike

from inspector.analysis.checks.results import Problem, error
from inspector.analysis.shapes.engine import trace_model
from inspector.analysis.shapes.facts import Fact
from inspector.analysis.shapes.sizes import symbols_in
from inspector.analysis.shapes.symbols import input_symbols
from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.base.text_files import read_text
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import function_opsets, plain_domain, schema_of

_LONGEST_LIST = 1_000_000
# The sizes of their results follow from the values that they read.
_SELECTING = {"Compress", "NonMaxSuppression", "NonZero", "StringSplit", "Unique"}


def opset_problems(model: Model, ceiling: int) -> Iterator[Problem]:
    if ceiling < 1:
        raise InputError(f"{option('max_opset', ceiling)}: is no opset. Give 1 or more.")
    declared = [model.opsets, *map(function_opsets, model.functions)]
    opset = max(opsets.get("", 0) for opsets in declared)
    if opset <= ceiling:
        return
    advice = f"Export it at opset {ceiling} or lower."
    yield error(
        "opset", None, f"It has opset {opset}, and the target takes up to {ceiling}. {advice}"
    )
    for (domain, op), nodes in _by_operator(model).items():
        if not domain and schema_of(op, "", opset) and not schema_of(op, "", ceiling):
            found = f"{op} ({plural(len(nodes), 'node')}) does not exist at opset {ceiling}."
            yield error("opset", nodes[0], f"{found} Write it with other operators.")


def operator_problems(
    model: Model, allowed: str | PathLike[str] | Iterable[str]
) -> Iterator[Problem]:
    """A bare name allows the operator in any domain. Letter case does not matter."""
    text = _read(allowed) if isinstance(allowed, str | PathLike) else " ".join(allowed)
    words = re.findall(r"[\w.]+(?:::?\w+)?", re.sub("#.*", "", text).casefold())
    names = {re.sub(":+", ".", word).removeprefix("ai.onnx.") for word in words}
    if not names:
        raise InputError(
            f"{option('allow_ops', allowed)}: names no operator. List one on each line."
        )
    for (domain, op), nodes in _by_operator(model).items():
        full = f"{domain}.{op}" if domain else op
        if names.isdisjoint((op.casefold(), full.casefold().removeprefix("ai.onnx."))):
            found = f"{full} ({plural(len(nodes), 'node')}) is not among the allowed operators."
            yield error("operator", nodes[0], f"{found} Write it with others, or cut it off.")


def varying_shapes(model: Model, dims: Mapping[str, int], progress: Progress) -> Iterator[Problem]:
    """The free dimensions that `dims` leaves open, and each node at which a size gets lost."""
    kind, free = "dynamic-shape", input_symbols(model)
    if waiting := [name for name in free if name not in dims]:
        advice = f"Fix them, or check at one size, as with {option('dims', {waiting[0]: 1})}."
        yield error(kind, None, f"Its inputs have free dimensions: {listed(waiting)}. {advice}")
    main, _ = trace_model(model, dims, progress)
    for step in (step for trace in main.with_inner() for step in trace.steps):
        given = [fact for fact in step.call.inputs if fact is not None]
        made = [fact for t, fact in zip(step.node.outputs, step.outputs, strict=True) if t.name]
        if step.failure or model.function(step.node) or not all(map(_is_described, given)):
            continue
        if all(map(_is_described, made)) and _symbols(made) <= _symbols(given).union(free):
            continue
        if step.node.op in _SELECTING:
            why = "depends on data. Use a mask, or a fixed count such as TopK's"
        else:
            why = "cannot be worked out before a run. Make what decides it a constant"
        yield error(kind, step.node, f"The size of what {step.node.op} gives {why}.")


def _is_described(fact: Fact) -> bool:
    return fact.kind != "tensor" or (fact.shape is not None and None not in fact.shape)


def _symbols(facts: list[Fact]) -> set[str]:
    sizes = (size for fact in facts for size in (*(fact.shape or ()), *(fact.values or ())))
    return {name for size in sizes if not isinstance(size, float) for name in symbols_in(size)}


def _by_operator(model: Model) -> dict[tuple[str, str], list[Node]]:
    """A call of a local function stands for the nodes inside it."""
    found = defaultdict(list)
    for node in (node for graph in model.graphs() for node in graph.nodes):
        if model.function(node) is None:
            found[plain_domain(node.domain), node.op].append(node)
    return found


def _read(path: str | PathLike[str]) -> str:
    try:
        file = expanded(path)
        is_short = file.stat().st_size <= _LONGEST_LIST and not file.is_char_device()
        text = read_text(file) if is_short else None
    except OSError as failure:
        raise InputError(f"{path}: {failure.strerror}. Give a file of operator names.") from failure
    if text is None:
        raise InputError(f"{path}: is not a list of operators. Give a text file of their names.")
    return text
