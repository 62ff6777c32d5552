"""The runtimes that read ONNX, each with the settings that are worth a try."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.functions import names_function
from inspector.base.terms import option
from inspector.runtime.process import Runtime, require_installed

Properties = Mapping[str, str]

OPENVINO = Runtime(
    "OpenVINO",
    "openvino:OpenVinoService",
    "openvino",
    "Add the extra [openvino]: `pip install openvino`.",
)
_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}


@dataclass(frozen=True)
class Setup:
    """A runtime, and how it is to load a model."""

    runtime: Runtime
    # What its service needs besides the properties.
    fixed: Mapping[str, Any]
    properties: Properties = field(default_factory=dict)
    # Properties that make it compute more exactly. The last goes farthest.
    exact: tuple[Properties, ...] = ()
    # Properties that turn a kind of fusion off.
    unfused: tuple[Properties, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.fixed, "properties": dict(self.properties)}

    @property
    def flags(self) -> tuple[str, ...]:
        """What asks for this setup on the command line."""
        flags = ["--candidate-runtime", self.fixed.get("function", "openvino")]
        if self.fixed.get("device", "CPU") != "CPU":
            flags += ["--candidate-provider", self.fixed["device"]]
        for key, value in self.properties.items():
            flags += ["--candidate-provider-option", f"{key}={value}"]
        return tuple(flags)

    def changed(self, properties: Properties) -> "Setup":
        return replace(self, properties={**self.properties, **properties})


def setup_of(name: object, device: str | None, properties: Mapping[str, object] | None) -> Setup:
    """The setup for "openvino" or for FILE.py:FUNCTION."""
    if isinstance(name, str) and name.casefold() == "openvino":
        return _openvino_setup(device or "CPU", properties or {})
    if not (isinstance(name, str) and names_function(name)):
        raise InputError(
            f"{option('candidate_runtime', getattr(name, '__name__', name))}: is no runtime. "
            "Give openvino, or name a function that loads an ONNX file as FILE.py:FUNCTION."
        )
    if device or properties:
        raise InputError(
            f"{name}: takes no provider and no options. Choose those inside the function."
        )
    runtime = Runtime(Path(name).name, "function:FunctionService")
    return Setup(runtime, {"function": name, "folder": str(Path.cwd())})


def _openvino_setup(device: str, properties: Mapping[str, object]) -> Setup:
    require_installed(OPENVINO)
    words = {True: "YES", False: "NO"}
    texts = {k.upper(): words[v] if isinstance(v, bool) else str(v) for k, v in properties.items()}
    return Setup(
        OPENVINO,
        {"device": device.upper()},
        texts,
        # The second also keeps activations and the attention's cache from being quantised.
        exact=(_FLOAT32, {**_FLOAT32, "EXECUTION_MODE_HINT": "ACCURACY"}),
        unfused=({"SNIPPETS_MODE": "DISABLE"}, {"LP_TRANSFORMS_MODE": "NO"}),
    )
