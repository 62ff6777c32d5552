"""Samples in number, and measures taken on them with plain onnxruntime and numpy."""

import re
import statistics
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from onnxruntime import InferenceSession
from scipy.special import log_softmax


def sentences(count: int) -> list[str]:
    """Plain English from Python's own manual, spread over all its topics."""
    text = " ".join(" ".join(topics[name].split()) for name in sorted(topics))
    found = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][a-z ,-]{50,180}\.", text)))
    assert len(found) >= count
    return found[:: len(found) // count][:count]


def outputs(model: Path | bytes, samples) -> list[np.ndarray]:
    """The first output, as rows."""
    session = InferenceSession(model)
    name = session.get_outputs()[0].name
    values = (session.run([name], feeds)[0] for feeds in samples)
    return [value.reshape(-1, value.shape[-1]) for value in values]


def kl(expected, got) -> float:
    first, second = (log_softmax(np.concatenate(side, dtype=float), 1) for side in (expected, got))
    return float((np.exp(first) * (first - second)).sum(1).mean())


def cosine(expected, got) -> float:
    first, second = (np.concatenate(side, dtype=float) for side in (expected, got))
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(((first * second).sum(1) / norms).mean())


def perplexity(logits, samples) -> float:
    losses = [
        -log_softmax(rows[:-1].astype(float), 1)[
            np.arange(len(rows) - 1), feeds["input_ids"][0, 1:]
        ]
        for rows, feeds in zip(logits, samples, strict=True)
    ]
    return float(np.exp(np.concatenate(losses).mean()))


def latencies(paths, feeds, rounds: int = 8) -> list[float]:
    """Median seconds. The models take turns, and each rests while the other's threads go idle."""
    sessions, times = list(map(InferenceSession, paths)), [[] for _ in paths]
    for _ in range(rounds):
        for session, into in zip(sessions, times, strict=True):
            time.sleep(0.05 * len(sessions[1:]))
            for _ in range(6):
                start = time.perf_counter()
                session.run(None, feeds)
                into.append(time.perf_counter() - start)
    return list(map(statistics.median, times))
