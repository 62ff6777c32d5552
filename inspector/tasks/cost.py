"""`cost`: settles the sizes to count at, measures what is asked for, and counts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from inspector.analysis.cost.counts import count_cost
from inspector.analysis.cost.results import Cost, LayerFigures, Profile
from inspector.analysis.shapes import input_symbols
from inspector.analysis.shapes.engine import trace_model
from inspector.analysis.shapes.symbols import Symbols
from inspector.analysis.shapes.trace import ShapeTrace
from inspector.base.collector import paused_collector
from inspector.base.errors import ModelFileError, RunError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import listed
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.tensor import Tensor
from inspector.runtime.inputs import InputOptions, InputSource, prepare_inputs
from inspector.runtime.inputs.decoder import decoder_of
from inspector.runtime.inputs.formulas import evaluate, symbols_in
from inspector.runtime.inputs.sizes import check_dims, named_dims
from inspector.runtime.options import RunOptions
from inspector.runtime.profile import profiles
from inspector.runtime.runs import run_model
from inspector.tasks.sizes import given_dims

_PROMPT_TOKENS = 32


def cost(
    model: ModelLike,
    dims: Mapping[str, int] | None = None,
    *,
    profile: bool = False,
    layers: bool = False,
    against: ModelLike | None = None,
    inputs: InputSource | None = None,
    seed: int = 0,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    progress: Progress = SILENT,
) -> Cost:
    """Multiply-accumulates and memory, by operator and module. `profile` adds measured times.

    Free dimensions take their sizes from `dims` or `inputs`, and are otherwise assumed to be 1.
    With `inputs` or `profile`, a run measures the sizes that depend on data. `against` is a
    second model, to be set beside it. `layers` adds the table of layers, whose errors are those
    against that model.
    """
    options = RunOptions(provider, optimize, custom_ops, provider_options=provider_options)
    request = InputOptions(inputs, dims or {}, seed)
    models = [load(model), *([] if against is None else [load(against)])]
    cases = [_cases(loaded, request, options, profile, progress) for loaded in models]
    jobs = [(case.model, case.feeds or {}) for phases in cases for case in phases]
    times = iter(profiles(jobs, options, progress) if profile else ())
    costs = []
    for phases in cases:
        first, *step = (_counted(case, next(times, None), options, progress) for case in phases)
        costs.append(replace(first, step=step[0] if step else None))
    table = _layers(models, request, options, progress) if layers else None
    return replace(costs[0], layers=table, against=costs[1] if costs[1:] else None)


def _layers(
    models: list[Model], request: InputOptions, options: RunOptions, progress: Progress
) -> tuple[LayerFigures, ...]:
    from inspector.diff.compare import comparison_of
    from inspector.diff.options import CompareOptions
    from inspector.tasks.layers import layer_table

    comparison = None
    if models[1:]:
        comparison = comparison_of(models[1], models[0], CompareOptions(request, options), progress)
    return layer_table(models[0], request, options, comparison, progress)


class _Case(NamedTuple):
    """A model at one set of sizes. `inner` has those given for sizes that depend on data."""

    model: Model
    given: dict[str, int]
    inner: dict[str, int]
    feeds: Mapping[str, Any] | None


def _cases(
    model: Model, request: InputOptions, options: RunOptions, profile: bool, progress: Progress
) -> list[_Case]:
    free = {part for name in input_symbols(model) for part in (name, *symbols_in(name))}
    inner = {name: size for name, size in request.dims.items() if name not in free}
    request = replace(request, dims={n: size for n, size in request.dims.items() if n in free})
    given = given_dims(model, request)
    if profile and (phases := _decoder_phases(model, request, options, progress)):
        sizes = (_sizes_of(model, feeds) for feeds in phases)
        kept = ({name: size for name, size in each.items() if name in given} for each in sizes)
        return [_Case(model, each, inner, feeds) for each, feeds in zip(kept, phases, strict=True)]
    is_run = profile or request.source is not None
    return [
        _Case(model, given, inner, prepare_inputs(model, request).first.feeds if is_run else None)
    ]


def _sizes_of(model: Model, feeds: Mapping[str, Any] | None) -> dict[str, int]:
    return given_dims(model, InputOptions(feeds)) if feeds else {}


def _counted(case: _Case, profile: Profile | None, options: RunOptions, progress: Progress) -> Cost:
    model, given = case.model, case.given | case.inner
    sizes = given | _sizes_of(model, case.feeds)
    sizes |= _assumed_sizes(model, sizes)
    trace, symbols = trace_model(model, sizes, progress)
    check_dims(model, {n: s for n, s in case.inner.items() if n not in symbols.names or s < 0})
    notes = []
    if profile is not None and (lost := [k.op for k in profile.kernels if not k.nodes]):
        notes.append(f"Some kernels could not be traced to nodes: {listed(sorted(set(lost)))}.")
    if waiting := _open_sizes(trace, symbols, given):
        measured, note = _measure(model, waiting, case.feeds, options, progress)
        notes.append(note)
        if measured:
            trace, _ = trace_model(model, sizes | measured, progress)

    assumed = {name: size for name, size in sizes.items() if name not in given}
    with paused_collector():
        counted = count_cost(model, trace, sizes, assumed, profile, progress)
    return replace(counted, notes=(*counted.notes, *notes))


def _assumed_sizes(model: Model, given: Mapping[str, int]) -> dict[str, int]:
    """1 for each open symbol. A dimension that is declared as `past + 1` follows from `past`."""
    names = [name for name in input_symbols(model) if name not in given]
    ones = {part: 1 for name in names for part in symbols_in(name) if part not in given}
    return ones | {name: max(0, evaluate(name, {**ones, **given})) for name in names}


def _open_sizes(
    trace: ShapeTrace, symbols: Symbols, given: Mapping[str, int]
) -> dict[str, tuple[Tensor, int]]:
    """Where each size that depends on data first stands. Those of the most tensors come first."""
    names = [name for name in symbols.origins if name not in given]
    facts = (fact for step in trace.steps for fact in step.outputs) if names else ()
    uses = Counter(str(dim) for fact in facts for dim in fact.shape or ())
    return {name: symbols.origins[name] for name in sorted(names, key=lambda name: -uses[name])}


def _measure(
    model: Model,
    places: Mapping[str, tuple[Tensor, int]],
    feeds: Mapping[str, Any] | None,
    options: RunOptions,
    progress: Progress,
) -> tuple[dict[str, int], str]:
    """The sizes that depend on data, as far as a run tells them, and a note on that."""
    first = next(iter(places))
    if feeds is None:
        return {}, (
            f"Sizes that depend on data are open: {listed(list(places))}. "
            f"Measure them with {option('inputs')} or {option('profile')}, or give them as in "
            f"{option('dims', {first: 100})}."
        )
    try:
        names = {tensor.name for tensor, _ in places.values()}
        values = run_model(model, feeds, names, options, progress)
    except (RunError, ModelFileError) as error:
        return {}, f"Sizes that depend on data could not be measured. {error}"
    shapes = {name: getattr(value, "shape", ()) for name, value in values.items()}
    sizes = {
        name: shapes[tensor.name][axis]
        for name, (tensor, axis) in places.items()
        if axis < len(shapes[tensor.name])
    }
    found = listed([f"{name}={size}" for name, size in sizes.items()])
    return sizes, f"Sizes that depend on data are those of one run: {found}."


def _decoder_phases(
    model: Model, request: InputOptions, options: RunOptions, progress: Progress
) -> list[Mapping[str, Any]]:
    """The feeds of a decoder's two kinds of run: over the prompt, and for one more token.

    There are none if it has no cache, or if the user chose its past.
    """
    decoder = decoder_of(model)
    if decoder is None or not decoder.caches:
        return []
    tokens = decoder.tokens
    axes = named_dims(tokens, decoder.types[tokens])
    pasts = {dim for name in decoder.caches for dim in named_dims(name, decoder.types[name])[1:]}
    if isinstance(axes[1], int) or any(request.dims.get(str(dim)) for dim in pasts):
        return []
    if request.source is None:
        usual = zip(axes, (1, _PROMPT_TOKENS), strict=True)
        sizes = {dim: size for dim, size in usual if isinstance(dim, str)} | dict(request.dims)
        made = prepare_inputs(model, replace(request, dims=sizes)).first.feeds
        # Tokens that are given start with an empty cache.
        request = replace(request, source={tokens: made[tokens]})
    prompt = prepare_inputs(model, request).first.feeds
    if any(prompt[name].size for name in decoder.caches):
        return []
    outputs = run_model(model, prompt, None, options, progress)
    return [prompt, decoder.advanced(prompt, outputs, prompt[tokens][:, -1])]
