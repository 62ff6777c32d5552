"""How near an output must be, to match."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from inspector.base.errors import InputError
from inspector.base.terms import command, option
from inspector.base.text import did_you_mean

# One number for all outputs, or one by the name of each. The key "*" stands for the others.
Setting: TypeAlias = float | Mapping[str, float] | None

RTOL = 1e-3
ATOL = 1e-4
OTHERS = "*"


@dataclass(frozen=True)
class Tolerance:
    """`numpy.allclose`, unless `max_error` bounds the relative L2 distance instead."""

    rtol: float = RTOL
    atol: float = ATOL
    max_error: float | None = None
    scaled_by_candidate: bool = False

    def __str__(self) -> str:
        if self.max_error is not None:
            return f"max error {self.max_error:g}"
        return f"rtol {self.rtol:g}, atol {self.atol:g}"


@dataclass(frozen=True)
class Tolerances:
    """The tolerances of all outputs, as the user gave them."""

    rtol: Setting = None
    atol: Setting = None
    max_error: Setting = None
    # The drivers' protocol scales `rtol` by their values, where `diff` takes the reference's.
    scaled_by_candidate: bool = False

    def check(self, outputs: Collection[str]) -> None:
        flags = {"rtol": self.rtol, "atol": self.atol, "max_error": self.max_error}
        for flag, setting in flags.items():
            for name, value in _by_name(setting).items():
                if not value >= 0:
                    raise InputError(f"{option(flag, value)}: is no tolerance. Give 0 or more.")
                if name != OTHERS and name not in outputs:
                    advice = did_you_mean(name, outputs, f"{command('summary')} lists them.")
                    raise InputError(
                        f"{option(flag, {name: value})}: there is no such output. {advice}"
                    )

    def of(self, output: str) -> Tolerance:
        rtol, atol, max_error = map(_by_name, (self.rtol, self.atol, self.max_error))
        # What names the output wins over a --max-error for all.
        general = None if output in rtol or output in atol else max_error.get(OTHERS)
        return Tolerance(
            rtol.get(output, rtol.get(OTHERS, RTOL)),
            atol.get(output, atol.get(OTHERS, ATOL)),
            max_error.get(output, general),
            self.scaled_by_candidate,
        )

    def describe(self, outputs: Collection[str]) -> str:
        usual = self.of(OTHERS)
        own = [f"{name}: {self.of(name)}" for name in outputs if self.of(name) != usual]
        return "; ".join(own if own and len(own) == len(outputs) else [str(usual), *own])


def _by_name(setting: Setting) -> Mapping[str, float]:
    if setting is None:
        return {}
    return setting if isinstance(setting, Mapping) else {OTHERS: setting}
