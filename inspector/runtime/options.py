"""How onnxruntime is set up for a run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from inspector.base.errors import InputError
from inspector.base.files import PathLike

if TYPE_CHECKING:
    from inspector.runtime.inputs import InputOptions

OPTIMIZE_LEVELS = ("none", "basic", "extended", "all")


@dataclass(frozen=True)
class RunOptions:
    """The settings of a run.

    None stands for the default: the CPU provider, every optimisation, no custom operators.
    """

    provider: str | None = None
    optimize: str | None = None
    custom_ops: PathLike | None = None
    # Replaces the seed of every random operator, so that two models draw the same values.
    random_seed: int | None = None
    provider_options: Mapping[str, object] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.optimize is not None and self.optimize not in OPTIMIZE_LEVELS:
            raise InputError(
                f"{self.optimize!r} is not an optimisation level. "
                f"Choose from {', '.join(OPTIMIZE_LEVELS)}."
            )

    @property
    def provider_settings(self) -> dict[str, str]:
        """As onnxruntime's Python writes them. TensorRT's provider takes "True", and not "1"."""
        return {key: str(value) for key, value in (self.provider_options or {}).items()}

    @property
    def uses_tf32(self) -> bool:
        """Whether an NVIDIA GPU may round the operands of float32 products to 10 bits."""
        name = (self.provider or "").casefold()
        is_off = self.provider_settings.get("use_tf32", "1").casefold() in ("0", "false")
        allows = "tensorrt" in name or (name.startswith("cuda") and not is_off)
        return allows and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"


def as_keywords(inputs: "InputOptions", options: RunOptions) -> dict[str, Any]:
    """The options as the public functions take them."""
    names = "provider", "provider_options", "optimize", "custom_ops"
    given = {"inputs": inputs.source, "dims": inputs.dims, "seed": inputs.seed}
    return given | {name: getattr(options, name) for name in names}
