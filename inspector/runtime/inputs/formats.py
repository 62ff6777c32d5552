"""The file formats that hold tensors. Nothing here is ever unpickled."""

import base64
import io
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue
from numpy.typing import NDArray
from onnx import numpy_helper

from inspector.base.errors import InputError
from inspector.base.text_files import read_text

_BROKEN = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    EOFError,
    RuntimeError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
    DecodeError,
)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path}: declares more data than fits in memory. Give less.") from error
    except _BROKEN as error:
        if "Object arrays" in str(error):
            raise InputError(
                f"{path}: holds pickled Python objects, which are never loaded. "
                "Save plain arrays of numbers or strings."
            ) from error
        raise InputError(f"{path}: is cut off or is not {kind}. Save it again.") from error


def read_npz(path: Path, may_be_empty: bool = False) -> dict[str, NDArray[Any]]:
    with _reading(path, "an .npz file"), path.open("rb") as file:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            members = {name: archive[name] for name in archive.files}
        # An archive that was packed by hand may hold other files too.
        arrays = {name: value for name, value in members.items() if isinstance(value, np.ndarray)}
    if not (arrays or may_be_empty):
        raise InputError(f"{path}: holds no arrays. Save them with numpy.savez(path, name=array).")
    return arrays


def read_npy(path: Path) -> NDArray[Any]:
    with _reading(path, "an .npy file"), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def container_name(path: Path) -> str:
    """The name in a sequence, optional or map: all three keep it in field 1."""
    with _reading(path, "an ONNX tensor"):
        return str(BytesValue.FromString(path.read_bytes()).value, errors="replace")


def read_pb(path: Path, kind: str) -> tuple[str, Any]:
    """The stored name and the value. The bytes alone do not tell a tensor from a sequence."""
    with _reading(path, f"an ONNX {kind}"):
        content = path.read_bytes()
        if kind == "sequence":
            sequence = onnx.SequenceProto.FromString(content)
            _refuse_external(path, *sequence.tensor_values)
            return sequence.name, numpy_helper.to_list(sequence)
        if kind == "optional":
            optional = onnx.OptionalProto.FromString(content)
            _refuse_external(path, optional.tensor_value, *optional.sequence_value.tensor_values)
            return optional.name, numpy_helper.to_optional(optional)
        if kind == "map":
            mapping = onnx.MapProto.FromString(content)
            _refuse_external(path, *mapping.values.tensor_values)
            return mapping.name, {
                key.decode() if isinstance(key, bytes) else key: value.item()
                for key, value in numpy_helper.to_dict(mapping).items()
            }
        tensor = onnx.TensorProto.FromString(content)
        _refuse_external(path, tensor)
        return tensor.name, numpy_helper.to_array(tensor)


def _refuse_external(path: Path, *tensors: onnx.TensorProto) -> None:
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in tensors):
        raise InputError(f"{path}: points to data in another file. Save the values in it.")


def read_json(path: Path) -> Any:
    """Plain JSON, JSON Lines or Polygraphy's JSON, whose arrays come back as arrays."""

    def decode(pairs: list[tuple[str, Any]]) -> Any:
        return _decode_object(path, pairs)

    text = read_text(path)
    with _reading(path, "JSON text"):
        try:
            if path.suffix.lower() == ".json":
                return json.loads(text, object_pairs_hook=decode)
            lines = filter(str.strip, text.split("\n"))
            return [json.loads(line.rstrip(), object_pairs_hook=decode) for line in lines]
        except json.JSONDecodeError as error:
            raise InputError(f"{path}: is not JSON: {_json_fault(path, error)}") from error


def _json_fault(path: Path, error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos :].partition("\n")[0][:20].strip()
    if path.suffix.lower() == ".jsonl":
        return f"{error.msg} in the line {error.doc[:30]!r}. Write one whole sample on each line."
    place = f"at line {error.lineno}, column {error.colno}"
    if error.msg == "Extra data":
        return f"a second value starts {place}. For one sample a line, name the file .jsonl."
    return f"{error.msg} {place}, at {found!r}. JSON allows no comments and no trailing commas."


def _decode_object(path: Path, pairs: list[tuple[str, Any]]) -> Any:
    content = dict(pairs)
    if len(content) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{path}: has the key {repeated!r} twice. Keep one.")
    match content.get("polygraphy_class"):
        case None:
            return content
        case "ndarray":
            with _reading(path, "Polygraphy's JSON"):
                stored = io.BytesIO(base64.b64decode(content["array"]))
                return np.lib.format.read_array(stored, allow_pickle=False)
        case "Tensor":
            raise InputError(
                f"{path}: holds pickled torch tensors, which are never loaded. "
                "Save the inputs as numpy arrays."
            )
        case "LazyArray" | "IterationResult" | "RunResults":
            raise InputError(
                f"{path}: holds Polygraphy's results. Give the file of its saved inputs."
            )
        case other:
            raise InputError(f"{path}: holds a Polygraphy {other!r:.40}. Only 'ndarray' is read.")
