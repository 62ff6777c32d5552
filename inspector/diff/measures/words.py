"""How two texts differ, word by word. A word is what stands between spaces, as it is written."""

from collections.abc import Sequence
from itertools import groupby


def word_errors(reference: Sequence[str], candidate: Sequence[str]) -> tuple[int, int]:
    """The words to replace, add or drop in all the texts, and those that the reference has."""
    from rapidfuzz.distance import Levenshtein

    both = [(a.split(), b.split()) for a, b in zip(reference, candidate, strict=False)]
    return sum(Levenshtein.distance(a, b) for a, b in both), sum(len(a) for a, _ in both)


def aligned_words(reference: str, candidate: str) -> list[tuple[str, str]]:
    """Both texts in stretches, which are equal and different in turn."""
    from rapidfuzz.distance import Levenshtein

    first, second = reference.split(), candidate.split()
    runs = groupby(Levenshtein.opcodes(first, second), lambda op: op.tag == "equal")
    return [
        (
            " ".join(first[ops[0].src_start : ops[-1].src_end]),
            " ".join(second[ops[0].dest_start : ops[-1].dest_end]),
        )
        for ops in (list(run) for _, run in runs)
    ]
