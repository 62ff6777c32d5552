"""How two texts differ, word by word. A word is what stands between spaces, as it is written."""

from collections.abc import Sequence


def word_errors(reference: Sequence[str], candidate: Sequence[str]) -> tuple[int, int]:
    """The words to replace, add or drop in all the texts, and those that the reference has."""
    from rapidfuzz.distance import Levenshtein

    both = [(a.split(), b.split()) for a, b in zip(reference, candidate, strict=False)]
    return sum(Levenshtein.distance(a, b) for a, b in both), sum(len(a) for a, _ in both)


def aligned_words(reference: str, candidate: str) -> list[tuple[str, str]]:
    """Both texts in stretches, which are either equal or differ in every word."""
    from rapidfuzz.distance import Levenshtein

    first, second = reference.split(), candidate.split()
    return [
        (" ".join(first[op.src_start : op.src_end]), " ".join(second[op.dest_start : op.dest_end]))
        for op in Levenshtein.opcodes(first, second)
    ]
