"""How much of the output error each region is to blame for, measured by restoring it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.base.errors import EditError, RunError
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import plural
from inspector.diff.interface import Interface, aligned
from inspector.diff.outputs import value_error
from inspector.diff.regions import Region
from inspector.diff.restoring.splicing import with_regions_restored
from inspector.diff.sides import Sides
from inspector.runtime.connection import SetupError
from inspector.runtime.runs import run_model


@dataclass(frozen=True)
class Blame:
    # For each region. None where it was not tried, or could not be.
    recovered: list[float | None]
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

    def __init__(self, sides: Sides, progress: Progress) -> None:
        self._sides = sides
        self._progress = _Quiet(progress)
        side = sides.reference
        feeds = side.samples[sides.worst]
        self._expected = run_model(side.model, feeds, None, side.options, progress)

    def error(self, regions: Sequence[Region]) -> float:
        sides, side = self._sides, self._sides.candidate
        model = with_regions_restored(sides.reference.model, side.model, regions)
        got = run_model(model, side.samples[sides.worst], None, side.options, self._progress)
        return output_error(sides.interface, self._expected, got)


def measure_recovered(
    sides: Sides, regions: Sequence[Region], trials: int, progress: Progress = SILENT
) -> Blame:
    """Tries the first `trials` regions, each alone."""
    recovered: list[float | None] = [None] * len(regions)
    if not regions:
        return Blame(recovered)
    runs = Trials(sides, progress)
    before = runs.error([])
    if before == 0:
        return Blame(recovered, notes=("The outputs are equal, so there is nothing to recover.",))
    tried = regions[:trials]
    failures = []
    for index, region in enumerate(tried):
        progress.report("Restoring each region", index, len(tried))
        try:
            recovered[index] = recovered_share(before, runs.error([region]))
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
    if len(tried) < len(regions):
        warnings.append(
            f"Blame stopped after {len(tried):,} of {len(regions):,} regions. "
            f"{option('trials', len(regions))} tries them all."
        )
    if failures:
        warnings.append(f"{plural(len(failures), 'region')} could not be restored. {failures[0]}")
    return Blame(recovered, tuple(notes), tuple(warnings))


def output_error(
    interface: Interface, expected: Mapping[str, Any], got: Mapping[str, Any]
) -> float:
    """The root of the sum of the outputs' squared errors: with one output, its error."""
    both = ((link, expected[link.reference], got[link.candidate]) for link in interface.outputs)
    return math.hypot(*(value_error(a, aligned(link, a, b)) for link, a, b in both))


def recovered_share(before: float, after: float) -> float:
    """Negative when the error grows."""
    return 0.0 if before in (0, after) else 1 - after / before
