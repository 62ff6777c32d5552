"""How near an output must be, to match."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, TypeAlias

from inspector.base.errors import InputError
from inspector.base.functions import load_function, names_function
from inspector.base.terms import command, option
from inspector.base.text import did_you_mean
from inspector.diff.measures.goals import BUILT_IN, KEYWORDS, Goal, Measure

# One number for all outputs, or one by the name of each. The key "*" stands for the others.
Setting: TypeAlias = float | Mapping[str, float] | None

RTOL = 1e-3
ATOL = 1e-4
OTHERS = "*"


@dataclass(frozen=True)
class Tolerance:
    """One output's bounds: `numpy.allclose`, unless `max_error` is set or there are goals."""

    rtol: float = RTOL
    atol: float = ATOL
    max_error: float | None = None
    scaled_by_candidate: bool = False
    goals: tuple[Goal, ...] = ()

    @property
    def has_only_goals(self) -> bool:
        return bool(self.goals) and self.max_error is None

    def __str__(self) -> str:
        bounds = [*map(str, self.goals)]
        if self.max_error is not None:
            bounds.append(f"max error {self.max_error:g}")
        return " and ".join(bounds) or f"rtol {self.rtol:g}, atol {self.atol:g}"


@dataclass(frozen=True)
class Tolerances:
    """The tolerances and goals of all outputs, as the user gave them."""

    rtol: Setting = None
    atol: Setting = None
    max_error: Setting = None
    min_top1: Setting = None
    max_kl: Setting = None
    min_cosine: Setting = None
    min_boxes: Setting = None
    max_accuracy_drop: Setting = None
    measures: Mapping[str, Measure | Callable[[Any, Any], float]] = field(default_factory=dict)
    # The outputs that the verdict goes by. None stands for all.
    judge: str | Sequence[str] | None = None
    # From one sample's outputs to its boxes: a function, or FILE.py:FUNCTION.
    postprocess: str | Callable[[Any], Any] | None = None
    # The word error rate of the candidate's own text against the reference's.
    max_wer: Setting = None
    # The drivers' protocol scales `rtol` by their values, where `diff` takes the reference's.
    scaled_by_candidate: bool = False

    def check(self, outputs: Collection[str]) -> None:
        def check_name(name: str, given: str) -> None:
            if name != OTHERS and name not in outputs:
                advice = did_you_mean(name, outputs, f"{command('summary')} lists them.")
                raise InputError(f"{given}: there is no such output. {advice}")

        for keyword in ("rtol", "atol", "max_error", *KEYWORDS):
            is_share = keyword.startswith("min_") or keyword == "max_accuracy_drop"
            for name, value in self.given(keyword).items():
                if not value >= 0 or (is_share and value > 1):
                    advice = "a share from 0 to 1" if is_share else "0 or more"
                    raise InputError(f"{option(keyword, value)}: is no tolerance. Give {advice}.")
                if keyword == "max_accuracy_drop" and value == 1:
                    raise InputError(
                        f"{option(keyword, value)}: cannot fail, since 1 is all of it. "
                        "Give a share, such as 0.01 for one point."
                    )
                check_name(name, option(keyword, {name: value}))
        for title, measure in self.own_measures.items():
            if title in BUILT_IN:
                raise InputError(f"{option('measures')}: {title!r} is built in. Rename yours.")
            check_name(measure.output or OTHERS, f"the measure {title!r}")
        for pattern in self._patterns:
            if not any(fnmatchcase(name, pattern) for name in outputs):
                check_name(pattern, option("judge", pattern))

    def by_names(self, outputs: Collection[str], keys: Mapping[str, str]) -> "Tolerances":
        """The same, where outputs may have been given by their `keys` in place of their names."""
        names = {key: name for name, key in keys.items()}
        self.check([*names, *outputs])
        settings: dict[str, Any] = {
            keyword: {names.get(key, key): value for key, value in self.given(keyword).items()}
            for keyword in ("rtol", "atol", "max_error", *KEYWORDS)
            if isinstance(getattr(self, keyword), Mapping)
        }
        measures = {
            title: replace(own, output=own.output and names.get(own.output, own.output))
            for title, own in self.own_measures.items()
        }
        chosen = self.chosen([*names, *outputs])
        judge = chosen and [names.get(key, key) for key in chosen]
        return replace(self, **settings, measures=measures, judge=judge)

    @property
    def smallest(self) -> float:
        """The smallest relative error that the user has said they mind, with room for several."""
        stricter = (rtol for rtol in self.given("rtol").values() if rtol < RTOL)
        return min((*self.given("max_error").values(), *stricter), default=math.inf) / 2

    @cached_property
    def postprocessor(self) -> Callable[[Any], Any] | None:
        if self.postprocess is None or callable(self.postprocess):
            return self.postprocess
        if not names_function(self.postprocess):
            given = option("postprocess", self.postprocess)
            raise InputError(f"{given}: names no function. Give FILE.py:FUNCTION.")
        return load_function(self.postprocess)

    def given(self, keyword: str) -> Mapping[str, float]:
        if (setting := getattr(self, keyword)) is None:
            return {}
        return setting if isinstance(setting, Mapping) else {OTHERS: setting}

    @property
    def own_measures(self) -> dict[str, Measure]:
        return {k: m if isinstance(m, Measure) else Measure(m) for k, m in self.measures.items()}

    def chosen(self, outputs: Collection[str]) -> list[str] | None:
        """The outputs that `judge` names, if it was given."""
        patterns = self._patterns
        named = [n for n in outputs if any(n == p or fnmatchcase(n, p) for p in patterns)]
        return named if patterns else None

    def of(self, output: str, suits: Callable[[str], bool] = lambda _: False) -> Tolerance:
        """One output's tolerance.

        `suits` tells which measures a goal for all outputs reaches this one by.
        """
        rtol, atol, max_error = map(self.given, ("rtol", "atol", "max_error"))
        # What names the output wins over a bound for all.
        is_named = output in rtol or output in atol
        return Tolerance(
            rtol.get(output, rtol.get(OTHERS, RTOL)),
            atol.get(output, atol.get(OTHERS, ATOL)),
            max_error.get(output, None if is_named else max_error.get(OTHERS)),
            self.scaled_by_candidate,
            tuple(self._goals(output, lambda measure: not is_named and suits(measure))),
        )

    def _goals(self, output: str, suits: Callable[[str], bool]) -> Iterator[Goal]:
        for keyword, (measure, is_least) in KEYWORDS.items():
            given = self.given(keyword)
            if output in given or (OTHERS in given and suits(measure)):
                yield Goal(measure, given.get(output, given.get(OTHERS, 0)), is_least)
        for title, own in self.own_measures.items():
            for bound, is_least in ((own.at_least, True), (own.at_most, False)):
                if bound is not None and suits(title):
                    yield Goal(title, bound, is_least)

    @property
    def _patterns(self) -> Sequence[str]:
        return [self.judge] if isinstance(self.judge, str) else self.judge or ()
