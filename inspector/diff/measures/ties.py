"""Rows whose best classes tie: either label is right there, so such a row says little."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.diff.measures.meter import as_table
from inspector.runtime.inputs.entries import Values

# Sums of the same votes in another order differ by less.
_TIE = 1e-6


def tied_rows(outputs: Values, count: int) -> NDArray[np.bool_]:
    """For each of `count` rows: whether a table of scores has its highest one twice."""
    tied = np.zeros(count, bool)
    for table in map(as_table, outputs.values()):
        if holds_scores(table) and table.ndim == 2 and len(table) == count and table.shape[1] > 1:
            second, best = np.partition(table, -2)[:, -2:].T
            tied |= np.isclose(second, best, _TIE, 0)
    return tied


def holds_scores(value: Any) -> bool:
    table = as_table(value)
    return isinstance(table, np.ndarray) and table.dtype.kind == "f"
