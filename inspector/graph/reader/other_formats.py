"""Names what a file is, when it is not an ONNX model."""

import re
from collections.abc import Collection

# How much of a file tells what it is.
HEAD_BYTES = 512

_EXPORT = "Export it to ONNX first"
_UNPICKLED = (
    f"Nothing is unpickled. {_EXPORT}, and to compare the two, name a function that returns the "
    "module, as FILE.py:FUNCTION"
)
_AGAIN = "Download it again"
_IMPORT = re.compile(rb"^(from [\w.]+ )?import \w", re.MULTILINE)

# The offset of a signature, its bytes, what that makes the file, and the next step.
_SIGNATURES = (
    (0, b"version https://git-lfs", "a Git LFS pointer", "Fetch the model with `git lfs pull`"),
    (0, b"GGUF", "a GGUF file", "Use a GGUF tool, or export the original model to ONNX"),
    (4, b"ORTM", "an onnxruntime .ort model", "Open the .onnx file that it was made from"),
    (0, b"\x89HDF", "an HDF5 (Keras) file", _EXPORT),
    (0, b"\x93NUMPY", "a numpy array", "Give it as the inputs"),
    (0, b"\x1f\x8b", "a gzip archive", "Unpack it first"),
    (0, b"\x80\x02\x8a\x0a\x6c\xfc", "a PyTorch checkpoint", _UNPICKLED),
    (8, b'{"', "a safetensors file, with weights but no graph", _EXPORT),
)
# The flatbuffers that open too: each one's identifier, and the domain of its operators.
LITE_DOMAINS = {b"TFL3": "tflite", b"CIR0": "circle"}


def lite_domain(head: bytes) -> str | None:
    """From the first bytes: "tflite", "circle" or None."""
    return LITE_DOMAINS.get(head[4:8])


def is_lite(domains: Collection[str]) -> bool:
    """Whether a model that imports these domains was read from such a flatbuffer."""
    return len(domains) == 1 and set(domains) <= set(LITE_DOMAINS.values())


def what_it_is(head: bytes) -> str | None:
    """From the first bytes: "is a GGUF file, not an ONNX model. ..." or None."""
    found = _identify(head)
    return found and f"is {found[0]}, not an ONNX model. {found[1]}."


def _identify(head: bytes) -> tuple[str, str] | None:
    for offset, signature, kind, step in _SIGNATURES:
        if head.startswith(signature, offset):
            return kind, step
    if head.startswith(b"PK\x03\x04"):
        if b".pkl" in head or b"/data/" in head or b"/.data/" in head:
            return "a PyTorch checkpoint", _UNPICKLED
        if b".npy" in head:
            return "an .npz archive of arrays", "Give it as the inputs"
        return "a zip archive", "Unpack it first"
    if head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05":
        return "a Python pickle, such as a PyTorch checkpoint", _UNPICKLED
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<?xml") and b"<net " in text:
        return "an OpenVINO IR", "Compare it as the candidate, with the ONNX model first"
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--", b"<body")):
        return "an HTML or XML page, probably an error from a download", _AGAIN + " by its raw link"
    if _IMPORT.search(text):
        return "Python code", "Name the function that returns your module, as FILE.py:FUNCTION"
    return None
