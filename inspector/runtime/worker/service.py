"""What the parent can ask of onnxruntime's child. Each public method is one call."""

from contextlib import suppress
from time import perf_counter, process_time
from typing import Any

import numpy as np
import onnxruntime

from inspector.helpers import grids
from inspector.helpers.distance import array_distance
from inspector.runtime.worker.base import BaseService
from inspector.runtime.worker.errors import plain_figures, preview_of, relative_error
from inspector.runtime.worker.session_cache import SessionCache
from inspector.runtime.worker.sessions import open_session
from inspector.runtime.worker.store import Store
from inspector.runtime.worker.wire import portable


class Service(BaseService):
    """The parent chooses the keys of sessions and values, so it need not wait to use them."""

    def __init__(self) -> None:
        super().__init__()
        self._sessions: dict[int, Any] = {}
        self._store = Store()
        self._kept = SessionCache()
        self._ahead: dict[str, Any] = {}

    def reset(self) -> None:
        self._sessions.clear()
        self._store.close()
        self._store = Store()
        super().reset()

    def version(self) -> str:
        return str(onnxruntime.__version__)

    def operators(self) -> list[tuple[str, str]]:
        schemas = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
        return list({(schema.domain, schema.name) for schema in schemas})

    # Sessions

    def load(self, key: int, model: bytes, settings: dict[str, Any]) -> list[str]:
        """Load a session, and return the types of its outputs as onnxruntime writes them."""
        return self._adopted(key, open_session(model, **settings))

    def load_ahead(self, label: str, model: bytes, settings: dict[str, Any]) -> None:
        """Load a session for the next `recall`. If that finds none, `load` will say why."""
        self._ahead.clear()
        with suppress(Exception):
            self._ahead[label] = open_session(model, **settings)

    def recall(self, key: int, label: str, room: int) -> list[str] | None:
        """As `load`, for a session that was kept or loaded ahead. None if it is not there."""
        session = self._ahead.pop(label, None) or (self._kept.take(label, room) if room else None)
        self._ahead.clear()
        return None if session is None else self._adopted(key, session)

    def shelve(self, key: int, label: str, room: int) -> None:
        self._kept.put(label, room, self._sessions[key])

    def _adopted(self, key: int, session: Any) -> list[str]:
        self._sessions[key] = session
        return [output.type for output in session.get_outputs()]

    def run(self, key: int, names: list[str], values: list[Any]) -> Any:
        return portable(self._sessions[key].run(None, dict(zip(names, values, strict=True))))

    def time(self, key: int, names: list[str], values: list[Any], count: int) -> list[list[float]]:
        """The wall time and the processor time of each of `count` runs."""
        feeds, times = dict(zip(names, values, strict=True)), []
        for _ in range(count):
            wall, processor = perf_counter(), process_time()
            self._sessions[key].run(None, feeds)
            times.append([perf_counter() - wall, process_time() - processor])
        return times

    def end_profiling(self, key: int) -> str:
        return str(self._sessions[key].end_profiling())

    def step(self, key: int, names: list[str], inputs: list[int], outputs: list[int]) -> None:
        """A run from held values to held values."""
        feeds = dict(zip(names, map(self._store.get, inputs), strict=True))
        for output, value in zip(outputs, self._sessions[key].run(None, feeds), strict=True):
            self._store.put(output, value)

    # Held values

    def limit_memory(self, budget: int) -> None:
        self._store.budget = budget

    def put(self, key: int, value: Any) -> None:
        self._store.put(key, value)

    def put_weight(self, key: int, path: str, offset: int, dtype: str, shape: list[int]) -> None:
        self._store.put_weight(key, path, offset, dtype, shape)

    def convert(self, key: int, source: int, axes: list[int] | None, dtype: str) -> None:
        value = self._store.get(source)
        if axes is not None and value.ndim == len(axes):
            value = value.transpose(axes)
        with np.errstate(all="ignore"):
            self._store.put(key, np.asarray(value, dtype, order="C"))

    def round(self, key: int, source: int, grid: list[Any], dither: int) -> None:
        self._store.put(key, grids.rounded(self._store.get(source), grids.Grid(*grid), dither))

    def to_real(self, key: int, source: int, *relation: Any) -> None:
        self._store.put(key, grids.to_real(self._store.get(source), *relation))

    def to_stored(self, key: int, source: int, *relation: Any) -> None:
        self._store.put(key, grids.to_stored(self._store.get(source), *relation))

    def get(self, key: int) -> Any:
        return portable(self._store.get(key))

    def drop(self, keys: list[int]) -> None:
        """Sessions and values alike."""
        for key in keys:
            self._store.drop(key)
            self._sessions.pop(key, None)

    def describe(self, key: int) -> list[Any]:
        """The shape and a few elements. Only a tensor has the one, only numbers the other."""
        value = self._store.get(key)
        if not isinstance(value, np.ndarray):
            return [None, None]
        return [value.shape, None if value.dtype.hasobject else preview_of(value)]

    def nonfinite(self, keys: list[int]) -> list[str | None]:
        """For each value, "NaN" or "infinity" if it holds one."""
        values = (self._store.get(key) for key in keys)
        return [
            None
            if not isinstance(value, np.ndarray)
            or value.dtype.kind != "f"
            or np.isfinite(value).all()
            else ("NaN" if np.isnan(value).any() else "infinity")
            for value in values
        ]

    def error(self, reference: int, candidate: int, whole: bool) -> float:
        return relative_error(self._store.get(reference), self._store.get(candidate), whole=whole)

    def figures(self, reference: int, candidate: int) -> list[float]:
        both = self._store.get(reference), self._store.get(candidate)
        return plain_figures(*both) or [relative_error(*both), *array_distance(*both)]
