"""Top-1 agreement, KL divergence, cosine and perplexity, of rows of scores."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.diff.measures.output_kinds import Reading

# Rows are taken a few at a time: a long prompt's logits in float64 would take gigabytes.
_CHUNK = 1 << 17
# A probability that was rounded to zero would make every divergence infinite.
_LEAST_PROBABILITY = 1e-12


def rows_of(value: NDArray[Any], reading: Reading) -> NDArray[Any]:
    """A value as rows, with the classes, or the features, on the last axis."""
    if reading.kind == "features":
        return value.reshape(len(value), -1) if value.ndim > 3 else value
    rows = value[..., None] if reading.is_column else np.moveaxis(value, reading.axis, -1)
    if rows.shape[-1] == 1:
        against = 1 - rows if reading.kind == "odds" else np.zeros_like(rows)
        return np.concatenate((against, rows), -1)
    return rows


def winners(rows: NDArray[Any]) -> NDArray[np.intp]:
    """The best class of each row, or -1 where it holds a NaN."""
    best = rows.argmax(-1)
    top = np.take_along_axis(rows, best[..., None], -1)[..., 0]
    return np.where(top == top, best, -1)


def cosine_sum(expected: NDArray[Any], got: NDArray[Any]) -> float:
    """The sum of the rows' cosines.

    Two rows of zeros are alike. A row of zeros, or one with a NaN, is like no other.
    """
    total = 0.0
    for reference, candidate in _chunks(expected, got):
        masked = np.isinf(reference) & (reference == candidate)
        reference[masked] = candidate[masked] = 0
        dot, a, b = (
            np.einsum("ij,ij->i", *both)
            for both in ((reference, candidate), (reference, reference), (candidate, candidate))
        )
        cosines = np.where(a + b == 0, 1, np.nan_to_num(dot / np.sqrt(a) / np.sqrt(b)))
        total += cosines.clip(-1, 1).sum()
    return total


def likelihood_sums(
    expected: NDArray[Any], got: NDArray[Any], tokens: NDArray[Any], reading: Reading
) -> list[float]:
    """The sums of KL(reference ‖ candidate), and of each side's surprise at each row's token, in
    nats.

    A row whose token is negative adds no surprise.
    """
    sums = np.zeros(3)
    for reference, candidate, wanted in _chunks(expected, got, tokens[:, None]):
        logs = [_log_probabilities(rows, reading) for rows in (reference, candidate)]
        gaps = logs[0] - logs[1]
        gaps[logs[0] == -np.inf] = 0
        sums[0] += np.einsum("ij,ij->i", np.exp(logs[0]), gaps).clip(0).sum()
        rows = np.flatnonzero((wanted >= 0) & (wanted < reference.shape[1]))
        sums[1:] -= [side[rows, wanted[rows, 0].astype(int)].sum() for side in logs]
    return [math.inf if math.isnan(total) else total for total in sums.tolist()]


def independent_kl_sum(expected: NDArray[Any], got: NDArray[Any]) -> float:
    """The sum of KL(reference ‖ candidate), where each probability is of a yes or no of its own."""
    total = 0.0
    for reference, candidate in _chunks(expected, got):
        outcomes = ((reference, candidate), (1 - reference, 1 - candidate))
        floored = ([np.maximum(p, _LEAST_PROBABILITY) for p in both] for both in outcomes)
        total += np.sum([p * np.log(p / q) for p, q in floored], 0).clip(0).sum()
    return math.inf if math.isnan(total) else total


def _log_probabilities(rows: NDArray[np.float64], reading: Reading) -> NDArray[np.float64]:
    if reading.kind != "logits":
        rows = np.log(np.maximum(rows, _LEAST_PROBABILITY))
    rows = rows - rows.max(-1, keepdims=True)
    return np.asarray(rows - np.log(np.exp(rows).sum(-1, keepdims=True)))


def _chunks(*tables: NDArray[Any]) -> Iterator[list[NDArray[np.float64]]]:
    """Copies of the same rows of each table."""
    step = max(_CHUNK // max(tables[0].shape[1], 1), 1)
    for start in range(0, len(tables[0]), step):
        yield [table[start : start + step].astype(np.float64) for table in tables]
