"""`onnx-inspector-circle`: the driver that runs a Circle model on onert.

It speaks the protocol from the other side, and takes nothing from the rest of the package. So
it also serves as a pattern for other drivers.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FILE_IDENTIFIERS = (b"CIR0", b"TFL3")
_NO_ONERT = (
    "onert is not installed. Install onnx-inspector's `circle` extra, on Linux and in Python 3.12 "
    "or older. That environment may be another than the one that runs `validate`."
)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="onnx-inspector-circle",
        description="Run a Circle model on onert. `onnx-inspector validate --driver` calls this.",
    )
    parser.add_argument("model", help="a .circle or .tflite file")
    parser.add_argument("input_count", type=int)
    parser.add_argument("input_prefix", help="input i is read from this path with i appended")
    parser.add_argument("output_prefix", help="output i is written to this path with i appended")
    args = parser.parse_args(argv)
    try:
        from onert import infer
    except ImportError as error:
        return _fail(_NO_ONERT if error.name == "onert" else f"onert cannot be imported: {error}")
    try:
        _check_format(Path(args.model))
        session = infer.session(args.model)
        inputs = _read_inputs(args.input_prefix, args.input_count, session.get_inputs_tensorinfo())
        for index, output in enumerate(session.infer(inputs)):
            _write_output(Path(f"{args.output_prefix}{index}"), output)
    # onert's errors have no base class of their own.
    except Exception as error:
        return _fail(f"{args.model}: {error}")
    return 0


def _check_format(path: Path) -> None:
    """onert crashes on a file of another kind."""
    with path.open("rb") as file:
        if file.read(8)[4:] not in _FILE_IDENTIFIERS:
            raise ValueError("is not a Circle or TFLite model.")


def _read_inputs(prefix: str, count: int, infos: list[Any]) -> list[NDArray[Any]]:
    if count != len(infos):
        raise ValueError(f"its input count is {len(infos)}, but the ONNX model's is {count}.")
    return [_read_input(Path(f"{prefix}{index}"), info) for index, info in enumerate(infos)]


def _read_input(path: Path, info: Any) -> NDArray[Any]:
    """One input's values.

    The file has no shape, so it takes the model's. One free dimension follows from its size.
    """
    shape, dtype = list(info.dims[: info.rank]), np.dtype(info.dtype)
    content = path.read_bytes()
    try:
        return np.frombuffer(content, dtype.newbyteorder("<")).reshape(shape)
    except ValueError as error:
        raise ValueError(
            f"it takes {dtype}{shape}, which the {len(content):,} bytes of {path.name} do not "
            "fit. Give the ONNX model's free dimensions the same sizes, with --dim."
        ) from error


def _write_output(path: Path, output: NDArray[Any]) -> None:
    path.write_bytes(output.astype(output.dtype.newbyteorder("<")).tobytes())
    Path(f"{path}.shape").write_text(",".join(map(str, output.shape)), encoding="ascii")


def _fail(message: str) -> int:
    print(message, file=sys.stderr)
    return 1
