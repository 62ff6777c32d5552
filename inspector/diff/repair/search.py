"""The search for the cheapest set of remedies that meets a goal.

No choice goes by a clock, so the same samples always give the same model.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import TypeAlias

from inspector.base.meanwhile import meanwhile
from inspector.base.progress import Progress
from inspector.diff.remedies.offer import Offer
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.attempts import Attempt, Attempts
from inspector.diff.results import recovered_share

# Edits that are tried together.
Move: TypeAlias = Sequence[Edit]

# A smaller gain may be the luck of the roundings.
_HELPS, _CLEARLY = 0.98, 0.94
# Any edit costs this share of time: a conversion or two, if no more.
_LEAST_COST = 0.03
# Of two moves that take the same time, the smaller is better.
_COST_OF_SIZE = 0.1
# Other kernels round otherwise, and may by luck multiply the loss by this.
_OTHER_KERNELS = 1.5
_ROUNDS = 3
_HALVINGS = 2
_DROPS = 4


class RemedySearch:
    """`best` is always a whole answer, and `curve` has the judged attempts that led to it."""

    def __init__(
        self,
        attempts: Attempts,
        max_bytes: float,
        most_moves: int,
        progress: Progress,
        start: tuple[Edit, ...] = (),
    ) -> None:
        self._attempts, self._max_bytes, self._progress = attempts, max_bytes, progress
        self._most_moves = most_moves
        self.best = Attempt(start, math.inf)
        self.curve: list[Attempt] = []
        # Whether a move that helped was passed over for its size.
        self.lacked_room = False
        self._needed: list[Edit] = []

    @property
    def leaves_a_fault(self) -> bool:
        return not set(self._needed) <= set(self.best.edits)

    def run(self, offer: Offer) -> None:
        """What is needed or free is always tried, and the rest only while the goal is unmet."""
        self.best = self._judged(self.best.edits)
        for batch in offer.needed:
            self._needed += batch
            self._keep_within(batch, 1 / _HELPS)
        if self.best.met or not self._keep_within(offer.dynamic, _CLEARLY):
            self._keep_within(offer.faster, _OTHER_KERNELS)
        elif self.best.met:
            return
        # With a larger error gone, a move may show a gain that this had hidden.
        left = self._keep_what_helps(self._keep_what_helps(offer.free))
        for batch in filter(None, offer.cheap):
            if not self.best.met:
                left = self._keep_what_helps([batch, *left])
        # Some edits of a batch may do the harm, and the others help.
        halves = left
        for _ in range(_HALVINGS):
            if not self.best.met:
                halves = self._keep_what_helps([half for move in halves for half in _halves(move)])
        left = [[edit for edit in move if edit not in self.best.edits] for move in left]
        left = list(filter(None, left))
        for tier in (offer.costly, offer.last_resort):
            untaken = [edit for edit in tier if edit not in self.best.edits]
            left += _grouped(untaken, self._most_moves)
            for rounds_left in reversed(range(_ROUNDS)):
                if left and not self.best.met:
                    left = self._round(left, is_last=not rounds_left)

    def take(self, count: int, recovering: Sequence[Edit], creating: Sequence[Edit]) -> list[Edit]:
        """With no goal: the first `count` of `recovering`, unless others do clearly better.

        Errors hide each other: while one range saturates, restoring the next may recover nothing.
        So those first in `creating` are tried too, and each is judged on top of those before it.
        """

        def loss(edits: Sequence[Edit]) -> float:
            return self._attempts.judge(edits).loss

        waiting = _joined(*zip(recovering, creating, strict=True))[1 : 3 * count][
            : self._most_moves
        ]
        kept = [recovering[0]]
        for done, edit in enumerate(waiting):
            self._progress.report("Combining regions", done, len(waiting))
            if len(kept) < count and loss([*kept, edit]) < loss(kept) * _CLEARLY:
                kept.append(edit)
        best = min(_joined(kept, creating)[:count], creating[:count], key=loss)
        is_better = loss(best) < loss(recovering[:count]) * _CLEARLY
        return list(best if is_better else recovering[:count])

    def _keep_within(self, batch: Move, factor: float) -> bool:
        """Keeps a batch unless it multiplies the loss by more than `factor`, and says if it did."""
        if not batch:
            return False
        attempt = self._attempts.judge(_joined(self.best.edits, batch))
        if is_kept := attempt.loss <= self.best.loss * factor and self._fits(attempt):
            self.best = self._judged(attempt.edits)
        return is_kept

    def _keep_what_helps(self, moves: Sequence[Move]) -> list[Move]:
        """Each on top of those that were kept. Returns the others."""
        start, moves, left = self.best, list(filter(None, moves)), []
        for done, move in enumerate(moves):
            self._progress.report("Trying remedies that cost no time", done, len(moves))
            base = self._attempts.probe(self.best.edits)
            edits = *base.edits, *move
            with self._preparing((*edits, *then) for then in moves[done + 1 :]):
                attempt = self._attempts.probe(edits)
            if recovered_share(base.loss, attempt.loss) > 1 - _HELPS and self._fits(attempt):
                self.best = attempt
            else:
                left.append(move)
        whole = self._judged(self.best.edits)
        # What ran on the few samples of a probe may fail on the others.
        self.best = whole if whole.ran else start
        return left if self.best is whole else list(moves)

    def _preparing(self, coming: Iterable[tuple[Edit, ...]]) -> AbstractContextManager[None]:
        """A block in which the first of the coming models is built, while another loads."""
        return meanwhile(*(partial(self._attempts.prepare, edits) for edits in islice(coming, 1)))

    def _fits(self, attempt: Attempt) -> bool:
        self.lacked_room |= attempt.bytes > self._max_bytes
        return attempt.ran and attempt.bytes <= self._max_bytes

    def _round(self, moves: list[Move], is_last: bool) -> list[Move]:
        """Takes the fewest of the most rewarding moves. Returns those that are left.

        One error can hide another, so a move that gained nothing may gain in the next round.
        """
        start = self.best.edits
        base = self._attempts.probe(start)
        attempts = []
        for done, move in enumerate(moves):
            self._progress.report("Trying remedies one by one", done, len(moves))
            with self._preparing(_joined(start, then) for then in moves[done + 1 :]):
                attempts.append((self._attempts.probe(_joined(start, move)), move))
        room = self._max_bytes - base.bytes

        def reward(attempt: Attempt, move: Move) -> float:
            growth = max(attempt.bytes - base.bytes, 0)
            cost = sum(edit.delay for edit in move)
            cost += growth * (_COST_OF_SIZE / base.bytes + 1 / max(room, 1))
            return recovered_share(base.loss, attempt.loss) / (cost + _LEAST_COST)

        attempts = [(attempt, move) for attempt, move in attempts if attempt.ran]
        attempts.sort(key=lambda both: -reward(*both))
        gains = [recovered_share(base.loss, attempt.loss) for attempt, _ in attempts]
        is_last |= not any(gain > 1 - _HELPS for gain in gains)
        chosen, left = [], []
        for (attempt, move), gain in zip(attempts, gains, strict=True):
            if attempt.bytes - base.bytes > room:
                self.lacked_room |= gain > 0
            elif is_last or gain > 0:
                room -= attempt.bytes - base.bytes
                chosen.append(move)
            else:
                left.append(move)
        self._take_fewest(start, chosen)
        return left

    def _take_fewest(self, start: tuple[Edit, ...], moves: list[Move]) -> None:
        def meets(taken: list[Move]) -> bool:
            self._progress.report("Combining remedies")
            attempt = self._judged(_joined(start, *taken))
            if not self._fits(attempt):
                return False
            if attempt.met or (not self.best.met and attempt.loss < self.best.loss * _HELPS):
                self.best = attempt
            return attempt.met

        too_few, enough = 0, 1
        while moves and not meets(moves[:enough]):
            if enough >= len(moves):
                return
            too_few, enough = enough, min(2 * enough, len(moves))
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if meets(moves[:middle]) else (middle, enough)
        # A later move may have made an earlier one needless.
        taken = moves[:enough]
        for move in taken[-2::-1][:_DROPS]:
            if meets(fewer := [other for other in taken if other is not move]):
                taken = fewer

    def _judged(self, edits: tuple[Edit, ...]) -> Attempt:
        attempt = self._attempts.judge(edits)
        if attempt.ran and attempt not in self.curve:
            self.curve.append(attempt)
        return attempt


def _joined(*moves: Move) -> tuple[Edit, ...]:
    """A batch competes with its own parts, so an edit may come twice."""
    return tuple(dict.fromkeys(edit for move in moves for edit in move))


def _halves(move: Move) -> list[Move]:
    return [move[: len(move) // 2], move[len(move) // 2 :]] if len(move) > 1 else []


def _grouped(edits: Sequence[Edit], most: int) -> list[list[Edit]]:
    """Each alone if they are few. Else by role, then halved or joined to make `most` groups."""
    by_role = defaultdict(list)
    for edit in edits:
        by_role[edit.kind, edit.role].append(edit)
    groups = sorted(by_role.values(), key=len)
    while len(groups) > most:
        groups = sorted([*groups[2:], groups[0] + groups[1]], key=len)
    while groups and len(groups) < most and len(largest := groups[-1]) > 1:
        half = len(largest) // 2
        groups = sorted([*groups[:-1], largest[:half], largest[half:]], key=len)
    return groups
