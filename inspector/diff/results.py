"""What a comparison finds. Fields are named as their JSON keys."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from numpy.typing import NDArray

from inspector.base.displayed import Report
from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.guard import MODEL, Target, guard, reproducer_targets
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import shell_line
from inspector.diff.repair_results import ConverterCall, CulpritGroup, CurvePoint, Remedy, Standing
from inspector.graph.model import Model

if TYPE_CHECKING:
    from inspector.analysis.source_lines import Source
    from inspector.diff.region import Region

# "rounding": simulated rounding accounts for the error. "approximation": converters do this on
# purpose, and it stays close. "unexplained": no trial passed. "fault": a trial proved a mistake.
CulpritKind: TypeAlias = Literal["rounding", "approximation", "unexplained", "fault"]


@dataclass(frozen=True)
class Pair:
    """A tensor of the reference, and the tensor of the candidate that stands for it."""

    reference: str
    candidate: str
    # "name", "structure", "weights", "value", "effect" or "map"; for outputs, also how the
    # interfaces were matched.
    paired_by: str
    # The five figures of `max_diff`.
    abs: float
    rel: float
    sum: float
    n: float
    dnan: float
    # Relative L2 distance when each model runs on its own. Infinite if the shapes differ.
    error: float
    # The same when the candidate's region is fed the reference's values, if that could be run.
    created: float | None
    # As seen in the run. A value that is not a tensor has no shape.
    reference_dtype: str = ""
    candidate_dtype: str = ""
    reference_shape: tuple[int, ...] | None = None
    candidate_shape: tuple[int, ...] | None = None
    # Where layouts differ, `candidate.transpose(axes)` has the reference's.
    axes: tuple[int, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class OutputPair(Pair):
    """A pair of model outputs, from the unmodified models and over all samples."""

    match: bool
    # The lowest of any sample. None where it means nothing, as for strings.
    cosine: float | None
    # The share of rows whose largest element along the last axis is in the same place.
    argmax_agreement: float | None
    # Those that suit it, pooled. `perplexity` and `accuracy` have a figure for each side.
    measures: dict[str, Any] = field(default_factory=dict, hash=False)
    # Whether the verdict goes by it.
    judged: bool = True
    # Where a PyTorch module returns it in a dict, and the export has another name: its key there.
    key: str | None = None
    # Nothing in it was compared, so its figures say nothing.
    _is_blank: bool = field(default=False, repr=False)


@dataclass(frozen=True, slots=True)
class SampleResult:
    """How the judged outputs did on one sample. Of several outputs, it has the worst figures."""

    # Its file, or its file and line.
    sample: str
    match: bool
    error: float
    measures: dict[str, Any] = field(hash=False)
    _index: int = field(repr=False)
    _file: Path | None = field(default=None, repr=False)
    _text: str | None = field(default=None, repr=False)
    # Of a classifier: the reference's best class, and the candidate's.
    _classes: tuple[Any, ...] = field(default=(), repr=False)
    # The text that each side comes to by itself, where words are counted. A row is a line.
    reference_text: str | None = None
    candidate_text: str | None = None


@dataclass(frozen=True)
class StepResult:
    """The same for one step of decoding, over all samples. The prompt is step 0."""

    step: int
    match: bool
    error: float
    measures: dict[str, Any] = field(hash=False)


@dataclass(frozen=True)
class Mismatch:
    """The earliest step at which a sample fails."""

    sample: str
    step: int


@dataclass(frozen=True)
class Decoding:
    """What greedy decoding showed."""

    steps: int
    first_mismatch: Mismatch | None
    by_step: tuple[StepResult, ...]
    # The sample that was looked inside, and how each side goes on from it when left to itself.
    sample: str
    prompt: str | None
    reference_text: str
    candidate_text: str
    # The word error rate over all samples, where words are counted.
    wer: float | None = None


@dataclass(frozen=True)
class FileResult:
    """One file of an export. The names are those within the two folders."""

    file: str
    reference: str
    # False where both have the same bytes, and were run in the same way.
    differs: bool
    # Where the outputs fail: the share of the error that goes with the reference's in its place.
    recovered: float | None = None


@dataclass(frozen=True)
class Proof:
    """The trial that showed a cause: the region was run again, with the cause undone."""

    # Such as "the attribute axis put right".
    undone: str
    # What the region creates then.
    created: float
    # Of "attribute", "weight", "scale", "zero point", "packing", "rows", "wiring", "operator",
    # "nodes", "opset", "kernel", "range" and "overflow".
    kinds: tuple[str, ...]
    # The candidate's nodes that it lies in.
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Culprit:
    """A region that creates error."""

    # Node names. An id stands in for a name that is empty or repeated.
    reference_nodes: tuple[str, ...]
    candidate_nodes: tuple[str, ...]
    created: float
    # The share of the output error that goes when the region is restored, if that was tried.
    recovered: float | None
    cause: str
    # Simulated rounding accounts for the error.
    expected: bool
    # The pair at which the region ends.
    reference: str
    candidate: str
    # In a loop or a function: the passes or calls in which it is one, worst first, such as "#3".
    steps: tuple[str, ...] = ()
    # Where the reference is a PyTorch module: the call at fault.
    source: Source | None = None
    # The node at fault, or else the region's main one. It is the reference's unless `in_candidate`.
    node: str = ""
    in_candidate: bool = False
    # None if no cause was proved, or if it is plain rounding.
    proof: Proof | None = None
    # With no cause: the region's differences, none of which a trial bore out.
    untested: tuple[str, ...] = ()
    _: KW_ONLY
    kind: CulpritKind
    # In an export: the candidate's file that it lies in.
    file: str | None = None
    _region: Region = field(repr=False, compare=False)

    @property
    def _is_meant(self) -> bool:
        """Whether converters do this on purpose."""
        return self.kind in ("rounding", "approximation")

    @property
    def _flattens(self) -> bool:
        """Whether it flattens channels, which is more harm than its figures show."""
        return self.kind == "fault" and self.proof is not None and "range" in self.proof.kinds


@dataclass(frozen=True)
class Reason:
    """One reason why a verdict is no match. `docs/finding-a-fault.md` lists the kinds."""

    kind: str
    message: str


@dataclass(frozen=True)
class Change:
    """A difference in structure or weights. A side that lacks the thing is None."""

    kind: str
    reference: str | None
    candidate: str | None
    detail: str


@dataclass(frozen=True)
class Amplifier:
    """Nodes that create no error of their own, but magnify the error that reaches them."""

    reference_nodes: tuple[str, ...]
    candidate_nodes: tuple[str, ...]
    error_in: float
    error_out: float


@dataclass(frozen=True)
class Coverage:
    """The share of the nodes that compute on input values which lies in a measured region."""

    reference: float
    candidate: float
    # Of their results, the share that has a partner.
    reference_tensors: float
    candidate_tensors: float


@dataclass(frozen=True, kw_only=True)
class Repair(Report):
    """A candidate that was written with remedies, or with its worst regions restored."""

    path: Path
    # For onnxruntime's quantiser: the reference's nodes to leave in float.
    nodes_to_exclude: tuple[str, ...]
    # Whether the `goal` holds on the `samples` that `before` and `after` were measured on.
    met: bool
    goal: str
    samples: int
    reference: Standing
    before: Standing
    after: Standing
    remedies: tuple[Remedy, ...]
    settings: tuple[ConverterCall, ...]
    # Of a repair to a goal: the samples that remedies were fitted to, and the others.
    fitted: int = 0
    held_out: int = 0
    curve: tuple[CurvePoint, ...] = ()
    # Why the goal is not met.
    reasons: tuple[Reason, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def recovered(self) -> float:
        return recovered_share(self.before.error, self.after.error)


@dataclass(frozen=True)
class Reproducer(Report):
    """A culprit that was written as two small models and their inputs."""

    folder: Path
    # The reference's side, the candidate's side and their inputs.
    files: tuple[Path, ...]
    culprit: Culprit
    warnings: tuple[str, ...] = ()
    # Those that put the candidate on another runtime.
    _flags: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        # An absolute path, or one from ".", cannot be taken for a flag.
        paths = [f"./{file}" if str(file).startswith("-") else str(file) for file in self.files]
        models, inputs = paths[:2], paths[2]
        return shell_line(["onnx-inspector", "diff", *models, "--inputs", inputs, *self._flags])


def recovered_share(before: float, after: float) -> float:
    """The share of an error that has gone. Negative when it has grown."""
    return 0.0 if before in (0, after) else 1 - after / before


class Inquiry(Protocol):
    """What can still be asked of the investigation behind a comparison."""

    @property
    def reads(self) -> Sequence[object]: ...
    @property
    def can_blame(self) -> bool: ...
    @property
    def models(self) -> tuple[Model, Model | None]:
        """The graphs that names refer to. For two optimisation levels, those made at each."""

    def addresses(self, name: str, in_candidate: bool) -> Sequence[str]:
        """The tensors of a model that one side of a pair is a value of."""

    def feeds(self, in_candidate: bool) -> Mapping[str, Any]: ...
    def changes(self, progress: Progress = ...) -> tuple[Change, ...]: ...
    def alone(self, result: SampleResult, progress: Progress) -> Comparison: ...
    def showing(self, comparison: Comparison, file: str | None) -> Comparison: ...
    def ranking_runs(self) -> int: ...
    def ranked(self, progress: Progress) -> Comparison: ...
    def blamed(self, progress: Progress) -> Comparison: ...
    def repair(
        self, culprits: Sequence[Culprit], count: int, path: PathLike, progress: Progress
    ) -> Repair: ...
    def reproducer(
        self, culprit: Culprit, folder: PathLike, with_data: bool, progress: Progress
    ) -> Reproducer: ...
    def arrays(self, pair: Pair, progress: Progress = ...) -> tuple[NDArray[Any], NDArray[Any]]: ...


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Comparison(Report):
    """What `compare` found."""

    # The two files' names.
    reference: str
    candidate: str
    # None where neither a match nor a difference was shown.
    match: bool | None
    # Why it is no match, and what to do.
    reasons: tuple[Reason, ...] = ()
    # Why a model could not run.
    failure: str | None = None
    # Nothing was run: `match` means that there are no `changes`.
    static: bool = False
    # How the outputs were judged, such as "rtol 0.001, atol 0.0001".
    criterion: str = ""
    outputs: tuple[OutputPair, ...] = ()
    # In the order in which the reference computes them, outputs included.
    pairs: tuple[Pair, ...] = ()
    # Worst first.
    culprits: tuple[Culprit, ...] = ()
    # After blame: the culprits that share a role, restored together. Worst first.
    groups: tuple[CulpritGroup, ...] = ()
    amplifiers: tuple[Amplifier, ...] = ()
    coverage: Coverage | None = None
    samples: int = 0
    # The samples that could not be read or run, and were left out.
    skipped: int = 0
    # Counted from 0. Inner tensors are compared on this sample.
    worst_sample: int = 0
    # Worst first.
    by_sample: tuple[SampleResult, ...] = ()
    decoding: Decoding | None = None
    # Of two exports, the most harmful first. `pairs` and `changes` are the first one's.
    files: tuple[FileResult, ...] = ()
    # The inputs whose values were made up. Figures from those say little about real use.
    generated: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    # The `_index` of the worst sample. It also counts generated ones that the reference refused.
    _worst_index: int = 0
    # The file that `in_file` has narrowed it to.
    _file: str | None = None
    _investigation: Inquiry

    @property
    def _reference_model(self) -> Model:
        return self._investigation.models[0]

    @property
    def _candidate_model(self) -> Model | None:
        return self._investigation.models[1]

    def _files(self) -> Sequence[object]:
        return self._investigation.reads

    def _pairs_by_address(self, in_candidate: bool) -> dict[str, Pair]:
        """The worst pair of each tensor of one model: it has one in each pass and call."""
        pairs = sorted(self.pairs, key=lambda p: math.inf if math.isnan(p.error) else p.error)
        return {
            address: pair
            for pair in pairs
            for name in [pair.candidate if in_candidate else pair.reference]
            for address in (name, *self._investigation.addresses(name, in_candidate))
        }

    @property
    def changes(self) -> tuple[Change, ...]:
        """What differs in structure and weights. It reads every weight, so it waits till asked."""
        return self._investigation.changes()

    def __bool__(self) -> bool:
        """The verdict. One that was not shown is no match."""
        return bool(self.match)

    def look_inside(self, sample: int, *, progress: Progress = SILENT) -> Comparison:
        """The comparison of `by_sample[sample]` alone, with its own pairs and culprits."""
        if not -self.samples <= sample < self.samples:
            raise InputError(f"sample {sample}: there are {self.samples}, counted from 0.")
        return self._investigation.alone(self.by_sample[sample], progress)

    def in_file(self, file: str | None = None) -> Comparison:
        """Of two exports: the same with the culprits and pairs of one file, such as the worst."""
        if self._file is not None and file in (None, self._file):
            return self
        return self._investigation.showing(self, file)

    def assert_match(self) -> None:
        """Raise AssertionError, with the report as its message, unless the models match."""
        __tracebackhide__ = True  # pytest then points at the caller.
        if not self.match:
            raise AssertionError(f"\n{self}")

    def repair(self, count: int, path: PathLike, *, progress: Progress = SILENT) -> Repair:
        """Write the candidate with its `count` most harmful regions restored, and run it."""
        guard(Target(path, MODEL), reads=[self])
        return self._investigation.repair(self.culprits, count, path, progress)

    def write_reproducer(
        self,
        folder: PathLike,
        culprit: int = 0,
        *,
        with_data: bool = False,
        progress: Progress = SILENT,
    ) -> Reproducer:
        """Write a culprit, by default the worst, as two small models with their inputs.

        Those are stand-in values, unless `with_data` is given here or to `compare`.
        """
        if not self.culprits:
            raise InputError(f"{self.candidate}: has no culprit, so there is none to reproduce.")
        if not 0 <= culprit < len(self.culprits):
            raise InputError(f"culprit {culprit}: give one from 0 to {len(self.culprits) - 1}.")
        guard(*reproducer_targets(folder), reads=[self])
        return self._investigation.reproducer(self.culprits[culprit], folder, with_data, progress)

    def __repr__(self) -> str:
        return (
            f"Comparison({self.reference!r}, {self.candidate!r}, match={self.match}, "
            f"pairs={len(self.pairs)}, culprits={len(self.culprits)})"
        )
