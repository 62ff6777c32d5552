"""The one pipeline: interface, verdict, a look inside, and then whatever is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import FileChangedError, InputError, ModelFileError, RunError
from inspector.base.files import PathLike
from inspector.base.meanwhile import Chore, importing, meanwhile
from inspector.base.progress import SILENT, Progress
from inspector.diff.caveats import Caveats
from inspector.diff.caveats.about_findings import about_findings, about_nonfinite
from inspector.diff.caveats.about_verdict import about_verdict
from inspector.diff.caveats.hidden_faults import hidden_fault, other_suspect_sample
from inspector.diff.findings import Findings
from inspector.diff.measures.meter import as_table, map_keys
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides, Outputs, run_whole
from inspector.diff.results import (
    Change,
    Comparison,
    Culprit,
    OutputPair,
    Pair,
    Repair,
    Reproducer,
    SampleResult,
)
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.wording.causes import culprits_of
from inspector.graph.model import Model
from inspector.runtime.connection import SetupError
from inspector.runtime.inputs import Inputs, Sample


class Investigation:
    """Two sides, and all that has been learnt about them. `comparison` is its public face.

    It holds no activations and no process, so it can be kept. Nothing in it is worked out twice.
    """

    def __init__(
        self,
        reference: ModelSide,
        candidate: Side,
        options: CompareOptions,
        progress: Progress,
        only: tuple[Inputs, Sample] | None = None,
    ) -> None:
        """The whole pipeline. `only` narrows it to one sample of another investigation."""
        self._given, self._only = (reference, candidate), only
        self.reference, self.candidate, self.options = reference, candidate, options
        # What no result may be written over.
        paths = reference.path, candidate.path, options.inputs.source, options.run.custom_ops
        self.reads = (*self.models, *paths)
        options.tolerances.check([tensor.name for tensor in reference.model.graph.outputs])
        self.interface = candidate.interface(reference, options, progress)
        self.outputs: Outputs | None = None
        self.findings = Findings()
        # The sides that `findings` is about: laid flat, where a model has bodies or functions.
        self._inside: tuple[ModelSide, Side] = reference, candidate
        self._changes: tuple[Change, ...] | None = None
        self._blamed: Comparison | None = None
        self.comparison = Comparison(
            reference=reference.name,
            candidate=candidate.name,
            match=None,
            warnings=self.interface.warnings,
            notes=self.interface.notes,
            _investigation=self,
        )
        if options.static:
            self._add(match=not self.changes(progress), static=True)
        elif (outputs := self._judge(progress)) is not None:
            self._look_inside(outputs, progress)
            if options.blame:
                self.comparison = self.blamed(progress)

    @property
    def models(self) -> tuple[Model, Model | None]:
        return self.reference.model, self.candidate.model

    def addresses(self, name: str, in_candidate: bool) -> Sequence[str]:
        side = self._inside[1] if in_candidate else self._inside[0]
        return side.flat.addresses(name) if isinstance(side, ModelSide) else [name]

    def changes(self, progress: Progress = SILENT) -> tuple[Change, ...]:
        if self._changes is None and self.candidate.model and self.reference.editable is not None:
            from inspector.diff.static.changes import static_changes

            models = self.reference.model, self.candidate.model
            self._changes = static_changes(*models, progress, self.interface)
        return self._changes or ()

    def blamed(self, progress: Progress) -> Comparison:
        """The comparison with each culprit's `recovered` measured."""
        from inspector.diff.repair.blame import measure_recovered

        result = self.comparison
        if self._blamed is None and result.culprits:
            sides = self.model_sides("blame")
            blame = measure_recovered(sides, result.culprits, self.options.trials, progress)
            self._blamed = replace(
                result,
                culprits=tuple(blame.culprits),
                groups=blame.groups,
                warnings=(*result.warnings, *blame.warnings),
                notes=(*result.notes, *blame.notes),
            )
        return result if self._blamed is None else self._blamed

    def repair(
        self, culprits: Sequence[Culprit], count: int, path: PathLike, progress: Progress
    ) -> Repair:
        from inspector.diff.repair.worst_regions import check_repair, restore_worst

        sides = self.model_sides("repair")
        check_repair(sides, culprits, count)
        # In the order that blame gives them.
        ends = {culprit.candidate for culprit in culprits}
        ranked = [c for c in self.blamed(progress).culprits if c.candidate in ends]
        generated = self.comparison.generated
        return restore_worst(sides, ranked, count, path, generated, self.options, progress)

    def reproducer(self, culprit: Culprit, folder: PathLike, progress: Progress) -> Reproducer:
        from inspector.diff.repair.reproducer import write_reproducer

        sides = self.model_sides("reproduce")
        return write_reproducer(sides, culprit, folder, progress)

    def alone(self, result: SampleResult, progress: Progress) -> Comparison:
        only = self.inputs, self.inputs.sample(result._index)
        return Investigation(
            *self._given, replace(self.options, blame=False), progress, only
        ).comparison

    def arrays(self, pair: Pair, progress: Progress = SILENT) -> tuple[NDArray[Any], NDArray[Any]]:
        """A pair's values on the worst sample, as its figures saw them."""
        if self.outputs is None:
            raise InputError("Nothing was run, so there are no values. Compare with a run.")
        sample = self.outputs.worst
        link = self.findings.links.get(pair.candidate)
        if isinstance(pair, OutputPair) and self.outputs.got:
            expected, got = self.outputs.expected[pair.reference], self.outputs.got[pair.candidate]
            expected, got = as_table(expected), as_table(got, map_keys(expected))
            link = next(k for k in self.interface.outputs if k.reference == pair.reference)
        else:
            expected = self._inside[0].value(pair.reference, sample, progress)
            converted = self.interface.for_candidate(sample)
            got = self._inside[1].value(pair.candidate, converted, progress)
        if link is None or not (isinstance(expected, np.ndarray) and isinstance(got, np.ndarray)):
            raise InputError(f"{pair.reference!r} is not a tensor. Choose a pair of tensors.")
        return expected, link.checked(expected, got).relation.to_reference(got)

    def _judge(self, progress: Progress) -> Outputs | None:
        """The verdict, or None if one of two models cannot run: only `changes` are then told."""
        reference, candidate, options = self.reference, self.candidate, self.options
        only = self._only
        inputs = self.inputs = (
            only[0] if only else candidate.inputs(reference, self.interface, options, progress)
        )
        self.workload = [only[1]] if only else candidate.workload(inputs)
        try:
            with meanwhile(*self._chores()):
                outputs = run_whole(
                    reference, candidate, self.workload, inputs, self.interface, options, progress
                )
        except (RunError, ModelFileError) as error:
            are_written = candidate.model is not None and reference.editable is not None
            if not are_written or isinstance(error, SetupError | FileChangedError):
                raise
            self.changes(progress)
            self._add(failure=str(error))
            return None
        self._take_verdict(outputs)
        reference = self.reference = reference.graph(outputs.worst, progress)
        self.comparison = replace(self.comparison, notes=(*inputs.notes, *self.comparison.notes))
        self._add(
            about_verdict(reference, candidate, inputs, outputs, progress),
            match=outputs.passes,
            criterion=outputs.standard.text(self._given[0].keys),
            samples=outputs.samples,
            by_sample=outputs.by_sample,
            decoding=outputs.decoding,
            generated=inputs.generated,
        )
        return outputs

    def _take_verdict(self, outputs: Outputs) -> None:
        self.outputs, index = outputs, outputs.worst.index
        self._add(worst_sample=sum(r._index < index for r in outputs.by_sample), _worst_index=index)

    def _chores(self) -> Iterator[Chore]:
        """What the look inside will need, and can be made ready while the whole models run."""
        yield importing("inspector.diff.look_inside")
        for side in (self.candidate, self.reference):
            if isinstance(side, ModelSide) and side.editable is not None:
                yield from (partial(getattr, side, name) for name in ("skeleton", "flow"))

    def _look_inside(self, outputs: Outputs, progress: Progress) -> None:
        try:
            self._take_optimized_graphs(progress)
            findings = self._findings(outputs, progress)
        except SetupError:
            raise
        except RunError as error:
            findings = Findings(error=str(error))
        outputs = self.outputs or outputs
        self.findings = findings
        self._add(about_nonfinite(*self._given, outputs, findings, progress))
        keys = self._given[0].keys
        ends = [
            replace(p, created=findings.created.get(p.candidate), key=keys.get(p.reference))
            for p in outputs.pairs
        ]
        # An output keeps the figures of the verdict.
        pairs = {(pair.reference, pair.candidate): pair for pair in (*findings.pairs, *ends)}
        self._add(
            about_findings(self.candidate, outputs, findings, self.comparison.match),
            outputs=tuple(ends),
            pairs=tuple(pairs.values()),
            culprits=culprits_of(findings),
            amplifiers=tuple(findings.amplifiers),
            coverage=findings.coverage,
        )

    def _findings(self, outputs: Outputs, progress: Progress) -> Findings:
        from inspector.diff.look_inside import look_at_values, look_inside

        interface, sample, options = self.interface, outputs.worst, self.options
        if not isinstance(self.candidate, ModelSide):
            paired = self.candidate.value_pairs(
                self.reference, interface, sample, options, progress
            )
            return look_at_values(self.reference.flow, paired, outputs)
        whole = ModelSides(self.reference, self.candidate, interface, self.workload, outputs)
        sides, findings = look_inside(whole, options, progress)
        hidden = hidden_fault(sides, findings, options, progress)
        if not hidden and (other := other_suspect_sample(whole, findings, options, progress)):
            again = look_inside(replace(whole, outputs=other), options, progress)
            if hidden := hidden_fault(again[0], again[1], options, progress):
                sides, findings = again
                self._take_verdict(other)
        self._inside = sides.reference, sides.candidate
        if hidden:
            self._add(Caveats([hidden]), match=False)
        return findings

    def _take_optimized_graphs(self, progress: Progress) -> None:
        """Swaps in the graph that each level makes, since single nodes are never fused."""
        if isinstance(self.candidate, ModelSide) and self.candidate.level != self.reference.level:
            self.reference, self.candidate = (
                side.optimized(progress) for side in (self.reference, self.candidate)
            )
            note = "Nodes and changes are those of the graphs that onnxruntime makes at each level."
            self._add(Caveats(notes=[note]))

    def model_sides(self, purpose: str) -> ModelSides:
        name = self.candidate.name
        reference, candidate = self._inside
        if self.outputs is None or not isinstance(candidate, ModelSide):
            raise InputError(f"{name}: to {purpose} it, two models must have run.")
        if reference.editable is None and purpose != "blame":
            raise InputError(f"{name}: to {purpose} it, the reference must be an ONNX model too.")
        return ModelSides(reference, candidate, self.interface, self.workload, self.outputs)

    def _add(self, caveats: Caveats | None = None, **fields: Any) -> None:
        result = self.comparison
        if caveats is not None:
            fields["warnings"] = tuple(dict.fromkeys((*result.warnings, *caveats.warnings)))
            fields["notes"] = (*result.notes, *caveats.notes)
            fields["_objection"] = caveats.objection or result._objection
        self.comparison = replace(result, **fields)
