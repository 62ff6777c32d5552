"""How much of the output error each region is to blame for, measured by restoring it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from inspector.base.errors import EditError, RunError
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import plural
from inspector.diff.interface import Interface
from inspector.diff.regions.culprits import Suspect, worst_first
from inspector.diff.regions.region import Region
from inspector.diff.regions.splice import with_regions_restored
from inspector.diff.results import recovered_share
from inspector.diff.sides.onnx_model import ModelSides
from inspector.diff.verdict.outputs import value_error
from inspector.runtime.bodies.patch import patched
from inspector.runtime.connection import SetupError
from inspector.runtime.runs import run_model


@dataclass(frozen=True)
class Blame:
    """The suspects in their new order, each with `recovered` if it could be tried."""

    suspects: Sequence[Suspect]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class _Quiet(Progress):
    """Keeps the steps of a trial from replacing the count of trials."""

    def __init__(self, outer: Progress) -> None:
        super().__init__()
        self._outer = outer

    def check(self) -> None:
        self._outer.check()


class Trials:
    """Runs of the candidate with some regions restored, on the worst sample."""

    def __init__(self, sides: ModelSides, progress: Progress) -> None:
        self._sides = sides
        self._progress = _Quiet(progress)
        self._feeds = sides.interface.for_candidate(sides.worst).feeds

    def error(self, suspects: Sequence[Suspect]) -> float:
        sides, side = self._sides, self._sides.candidate
        model = with_regions_restored(sides.reference.model, side.model, regions_of(suspects))
        # Only the original follows other branches, and runs the passes that are not laid out.
        with suppress(EditError):
            model = patched(side.flat, model)
        got = run_model(model, self._feeds, None, side.options, self._progress)
        return output_error(sides.interface, sides.worst.expected or {}, got)


def regions_of(suspects: Sequence[Suspect]) -> list[Region]:
    return [suspect.region for suspect in suspects if suspect.region is not None]


def measure_recovered(
    sides: ModelSides, suspects: Sequence[Suspect], trials: int, progress: Progress = SILENT
) -> Blame:
    """Blame for the first `trials` suspects, each tried alone."""
    measured = list(suspects)
    runs = Trials(sides, progress)
    before = runs.error([])
    if before == 0:
        return Blame(suspects, notes=("The outputs are equal, so there is nothing to recover.",))
    tried = suspects[:trials]
    failures = []
    for index, suspect in enumerate(tried):
        progress.report("Restoring each region", index, len(tried))
        try:
            share = recovered_share(before, runs.error([suspect]))
            measured[index] = suspect._replace(culprit=replace(suspect.culprit, recovered=share))
        except SetupError:
            raise
        except (EditError, RunError) as error:
            failures.append(str(error))
    notes, warnings = [], []
    if math.isinf(before):
        notes.append(
            "The output error is infinite, so a region recovers 100% if restoring it makes the "
            "error finite, and 0% if not."
        )
    if len(tried) < len(suspects):
        warnings.append(
            f"Blame stopped after {len(tried):,} of {len(suspects):,} regions. "
            f"{option('trials', len(suspects))} tries them all."
        )
    if failures:
        warnings.append(f"{plural(len(failures), 'region')} could not be restored. {failures[0]}")
    return Blame(worst_first(measured), tuple(notes), tuple(warnings))


def output_error(
    interface: Interface, expected: Mapping[str, Any], got: Mapping[str, Any]
) -> float:
    """The root of the sum of the outputs' squared errors: with one output, its error."""
    both = ((link, expected[link.reference], got[link.candidate]) for link in interface.outputs)
    return math.hypot(
        *(value_error(a, k.checked(a, b).relation.to_reference(b)) for k, a, b in both)
    )
