"""The runtime's own settings, which are tried before any node is blamed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.diff.causes.cause import Cause, PassedTrial
from inspector.diff.outputs.whole import Outputs
from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.region import Region
from inspector.diff.results import CulpritKind
from inspector.diff.runtimes.distance import LEFT, NOTICEABLE, largest_error
from inspector.diff.sides.side import Side
from inspector.diff.statement import Statement
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.foreign.setups import Properties, Setup
from inspector.runtime.inputs.entries import Sample, Values

# By OpenVINO's names for them.
HALVES = {"bf16": "bfloat16", "f16": "float16"}


class SettingsTrial(NamedTuple):
    """The most exact way in which the runtime runs a model, and the error of its outputs."""

    setup: Setup
    before: float
    after: float
    # How far each output is from what the user's setup gives.
    moves: Mapping[str, float]
    # What that setup has and the user's lacks, and the least of it that does as well.
    added: Properties
    advised: Properties
    # The narrow type that the user's setup computes in, if the runtime tells.
    dtype: str | None = None

    @property
    def moved(self) -> float:
        return max(self.moves.values(), default=0.0)

    @property
    def is_cure(self) -> bool:
        return self.before > ROUNDING and self.after < LEFT * self.before

    @property
    def remarks(self) -> list[Statement]:
        return [Statement("looked_with", setting=self.added)] if self.added else []


def try_settings(
    side: Side,
    setup: Setup,
    sample: Sample,
    got: Values,
    error_of: Callable[[Values], float],
    progress: Progress,
) -> SettingsTrial:
    """`got` are the side's outputs on the sample, with the user's `setup`."""
    before = error_of(got)
    trial = SettingsTrial(setup, before, before, {}, {}, {})
    for properties in setup.exact:
        added = {k: v for k, v in properties.items() if setup.properties.get(k) != v}
        if not added or (trial.added and trial.after <= ROUNDING):
            continue
        progress.report(f"Trying the settings of {setup.runtime.title}")
        # A device may lack a setting.
        with suppress(RunError):
            with side.with_setup(setup.changed(added)).loaded(progress) as run:
                exact = run(sample)
            after = error_of(exact)
            moves = {name: largest_error({name: value}, got) for name, value in exact.items()}
            advised = trial.advised if trial.added and trial.after <= 2 * after else added
            trial = SettingsTrial(setup.changed(added), before, after, moves, added, advised)
    if trial.moved <= ROUNDING:
        return trial
    with ForeignChild(setup.runtime, progress) as child:
        return trial._replace(dtype=HALVES.get(child.call("precision", setup.settings)))


def whole_causes(
    trial: SettingsTrial,
    outputs: Outputs,
    others: Sequence[Cause],
    dtype: str = "float32",
    place: Region | None = None,
) -> Iterator[Cause]:
    """The causes that lie in no node.

    The trial's setup rounds like `dtype`. A `place` is where the user's setup does harm.
    """
    runtime, setting = trial.setup.runtime.title, trial.advised
    pairs = {tensors.candidate: tensors for tensors in outputs.standard.interface.outputs}
    errors = {pair.candidate: pair.error for pair in outputs.pairs}

    def region(created: float, by: Mapping[str, float]) -> Region:
        """It ends at the output that shows it most."""
        worst = max(pairs, key=lambda name: by.get(name, 0))
        return Region((), (), (), (), (), (pairs[worst],), created)

    how = Statement("computes_in" if trial.dtype else "hasty", runtime=runtime, dtype=trial.dtype)
    if trial.is_cure:
        cure = Statement("cure", setting=setting, before=trial.before, after=trial.after)
        proof = PassedTrial(Statement("setting", setting=setting), trial.after, ("setting",))
        kind: CulpritKind = "rounding" if math.isfinite(trial.before) else "fault"
        yield Cause(place or region(trial.before, trial.moves), kind, [how, cure], proof)
    elif trial.moved > ROUNDING:
        yield Cause(
            region(trial.moved, trial.moves), "rounding", [how, Statement("ends", setting=setting)]
        )
    if trial.after <= ROUNDING:
        return
    if dtype != "float32":
        how = Statement("rounds_like", runtime=runtime, dtype=dtype)
        yield Cause(region(trial.after, errors), "rounding", [how])
    elif not others and trial.after > NOTICEABLE:
        yield Cause(
            region(trial.after, errors), "unexplained", [Statement("no_part", runtime=runtime)]
        )
