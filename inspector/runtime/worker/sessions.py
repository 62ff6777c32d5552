"""onnxruntime's sessions, set up as the parent asks."""

import os
from pathlib import Path
from typing import Any

import onnxruntime

_SUFFIX = "ExecutionProvider"
_CPU = "CPUExecutionProvider"
_LEVELS = {
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_FATAL_ONLY = 4


class SettingError(Exception):
    """A provider or a library is at fault, not the model. The message is for the user."""


def open_session(
    model: bytes,
    *,
    folder: str | None,
    provider: str | None,
    optimize: str | None,
    custom_ops: str | None,
    threads: int | None = None,
    profile_prefix: str | None = None,
    optimized_path: str | None = None,
) -> Any:
    """`threads` is for one of many sessions that take turns: it keeps no memory and no core."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.graph_optimization_level = _LEVELS[optimize or "all"]
    # A thread that spins after a run takes a core from the parent.
    options.add_session_config_entry("session.force_spinning_stop", "1")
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
    session = onnxruntime.InferenceSession(
        model, options, list(dict.fromkeys([wanted, _CPU])), enable_fallback=False
    )
    if wanted not in session.get_providers():
        raise SettingError(f"{wanted} could not start. Check its drivers and libraries.")
    return session


def _full_name(provider: str | None) -> str:
    if provider is None:
        return _CPU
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
