"""onnxruntime's sessions, set up as the parent asks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.datasets import get_example

from inspector.runtime.worker.base import SettingError

_SUFFIX = "ExecutionProvider"
_CPU = "CPUExecutionProvider"
_LEVELS = {
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_INFORMATION, _FATAL_ONLY = 1, 4
_ON_CUDA = ("cuda", "tensorrt", "nvtensorrt")
_REASON_WIDTH = 300


def open_session(
    model: bytes,
    *,
    folder: str | None,
    provider: str | None,
    provider_options: dict[str, str],
    optimize: str | None,
    custom_ops: str | None,
    threads: int | None = None,
    profile_prefix: str | None = None,
    optimized_path: str | None = None,
    log_path: str | None = None,
    disabled_optimizers: Sequence[str] = (),
    config_entries: Sequence[tuple[str, str]] = (),
) -> Any:
    """A session with these settings.

    `threads` is for one of many sessions that take turns: it keeps no memory and no core.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _INFORMATION if log_path else _FATAL_ONLY
    options.graph_optimization_level = _LEVELS[optimize or "all"]
    # A thread that spins after a run takes a core from the parent.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for key, value in config_entries:
        options.add_session_config_entry(key, value)
    if folder is not None:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )
    if threads is not None:
        options.intra_op_num_threads = min(threads, os.cpu_count() or 1)
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if profile_prefix is not None:
        options.enable_profiling, options.profile_file_prefix = True, profile_prefix
    if optimized_path is not None:
        options.optimized_model_filepath = optimized_path
    if custom_ops is not None:
        _register_library(options, custom_ops)
    wanted = _full_name(provider)
    providers = [(wanted, provider_options), *([] if wanted == _CPU else [(_CPU, {})])]
    try:
        with _logged(log_path) if log_path else nullcontext():
            session = onnxruntime.InferenceSession(
                model,
                options,
                providers,
                enable_fallback=False,
                disabled_optimizers=disabled_optimizers,
            )
    except Exception:
        if wanted != _CPU:
            _require_start(providers)
        raise
    if wanted not in session.get_providers():
        raise SettingError(f"{wanted} could not start. Check its drivers and libraries.")
    return session


@contextmanager
def _logged(path: str) -> Iterator[None]:
    """A context that sends standard error to a file, since onnxruntime's log goes only there."""
    before = os.dup(2)
    try:
        with Path(path).open("wb") as log:
            os.dup2(log.fileno(), 2)
            yield
    finally:
        os.dup2(before, 2)
        os.close(before)


def _require_start(providers: list[tuple[str, dict[str, str]]]) -> None:
    """A provider that fails on onnxruntime's own sample is no fault of the user's model."""
    try:
        onnxruntime.InferenceSession(
            get_example("sigmoid.onnx"), providers=providers, enable_fallback=False
        )
    except Exception as error:
        reason = " ".join(str(error).split())[-_REASON_WIDTH:].rstrip(".")
        raise SettingError(
            f"{providers[0][0]} could not start: {reason}. Check its options and its drivers."
        ) from error


@cache
def _load_cuda_libraries() -> None:
    """pip puts them where the system's loader does not look."""
    onnxruntime.preload_dlls()


def _full_name(provider: str | None) -> str:
    if provider is None:
        return _CPU
    if provider.casefold().startswith(_ON_CUDA):
        _load_cuda_libraries()
    available: list[str] = onnxruntime.get_available_providers()
    for name in available:
        if provider.casefold() in (name.casefold(), name.removesuffix(_SUFFIX).casefold()):
            return name
    choices = ", ".join(name.removesuffix(_SUFFIX).lower() for name in available)
    raise SettingError(
        f"The installed onnxruntime has no provider {provider!r}. Choose from {choices}."
    )


def _register_library(options: Any, path: str) -> None:
    if not Path(path).is_file():
        raise SettingError(f"{path}: no such file. Give a shared library of custom operators.")
    try:
        options.register_custom_ops_library(path)
    except Exception as error:
        raise SettingError(
            f"{path}: is not a library of custom operators that this onnxruntime can load. "
            f"Build it for version {onnxruntime.__version__}."
        ) from error
