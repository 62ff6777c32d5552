"""Top-1 agreement, KL divergence, cosine and perplexity, of rows of scores."""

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


def cosines(expected: NDArray[Any], got: NDArray[Any]) -> NDArray[np.float64]:
    """Each row's. Two rows of zeros are alike. Zeros, or a row with a NaN, are like no other."""
    found = np.empty(len(expected))
    for rows, (reference, candidate) in _chunks(expected, got):
        masked = np.isinf(reference) & (reference == candidate)
        reference[masked] = candidate[masked] = 0
        dot, a, b = (
            np.einsum("ij,ij->i", *both)
            for both in ((reference, candidate), (reference, reference), (candidate, candidate))
        )
        found[rows] = np.where(a + b == 0, 1, dot / np.sqrt(a) / np.sqrt(b))
    return np.where(np.isnan(found), 0, found.clip(-1, 1))


def likelihoods(
    expected: NDArray[Any], got: NDArray[Any], tokens: NDArray[Any], reading: Reading
) -> NDArray[np.float64]:
    """For each row, in nats: KL(reference ‖ candidate), and each side's surprise at its token.

    A row whose token is negative has no surprise.
    """
    found = np.zeros((3, len(expected)))
    for rows, both in _chunks(expected, got):
        logs = [_log_probabilities(side, reading) for side in both]
        gaps = logs[0] - logs[1]
        gaps[logs[0] == -np.inf] = 0
        found[0, rows] = np.einsum("ij,ij->i", np.exp(logs[0]), gaps).clip(0)
        wanted = tokens[rows]
        known = np.flatnonzero((wanted >= 0) & (wanted < expected.shape[1]))
        found[1:, rows.start + known] = [-side[known, wanted[known]] for side in logs]
    return np.where(np.isnan(found), np.inf, found)


def independent_kls(expected: NDArray[Any], got: NDArray[Any]) -> NDArray[np.float64]:
    """Each row's KL(reference ‖ candidate), where each probability is of a yes or no of its own."""
    found = np.empty(len(expected))
    for rows, (reference, candidate) in _chunks(expected, got):
        outcomes = ((reference, candidate), (1 - reference, 1 - candidate))
        floored = ([np.maximum(p, _LEAST_PROBABILITY) for p in both] for both in outcomes)
        found[rows] = np.sum([p * np.log(p / q) for p, q in floored], 0).clip(0).sum(1)
    return np.where(np.isnan(found), np.inf, found)


def _log_probabilities(rows: NDArray[np.float64], reading: Reading) -> NDArray[np.float64]:
    if reading.kind != "logits":
        rows = np.log(np.maximum(rows, _LEAST_PROBABILITY))
    rows = rows - rows.max(-1, keepdims=True)
    return np.asarray(rows - np.log(np.exp(rows).sum(-1, keepdims=True)))


def _chunks(*tables: NDArray[Any]) -> Iterator[tuple[slice, list[NDArray[np.float64]]]]:
    """Copies of the same rows of each table."""
    step = max(_CHUNK // max(tables[0].shape[1], 1), 1)
    for start in range(0, len(tables[0]), step):
        rows = slice(start, start + step)
        yield rows, [table[rows].astype(np.float64) for table in tables]
