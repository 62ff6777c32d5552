"""The cause of one region's error. Each claim has passed a trial, or it is not made."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from inspector.diff.causes.approximations import closeness, measured_error
from inspector.diff.causes.cause import Cause, PassedTrial
from inspector.diff.causes.differences import differences_in, op_names
from inspector.diff.causes.jitter import jitter_error
from inspector.diff.causes.ranges import float_limit, integer_limit, range_at_fault
from inspector.diff.causes.simulation import Rounding, Simulation
from inspector.diff.causes.symptoms import mask_statement, symptom_of
from inspector.diff.causes.trials import Alteration, Trials, inconclusive_on_error
from inspector.diff.causes.undos import Difference, region_undo
from inspector.diff.pairing.previews import rounding as rounding_of
from inspector.diff.regions.partition import SMALL_REGION
from inspector.diff.statement import Statement

# Rounding accounts for an error of up to this many times the simulated one. That leaves room for
# kernels that round elsewhere, and for GPTQ and AdaRound on data that they were not fitted to.
_ROOM = 3
# Less, where it is measured on weights that differ from the reference's.
_JITTER_ROOM = 2
# But three times a large error would excuse anything.
_MOST_ROOM = 0.35
# Up to this many times, there is nothing left to look for.
_TIGHT = 1.4
# A cause leaves this share of the error, or no more than rounding explains.
_LEFT = 0.1
# Where rounding could hide it, a cause must still take away a clear part: most, if it is diffuse.
_NOTICEABLE, _CLEAR = 0.9, 0.5
# More than this is no rounding of float32, however the region magnifies it.
_MOST_FLOAT32 = 0.01
_DITHERS = (1, 2)
# Each difference costs a run of the region.
_MOST_TRIED = 24
_LARGEST_REGION = 200
# Enough undos turn any nodes into any others, so more than these are no explanation.
_MOST_TOGETHER = 3


class Examination:
    """The trials of one region. An error of up to `bar` counts as none."""

    def __init__(self, trials: Trials, bar: float) -> None:
        self.trials, self._bar = trials, bar
        self._region, self._created = trials.region, trials.region.created

    @cached_property
    def simulation(self) -> Simulation:
        return Simulation(self.trials)

    @cached_property
    def _simulated(self) -> tuple[float, list[Rounding]]:
        """The error that rounding makes, and the roundings that it takes to make it."""
        simulation, created = self.simulation, self._created
        roundings = simulation.values
        error = simulation.error(roundings) if roundings else 0.0
        # Rounding a weight means reading it, so that waits until it is needed.
        if not created <= _TIGHT * error and simulation.weights:
            roundings = [*roundings, *simulation.weights]
            error = simulation.error(roundings)
        if not roundings and created <= _MOST_FLOAT32:
            roundings = simulation.float32_roundings()
        for dither in _DITHERS if roundings else ():
            # With few elements, or a threshold to cross, one rounding may be lucky.
            if not created <= _ROOM * error:
                error = max(error, simulation.error(roundings, dither))
        return error, roundings

    @cached_property
    def _unbounded(self) -> float:
        """The same if no value were clipped, overflowed or underflowed."""
        error, roundings = self._simulated
        if all(rounding.grid.high is None for rounding in roundings):
            return error
        return self.simulation.error(roundings, regrid={r: r.grid.unbounded() for r in roundings})

    @property
    def noise(self) -> float:
        """The error that is put down to rounding, with its room."""
        error = self._simulated[0]
        # A kernel may compute in float32 inside, and so escape an overflow of the simulation.
        if self.simulation.narrow_float and self._created * _ROOM < error:
            error = self._unbounded
        return max(_with_room(error, _ROOM), self._bar)

    @property
    def is_rounding(self) -> bool:
        return self._created <= self.noise

    def cause(self) -> Cause | None:
        """None if the error is within the bar, and nothing but rounding makes it."""
        with inconclusive_on_error():
            return self._cause()
        untried = Cause(self._region, "unexplained", [Statement("untried")])
        return untried if self._created > self._bar else None

    def _cause(self) -> Cause | None:
        if self._created <= self._bar:
            found = differences_in(self.trials, thorough=False)
            return self._proved([d for d in found if not d.is_blunt], self._created * _CLEAR)
        if wrapped := integer_limit(self.trials):
            proof = PassedTrial(Statement("no_limit"), 0.0, ("overflow",))
            return Cause(self._region, "fault", [wrapped[1]], proof, overflowing=wrapped[0])
        is_tight = self.is_rounding and self._created <= _TIGHT * self._simulated[0]
        found = differences_in(self.trials, thorough=not is_tight)
        is_doubtful = not self.is_rounding or any(difference.is_diffuse for difference in found)
        if is_doubtful and self._is_own_rounding():
            # Other weights would only be rounded otherwise.
            found = [difference for difference in found if not difference.is_diffuse]
        elif not self.is_rounding:
            left = self.noise if math.isfinite(self.noise) else self._bar
            finite = self._created if math.isfinite(self._created) else _LEFT
            if not found and self._is_cancellation():
                return self._float_rounding()
            enough = max(left, finite * _LEFT)
            cause = self._proved(found, enough)
            if cause is None and (measured := measured_error(self.trials)):
                # No undo takes that away.
                cause = self._proved(found, _TIGHT * measured)
            return cause or self._proved(self._merged(), enough) or self._no_cause(found)
        sharp = [difference for difference in found if not difference.is_blunt]
        return self._proved(sharp, self._created * _NOTICEABLE) or self._rounding()

    def _is_own_rounding(self) -> bool:
        """Whether rounding explains it, where the reference has nothing to simulate it on."""
        errors = (jitter_error(self.trials, seed) for seed in _DITHERS)
        return any(self._created <= _with_room(e, _JITTER_ROOM) < math.inf for e in errors)

    def _is_cancellation(self) -> bool:
        """Whether terms cancel so far that the result is mostly the rounding of float32."""
        simulation = self.simulation
        if not (simulation.is_exact and _MOST_FLOAT32 < self._created < math.inf):
            return False
        errors = (simulation.error(simulation.float32_roundings(), d) for d in (0, *_DITHERS))
        return any(min(self._created, 1) <= _ROOM * error < math.inf for error in errors)

    def _proved(self, differences: list[Difference], enough: float) -> Cause | None:
        """The first difference, or several together, whose undo leaves no more than `enough`."""
        if len(self._region.candidate_nodes) > _LARGEST_REGION:
            return None
        tried = sorted(differences, key=lambda difference: difference.is_blunt)[:_MOST_TRIED]
        # A kernel that is right as it is may still overflow on a weight that a trial puts right.
        idle = [d for d in tried if _is_kernel(d) and self.trials.candidate_change(d.undo) == 0]

        def left_after(chosen: list[Difference]) -> float | None:
            left = self.trials.candidate_error(Alteration.joined(d.undo for d in idle + chosen))
            share = _CLEAR if any(d.is_diffuse for d in chosen) else _NOTICEABLE
            is_fall = left is not None and left < self._created and left <= share * self._created
            if left is None or not is_fall or left > enough:
                return None
            runs_nodes = any(d.kinds[0] in ("operator", "wiring") for d in chosen)
            return None if runs_nodes and self._is_rounding_undone(left) else left

        for plan in _plans([d for d in tried if not any(d is other for other in idle)]):
            if (left := left_after(plan)) is None:
                continue
            for difference in plan if len(plan) > 1 else ():
                rest = [other for other in plan if other is not difference]
                if rest and (without := left_after(rest)) is not None:
                    plan, left = rest, without
            if len(plan) <= _MOST_TOGETHER and not self._is_rewrite(plan):
                return self._proved_cause(plan, left)
        return None

    def _is_rewrite(self, differences: list[Difference]) -> bool:
        """Whether they offset each other, but for rounding. Undone, other numbers are rounded."""
        alone = (self.trials.candidate_error(difference.undo) for difference in differences)
        if len(differences) == 1 or not all(e is not None and e > self._created for e in alone):
            return False
        # What a range clips is simulated exactly, so only the rest needs much room.
        simulated = self._simulated[0]
        most = max(_TIGHT * simulated, simulated + (_ROOM - 1) * self._unbounded, self._bar)
        return self._created <= min(most, self.noise) or self._is_own_rounding()

    def _is_rounding_undone(self, left: float) -> bool:
        """Whether an undo has only taken away the rounding, as one that runs other nodes may."""
        if self.simulation.is_exact or self._created > _ROOM * self._simulated[0]:
            return False
        return left < _CLEAR * min(self._simulated[0], self._unbounded) / _TIGHT

    def _rounding(self) -> Cause:
        if not self.is_rounding:
            # Only the candidate's own rounding has shown it, so the simulation can say no more.
            return Cause(self._region, "rounding", [Statement("own_rounding")])
        simulated, roundings = self._simulated
        simulation, region = self.simulation, self._region
        is_bound = simulation.narrow_float and self._created > _ROOM * max(
            self._unbounded, self._bar
        )
        if is_bound and (limit := float_limit(self.trials, roundings)):
            name, said = limit
            proof = PassedTrial(Statement("no_limit"), self._unbounded, ("overflow",))
            maker = self.trials.reference.flow.maker.get(name)
            nodes = [n for n in region.reference_nodes if maker is not None and n is maker.node]
            return Cause(region, "fault", [said], proof, reference=nodes, overflowing=name)
        if found := range_at_fault(self.trials, simulation, roundings, simulated):
            (said, rounding, _), left = found
            nodes = [rounding.node] if rounding.node is not None else []
            proof = PassedTrial(Statement("fitting_range"), left, ("range",), nodes)
            readers = [rounding.reader] if rounding.reader is not None else []
            return Cause(region, "rounding", [said], proof, reference=readers)
        roles: dict[str | int, set[str]] = {}
        for rounding in roundings:
            if rounding.grid.step is not None or not rounding.grid.digits:
                roles.setdefault(rounding.target, set()).add(rounding.role)
        if roles:
            return Cause(region, "rounding", [Statement("quantisation", roles=roles)])
        return self._float_rounding()

    def _float_rounding(self) -> Cause:
        coarsest = min(self.simulation.values, key=lambda r: r.grid.digits or 0, default=None)
        region, dtype = self._region, str(coarsest.target) if coarsest else "float32"
        said = Statement("float_rounding", dtype=dtype)
        usual = 2.0 ** (2 - coarsest.grid.digits) if coarsest else rounding_of(dtype)
        if region.reference_nodes and self._created > 2.5 * usual:
            ops = list(dict.fromkeys(node.op for node in region.reference_nodes))[:3]
            said = Statement("magnified_rounding", dtype=dtype, ops=ops)
        is_noise = dtype == region.outputs[0].reference_type.dtype == "float32"
        return Cause(region, "rounding", [said], is_noise=is_noise)

    def _no_cause(self, differences: list[Difference]) -> Cause:
        lineup = self.trials.lineup
        if lineup.missing and lineup.extra and (close := self._closeness()):
            said = Statement("nodes", got=op_names(lineup.extra), wanted=op_names(lineup.missing))
            return Cause(self._region, "approximation", [said], symptom=close)
        statements = [Statement("no_cause")]
        if symptom := symptom_of(self.trials):
            statements.append(symptom)
        if not self.simulation.is_exact and math.isfinite(self._simulated[0]):
            statements.append(Statement("less_rounding", error=self._simulated[0]))
        untested = [difference.statement for difference in differences if not difference.is_guess]
        return Cause(self._region, "unexplained", statements, untested=untested)

    def _merged(self) -> list[Difference]:
        """Several nodes as fewer. Their undo cannot fail, so the readers must bear the pair out."""
        lineup, end = self.trials.lineup, self._region.outputs[0]
        own, other = (
            [o for o in p.operations if o.is_live] for p in (lineup.reference, lineup.candidate)
        )
        is_known = not any(operation.node.domain for operation in (*own, *other))
        if not (
            is_known and self.simulation.is_exact and 0 < len(other) < len(own) <= SMALL_REGION
        ):
            return []
        if not self.trials.partition.is_unequal(o.node for o in own):
            return []
        flows = self.trials.reference.flow, self.trials.candidate.flow
        if flows[0].future(end.reference, 1) != flows[1].future(end.candidate, 1):
            return []
        said = Statement("merges", got=op_names(other), wanted=op_names(own))
        nodes = [o.node for o in own], [o.node for o in other]
        return [Difference(said, ("nodes",), region_undo(self.trials), *nodes, is_blunt=True)]

    def _closeness(self) -> Statement | None:
        return closeness(self.trials, self.simulation.narrow_float)

    def _proved_cause(self, differences: list[Difference], left: float) -> Cause:
        kinds = tuple(dict.fromkeys(kind for d in differences for kind in d.kinds))
        reference = [node for difference in differences for node in difference.reference]
        candidate = [node for difference in differences for node in difference.candidate]
        said = [difference.statement for difference in differences]
        subjects = dict.fromkeys(
            d.subject or Statement("the", what=d.kinds[0]) for d in differences
        )
        proof = PassedTrial(Statement("put_right", subjects=list(subjects)), left, kinds, candidate)
        weights = tuple(name for difference in differences for name in difference.weights)
        cause = Cause(self._region, "fault", said, proof, (), reference, candidate, weights)
        if all(difference.is_slight for difference in differences):
            return replace(cause, kind="approximation", symptom=Statement("slight"))
        if len(said) == 1 and (masked := mask_statement(self.trials, reference, candidate)):
            return replace(cause, statements=[masked])
        is_other_function = any(d.is_blunt or d.is_mode for d in differences)
        if is_other_function and (close := self._closeness()):
            return replace(cause, kind="approximation", symptom=close)
        if any(difference.is_blunt for difference in differences):
            return replace(cause, symptom=symptom_of(self.trials))
        return cause


def _plans(differences: list[Difference]) -> Iterator[list[Difference]]:
    """What to undo at once. Narrow undos together say more than a blunt one, which passes too."""
    sharp = [d for d in differences if not d.is_blunt and not d.is_guess]
    certain = [d for d in differences if not d.is_guess]
    yield from ([d] for d in differences if not d.is_blunt)
    if len(sharp) > 1:
        yield sharp
    if sharp and (kernels := list(filter(_is_kernel, differences))):
        yield sharp + kernels
    yield from ([d] for d in differences if d.is_blunt)
    if len(certain) > max(len(sharp), 1):
        yield certain


def _is_kernel(difference: Difference) -> bool:
    return difference.kinds == ("kernel",)


def _with_room(error: float, times: float) -> float:
    return min(times * error, max(error + _MOST_ROOM, _TIGHT * error))
