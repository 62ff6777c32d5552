"""The settings of one comparison, checked."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.diff.measures.tolerances import Tolerances
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.data.dataset import Dataset, dataset
from inspector.runtime.options import RunOptions

DEFAULT_TRIALS = 128
_DEFAULT_MEMORY = 2 * 10**9
# onnxruntime keeps a seed as a float32.
_SEEDS = 2**24
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


@dataclass(frozen=True)
class CompareOptions:
    """The keywords of `compare`. A front end makes one, and all below it pass it on."""

    inputs: InputOptions = field(default_factory=InputOptions)
    run: RunOptions = field(default_factory=RunOptions)
    tolerances: Tolerances = field(default_factory=Tolerances)
    mapping: Mapping[str, str] = field(default_factory=dict)
    static: bool = False
    blame: bool = False
    trials: int = DEFAULT_TRIALS
    memory: int | str | None = None
    candidate_provider: str | None = None
    candidate_provider_options: Mapping[str, object] | None = None
    candidate_optimize: str | None = None
    candidate_runtime: str | None = None
    steps: int = 0
    # Queries for the nodes whose faults are meant.
    allow: Sequence[str] = ()
    with_data: bool = False
    # The caller writes a reproducer, so the report need not advise one.
    reproduces: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.allow, str):
            object.__setattr__(self, "allow", (self.allow,))
        if self.blame and self.trials < 1:
            raise InputError(f"{option('trials', self.trials)}: would try nothing. Give 1 or more.")
        if self.static and Dataset.of(self.inputs.source).labels is not None:
            static = option("static", True)
            raise InputError(f"{option('labels')}: judge nothing with {static}. Leave one out.")
        # Both refuse what is wrong with them.
        _ = self.memory_bytes, self.candidate_run

    @classmethod
    def of(cls, inputs: Any = None, **keywords: Any) -> "CompareOptions":
        """The options from the keywords of `compare`. None stands for a default."""
        given = {name: value for name, value in keywords.items() if value is not None}

        def taken(names: Iterable[str]) -> dict[str, Any]:
            return {name: given.pop(name) for name in names if name in given}

        source = dataset(inputs, **taken(Dataset._fields))
        return cls(
            InputOptions(source, **taken(["dims", "seed"])),
            RunOptions(**taken(f.name for f in fields(RunOptions))),
            Tolerances(**taken(f.name for f in fields(Tolerances))),
            **given,
        )

    @property
    def reference_run(self) -> RunOptions:
        """How the reference is run. Both sides' random operators get one seed."""
        return replace(self.run, random_seed=self.inputs.seed % _SEEDS + 1)

    @property
    def candidate_run(self) -> RunOptions:
        """How the candidate is run. Options for one named provider do not go to another."""
        if self.candidate_runtime is not None:
            # The candidate's provider is then a device of that runtime.
            return self.reference_run
        names = {name.casefold() for name in (self.run.provider, self.candidate_provider) if name}
        shared = self.run.provider_options if len(names) < 2 else None
        return replace(
            self.reference_run,
            provider_options={**(shared or {}), **(self.candidate_provider_options or {})},
            provider=self.candidate_provider or self.run.provider,
            optimize=self.candidate_optimize or self.run.optimize,
        )

    @property
    def decodes(self) -> bool:
        return bool(self.steps or self.tolerances.given("max_wer"))

    @property
    def memory_bytes(self) -> int:
        return _DEFAULT_MEMORY if self.memory is None else byte_size("memory", self.memory)


def byte_size(keyword: str, size: int | str) -> int:
    """A number of bytes, or text such as "500M", "2GB" or "1.5GiB"."""
    found = _SIZE.fullmatch(str(size).strip())
    if found is None or not float(found[1]):
        raise InputError(f"{option(keyword, size)}: is not a size. Write it as 500M or 2G.")
    power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)
