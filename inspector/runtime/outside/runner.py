"""`OnnxRunner`: the ONNX half of a validation, one step at a time, for scripts."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from inspector.analysis.layouts import channels_last
from inspector.base.errors import InputError, RunError
from inspector.base.files import PathLike
from inspector.base.guard import guard, recording
from inspector.graph.loader import load
from inspector.helpers.arrays import as_array
from inspector.runtime.outside.exchange import targets, write_inputs

# By the names that onnxruntime gives them.
_FLOATS = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
_WHOLE = {
    f"tensor({name})": name
    for name in ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}


def to_numpy(tensor: Any) -> NDArray[Any]:
    """A torch tensor, detached and on the CPU, or anything array-like, as a numpy array."""
    return as_array(tensor)


def to_nhwc(tensor: Any) -> NDArray[Any]:
    """An NCHW array with its channels last. Arrays of other ranks come back as they are."""
    array = to_numpy(tensor)
    return array.transpose(channels_last(4)) if array.ndim == 4 else array


class OnnxRunner:
    """A model that runs in this process, so that the caller has onnxruntime's own session at hand.

    Call `load`, `feed_random_inputs`, `run` and `get_outputs`. Each sets its attributes.
    """

    def __init__(self, filepath: PathLike) -> None:
        self.filepath = filepath
        self.session: Any = None
        self.inputs: list[Any] | None = None
        self.inputs_size: int | None = None
        self.inputs_data: dict[str, NDArray[Any]] | None = None
        self.outputs: list[Any] | None = None
        self.outputs_size: int | None = None
        self.outs: list[Any] | None = None

    def load(self) -> None:
        """Check the model and set `session`. The errors of onnx's checker pass through."""
        try:
            import onnxruntime
        except ImportError as error:
            raise RunError(
                f"{self.filepath}: running needs onnxruntime. Install the `cpu` or `gpu` extra."
            ) from error
        # Our reader says what is wrong with a file that is missing, cut off or not ONNX.
        load(self.filepath)
        onnx.checker.check_model(self.filepath)
        self.session = onnxruntime.InferenceSession(
            self.filepath, providers=["CPUExecutionProvider"]
        )

    def feed_random_inputs(self, target: PathLike | None = None, seed: int = 0) -> None:
        """Set `inputs`, `inputs_size` and `inputs_data`. `target` gets a driver's input files."""
        random = np.random.default_rng(seed)
        self.inputs = self._loaded().get_inputs()
        self.inputs_size = len(self.inputs)
        self.inputs_data = {each.name: self._random_value(each, random) for each in self.inputs}
        if target is not None:
            files = targets(target, self.inputs_size, 0)
            guard(*files, reads=[load(self.filepath)])
            with recording(files):
                write_inputs(target, map(to_nhwc, self.inputs_data.values()))

    def run(self) -> None:
        """Set `outs` to the results for `inputs_data`."""
        self.outs = self._loaded().run(None, self.inputs_data or {})

    def get_outputs(self) -> None:
        """Set `outputs`, the session's descriptions of them, and `outputs_size`."""
        self.outputs = self._loaded().get_outputs()
        self.outputs_size = len(self.outputs)

    def _loaded(self) -> Any:
        if self.session is None:
            raise RunError(f"{self.filepath}: is not loaded yet. Call load() first.")
        return self.session

    def _random_value(self, argument: Any, random: np.random.Generator) -> NDArray[Any]:
        shape = [size if isinstance(size, int) else 1 for size in argument.shape]
        if argument.type in _FLOATS:
            return random.standard_normal(shape).astype(_FLOATS[argument.type])
        if argument.type in _WHOLE:
            return random.integers(0, 2, shape).astype(_WHOLE[argument.type])
        raise InputError(
            f"{self.filepath}: there are no random values for the input {argument.name!r}, a "
            f"{argument.type}. Set inputs_data yourself."
        )
