"""How much of the harm each region is to blame for, measured by restoring it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from inspector.base.errors import EditError, RunError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.text import plural
from inspector.diff.outputs.whole import ModelSides, judged
from inspector.diff.outputs.workload import answered
from inspector.diff.regions.splice import with_regions_restored
from inspector.diff.remedies.restored import Roles
from inspector.diff.repair.attempts import Quiet, without_decoding
from inspector.diff.repair.samples import held
from inspector.diff.repair_results import CulpritGroup
from inspector.diff.results import Comparison, Culprit, recovered_share
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.bodies.patch import patched
from inspector.runtime.connection import SetupError

# A measure that counts needs many samples: this many of the worst, and as many of the others.
_WORST_SAMPLES = 16
_SMALLEST_GROUP = 3


class Harm(NamedTuple):
    """How a model does by what is judged, and by its smooth stand-in, which breaks ties."""

    judged: float
    smooth: float


class Restorations:
    """Runs of the candidate with regions restored: on the worst sample, or for a goal on more."""

    def __init__(self, sides: ModelSides, progress: Progress) -> None:
        outputs, self._outer = sides.outputs, progress
        self._sides, self._progress, self._aim = sides, Quiet(progress), outputs.aim
        self._standard, self.samples = without_decoding(outputs.standard), [outputs.worst]
        if self._aim.goals and not outputs.worst.step and sides.reference.editable:
            ranked = [result._index for result in outputs.by_sample]
            others = ranked[_WORST_SAMPLES:]
            wanted = {*ranked[:_WORST_SAMPLES], *others[:: -(-len(others) // _WORST_SAMPLES) or 1]}
            found = (sample for sample in sides.workload if sample.index in wanted)
            answers = answered(sides.reference, itertools.islice(found, len(wanted)), progress)
            self.samples = held(answers) or self.samples

    def harm(self, culprits: Sequence[Culprit]) -> Harm:
        side = self._sides.candidate
        regions = [culprit._region for culprit in culprits]
        model = with_regions_restored(self._sides.reference.model, side.model, regions)
        # Only the original follows other branches, and runs the passes that are not laid out.
        try:
            model = patched(side.flat, model)
        except EditError:
            # The flat model holds for the worst sample alone.
            if side.flat.choices and len(self.samples) > 1:
                raise
        restored = ModelSide(model, side.options)
        outputs = judged(restored, self.samples, self._standard, self._progress)
        loss = self._aim.loss(outputs.tallies)
        return Harm(loss, math.sqrt(outputs.loss) if self._aim.goals else loss)

    def harms(
        self, batches: Sequence[Sequence[Culprit]], noun: str, failures: list[str]
    ) -> Iterator[Harm | None]:
        """None for a batch that cannot be restored, whose reason joins the `failures`."""
        for done, batch in enumerate(batches):
            self._outer.report(f"Restoring each {noun}", done, len(batches))
            try:
                yield self.harm(batch)
            except SetupError:
                raise
            except (EditError, RunError) as error:
                failures.append(str(error))
                yield None


def with_blame(
    result: Comparison, sides: ModelSides, trials: int, progress: Progress
) -> Comparison:
    """Blame for the first `trials` culprits, each alone, and for those of one role together."""
    culprits, notes, warnings = result.culprits, [*result.notes], [*result.warnings]
    if not sides.outputs.got:
        notes.append("The candidate fails, so there is no error to recover.")
        return replace(result, notes=tuple(notes))
    runs, aim = Restorations(sides, progress), sides.outputs.aim
    before = runs.harm([])
    if before.judged == 0:
        notes.append("The outputs are equal, so there is nothing to recover.")
        return replace(result, notes=tuple(notes))
    failures: list[str] = []
    alone = list(runs.harms([[culprit] for culprit in culprits[:trials]], "region", failures))
    roles = dict(itertools.islice(_by_role(sides, culprits), trials))
    together = runs.harms(list(roles.values()), "group", [])

    def share(harm: Harm | None) -> float | None:
        return None if harm is None else recovered_share(before.judged, harm.judged)

    ranked = _most_recovered_first(
        [replace(c, recovered=share(h)) for c, h in itertools.zip_longest(culprits, alone)]
    )
    groups = [
        CulpritGroup(role, len(members), recovered)
        for (role, members), recovered in zip(roles.items(), map(share, together), strict=True)
        if recovered is not None
    ]
    groups.sort(key=lambda group: -group.recovered)
    if aim.goals:
        harms = {s.candidate: harm for s, harm in zip(culprits, alone, strict=False)}
        ranked.sort(key=lambda s: harms.get(s.candidate) or (math.inf, math.inf))
        notes.append(f"Blame goes by {aim}, on {plural(len(runs.samples), 'sample')}.")
    if math.isinf(before.judged):
        notes.append(
            "The output error is infinite, so a region recovers 100% if restoring it makes the "
            "error finite, and 0% if not."
        )
    if trials < len(culprits):
        warnings.append(
            f"Blame stopped after {trials:,} of {len(culprits):,} regions. "
            f"{option('trials', len(culprits))} tries them all."
        )
    if failures:
        warnings.append(f"{plural(len(failures), 'region')} could not be restored. {failures[0]}")
    told = replace(result, notes=tuple(notes), warnings=tuple(warnings))
    return replace(told, culprits=tuple(ranked), groups=tuple(groups))


def _most_recovered_first(culprits: list[Culprit]) -> list[Culprit]:
    """Flattened channels, and the proved faults before them, keep their places."""
    kept = max((place + 1 for place, c in enumerate(culprits) if c._flattens), default=0)
    others = sorted(culprits[kept:], key=lambda c: (c.recovered is None, -(c.recovered or 0)))
    return culprits[:kept] + others


def _by_role(sides: ModelSides, culprits: Sequence[Culprit]) -> Iterator[tuple[str, list[Culprit]]]:
    """Only a role with a number in it is that of repeated modules."""
    roles, found = Roles(sides.reference.model), defaultdict(list)
    for culprit in culprits:
        found[roles.of_region(culprit._region)].append(culprit)
    return (both for both in found.items() if "*" in both[0] and len(both[1]) >= _SMALLEST_GROUP)
