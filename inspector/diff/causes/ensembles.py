"""Why a tree ensemble differs from a candidate that gives only outputs, such as predictions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from inspector.analysis.ensembles import thresholds_of
from inspector.base.progress import Progress
from inspector.diff.causes.cause import Cause, PassedTrial
from inspector.diff.measures.meter import as_table, map_keys
from inspector.diff.measures.nearness import value_error
from inspector.diff.measures.ties import holds_scores, tied_rows
from inspector.diff.outputs.whole import Outputs
from inspector.diff.outputs.workload import answered
from inspector.diff.pairs import TensorPair
from inspector.diff.region import Region
from inspector.diff.results import CulpritKind
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.graph.storage.skeleton import skeleton_of
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.runs import run_samples, run_skeleton

Array = NDArray[Any]

_MOST_SAMPLES = 200
# Relative to the output. Sums of many leaves in float32 stay below it.
_NOISE = 1e-4
# A trial explains a row if no more than this share of its gap is left.
_LEFT = 0.05
# A few steps of float32, relative to a feature's values: a scaler before the trees rounds too.
_ON_THRESHOLD = 1e-6
# Of one row. Each doubles its trials.
_MOST_ON_THRESHOLDS = 5
_FEATURES = "features to try"
# The scales on which trees add up, with the ways there and back from the output.
_SCALES: tuple[tuple[str, Callable[[Array], Array], Callable[[Array], Array]], ...] = (
    ("value", np.asarray, np.asarray),
    ("logit", lambda p: np.log(p / (1 - p)), lambda z: 1 / (1 + np.exp(-z))),
    ("logarithm", np.log, np.exp),
    (
        "logit",
        lambda p: np.log(p) - np.log(p).mean(1, keepdims=True),
        lambda z: np.exp(z) / np.exp(z).sum(1, keepdims=True),
    ),
)


# A scale is undefined for some values, which then fit no offset.
@np.errstate(all="ignore")
def ensemble_causes(
    reference: ModelSide, candidate: Side, inputs: Inputs, outputs: Outputs, progress: Progress
) -> list[Cause]:
    """One for a model with one ensemble, tried on the worst samples and on some of the others."""
    trees = [node for node in reference.model.graph.nodes if node.op.startswith("TreeEnsemble")]
    pairs = [pair for pair in outputs.pairs if pair.judged and pair.error > _NOISE]
    if len(trees) != 1 or not pairs:
        return []
    # Scores say more than the class that they lead to.
    pair = max(pairs, key=lambda p: holds_scores(outputs.expected[p.reference]))
    end, held = TensorPair(pair.reference, pair.candidate, pair.paired_by), set(inputs.available)
    ranked = [result._index for result in outputs.by_sample if result._index in held]
    spread = ranked[:: len(ranked) // _MOST_SAMPLES + 1]
    chosen = map(inputs.sample, dict.fromkeys([*spread, *ranked[:_MOST_SAMPLES]]))
    samples = list(answered(reference, chosen, progress))
    with candidate.loaded(progress) as run:
        given = [run(outputs.standard.interface.for_candidate(sample)) for sample in samples]
    keys = map_keys(outputs.expected[end.reference])
    wanted = [_rows(s.expected or {}, end.reference, s, keys) for s in samples]
    got = [_rows(g, end.candidate, s, keys) for g, s in zip(given, samples, strict=True)]
    region = Region(tuple(trees), (), (), (), (), (end,), pair.error)
    if [rows.shape for rows in wanted] != [rows.shape for rows in got]:
        return [Cause(region, "unexplained", [Statement("no_cause")])]
    trial = _RowCorrection(np.concatenate(wanted), np.concatenate(got))
    trial.try_offset(sum(map(len, wanted[: len(spread)])))
    if not outputs.passes:
        trial.try_ties(np.concatenate([tied_rows(s.expected or {}, s.rows) for s in samples]))
        trial.try_rows(_across_thresholds(reference, trees[0], samples, end, trial.off, progress))
    if outputs.passes and not trial.statements:
        return []
    is_partial = sum(not result.match for result in outputs.by_sample) > _MOST_SAMPLES
    sampled = [Statement("tree_sampled", count=len(samples))] if is_partial else []
    return [trial.cause(region, sampled)]


def _rows(values: Values, name: str, sample: Sample, keys: Sequence[Any]) -> Array:
    table = np.asarray(as_table(values[name], keys))
    return table.reshape(1 if table.size % sample.rows else sample.rows, -1)


class _RowCorrection:
    """The reference's rows, brought nearer to the candidate's by one cause after another."""

    def __init__(self, expected: Array, got: Array) -> None:
        self._expected, self._got = expected.copy(), got
        self._are_scores = expected.dtype.kind == "f"
        self._shifted: Callable[[Array], Array] = np.asarray
        self._least = _NOISE * np.nanmax(np.abs(expected), initial=0) if self._are_scores else 0
        self._kind: CulpritKind = "rounding"
        self._before = self._gaps(expected, got)
        self.off = self._before > self._least
        self.statements: list[Statement] = []
        self._undone: list[Statement] = []

    def try_offset(self, typical: int) -> None:
        """Fitted to the first rows. Rows of one value would fit any offset, and prove none."""
        if not self._are_scores or len(np.unique(self._expected, axis=0)) < 2:
            return
        expected, got = self._expected.astype(float), self._got.astype(float)
        fits = []
        for scale, there, back in _SCALES:
            offset = np.median((there(got) - there(expected))[:typical], 0)
            gaps = self._gaps(back(there(expected) + offset), got)
            is_mended = gaps <= np.maximum(_LEFT * self._before, self._least)
            if (self.off & is_mended)[:typical].mean() > 0.5:
                fits.append((np.mean(gaps[is_mended]), scale, there, back, offset))
        if not fits:
            return
        _, scale, there, back, offset = min(fits, key=lambda fit: fit[0])
        self._shifted = lambda rows: back(there(rows) + offset)
        self._expected = self._shifted(expected)
        self._before, self._kind = self._gaps(self._expected, got), "fault"
        # The predictions may have been written with few digits.
        self.off = self._before > max(self._least, np.median(self._before) / _LEFT)
        offsets, is_all = [f"{value:.4g}" for value in offset], not self.off.any()
        self.statements.append(
            Statement("tree_offset", scale=scale, offsets=offsets, is_all=is_all)
        )
        self._undone.append(Statement("tree_offset_added"))

    def try_ties(self, is_tied: Array) -> None:
        if not self._are_scores and len(is_tied) == len(self.off):
            rows = np.flatnonzero(self.off & is_tied)
            self._explain(rows, self._got[rows], "tree_ties", "tree_ties_broken")

    def try_rows(self, others: Iterator[tuple[int, Array]]) -> None:
        """`others` has further results for some rows, by their numbers."""
        found = {}
        for row, values in others:
            values = self._shifted(values[None])
            [gap] = self._gaps(values, self._got[row : row + 1])
            if gap <= max(_LEFT * self._before[row], self._least):
                found[row] = values[0]
        self._explain(list(found), list(found.values()), "tree_thresholds", "tree_other_branch")

    def cause(self, region: Region, caveats: Sequence[Statement]) -> Cause:
        proof, statements, kind = None, self.statements, self._kind
        if statements:
            left = value_error(self._expected, self._got)
            kinds = ("attribute",) if kind == "fault" else ("rows",)
            proof = PassedTrial(Statement("tree_undone", parts=self._undone), left, kinds)
        if self.off.any() or not statements:
            rest = Statement("tree_rest", count=int(self.off.sum()))
            statements = [*statements, rest if statements else Statement("no_cause")]
            if kind != "fault":
                kind, proof = "unexplained", None
        return Cause(region, kind, [*statements, *caveats], proof, reference=region.reference_nodes)

    def _explain(self, rows: Any, values: Any, kind: str, undone: str) -> None:
        if len(rows):
            self._expected[rows], self.off[rows] = values, False
            self.statements.append(Statement(kind, count=len(rows)))
            self._undone.append(Statement(undone))

    def _gaps(self, expected: Array, got: Array) -> Array:
        gaps = np.abs(expected - got) if self._are_scores else expected != got
        return np.asarray(np.nan_to_num(gaps.max(1).astype(float), nan=np.inf))


def _across_thresholds(
    reference: ModelSide,
    trees: Node,
    samples: Sequence[Sample],
    end: TensorPair,
    is_off: Array,
    progress: Progress,
) -> Iterator[tuple[int, Array]]:
    """The results of the rows that are off and sit on thresholds, for each side of those."""
    model, name, thresholds = reference.model, trees.inputs[0].name, thresholds_of(trees)
    runs = run_samples(model, [s.feeds for s in samples], [name], reference.options, progress)
    tables = [np.atleast_2d(run[name]) for run in runs]
    if sum(map(len, tables)) != len(is_off) or tables[0].dtype.kind != "f":
        return
    # For each sample and choice of sides: its features, and the rows that were moved.
    tries: dict[tuple[int, int], tuple[Array, list[tuple[int, int]]]] = {}
    places = ((number, row) for number, table in enumerate(tables) for row in range(len(table)))
    for whole, (number, row) in itertools.islice(
        ((n, place) for n, place in enumerate(places) if is_off[n]), _MOST_SAMPLES
    ):
        sides = _sides(tables[number][row], thresholds)
        for choice, values in enumerate(itertools.product(*sides.values()) if sides else ()):
            features, moved = tries.setdefault((number, choice), (tables[number].copy(), []))
            features[row, list(sides)] = values
            moved.append((row, whole))
    if not tries:
        return
    skeleton, code = skeleton_of(model), helper.np_dtype_to_tensor_dtype(tables[0].dtype)
    skeleton.proto.graph.node[model.graph.nodes.index(trees)].input[0] = _FEATURES
    skeleton.proto.graph.input.append(helper.make_tensor_value_info(_FEATURES, code, [None, None]))
    feeds = [{**samples[n].feeds, _FEATURES: features} for (n, _), (features, _) in tries.items()]
    results = run_skeleton(skeleton, feeds, reference.options, progress)
    for ((number, _), (_, moved)), result in zip(tries.items(), results, strict=True):
        rows = _rows(result, end.reference, samples[number], ())
        yield from ((whole, rows[row]) for row, whole in moved)


def _sides(row: Array, thresholds: dict[int, Array]) -> dict[int, tuple[float, float]]:
    """For each feature that sits on a threshold: a value just below that, and one just above."""
    found = {}
    for feature, values in thresholds.items():
        margin = _ON_THRESHOLD * max(abs(row[feature]), np.median(np.abs(values))) + 1e-37
        if (np.abs(values - row[feature]) <= margin).any():
            found[feature] = row[feature] - 2 * margin, row[feature] + 2 * margin
    return dict(itertools.islice(found.items(), _MOST_ON_THRESHOLDS))
