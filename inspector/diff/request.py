"""The settings of one comparison, checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.diff.tolerances import Tolerances
from inspector.runtime.inputs import InputOptions
from inspector.runtime.options import RunOptions

DEFAULT_TRIALS = 128
DEFAULT_MEMORY = 2 * 10**9

_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    inputs: InputOptions
    tolerances: Tolerances
    mapping: Mapping[str, str]
    reference_options: RunOptions
    candidate_options: RunOptions
    # How many regions to restore and run. None: no blame.
    trials: int | None
    memory: int

    def __post_init__(self) -> None:
        if self.trials is not None and self.trials < 1:
            raise InputError(f"{option('trials', self.trials)}: would try nothing. Give 1 or more.")


def byte_size(size: int | str | None) -> int:
    """A number of bytes, or text such as "500M", "2GB" or "1.5GiB"."""
    if size is None:
        return DEFAULT_MEMORY
    found = _SIZE.fullmatch(str(size).strip())
    if found is None or not float(found[1]):
        raise InputError(f"{option('memory', size)}: is not a size. Write it as 500M or 2G.")
    power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)
