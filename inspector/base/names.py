"""Long names made short, so that what tells one from the next is the last to go."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import PurePath

from inspector.base.text import shorten

# A piece ends with its separator. "layer.3" is one piece, and a count such as " +2" is none.
_PIECE = re.compile(r"(?:[^/. ]|\.(?=\d)| (?=\+))*(?:[/. ]|$)")
# What stands before the name of a row in a tree, and the words of a piece.
_INDENT = re.compile(r"\W*\s")
_WORD = re.compile(r"\d+\W*|[^\d_]+_?|_")
# The letters by which a long word can still be known.
_STEM = 3
# Of a longer name, only the end is worth weighing.
_LONGEST = 400


class Shortener:
    """Drops parts of a name, and keeps to the last those that tell it from each of `others`."""

    def __init__(self, others: Iterable[str] = ()) -> None:
        names = dict.fromkeys(others)
        self._total = len(names)
        # For each piece, one bit for each name that has it.
        self._holders: dict[str, int] = {}
        for at, name in enumerate(names):
            for piece in _pieces(name):
                self._holders[piece] = self._holders.get(piece, 0) | 1 << at
        self._words = Counter(word for name in names for word in _words(name))

    def ranked(self, name: str) -> list[tuple[str, int]]:
        """Its parts, each with its turn to go. The indent of a row in a tree never goes."""
        indent = found[0] if (found := _INDENT.match(name)) else ""
        pieces = _pieces(name[len(indent) :])
        order = self._by_worth(pieces)
        telling = self._telling(pieces, order)
        parts: list[tuple[str, tuple[int, ...]]] = []
        for at, piece in enumerate(pieces):
            if at not in telling:
                parts.append((piece, (0, order.index(at))))
                continue
            # Where even these are too long, words lose their ends, and the numbers stay longest.
            for word in _WORD.findall(piece) or [piece]:
                common, is_number = self._words[word], word[:1].isdigit()
                if common == self._total and not is_number:
                    parts.append((word, (1, -common, 0, len(parts))))
                    continue
                cut = _STEM if len(word) > 2 * _STEM and not is_number else len(word)
                parts.append((word[:cut], (2, is_number, -common, len(parts))))
                if word[cut:]:
                    parts.append((word[cut:], (1, -common, -len(word), len(parts))))
        worths = sorted(worth for _, worth in parts)
        ranked = [(text, worths.index(worth)) for text, worth in parts]
        return [(indent, len(parts) - 1), *ranked] if indent else ranked

    def _by_worth(self, pieces: list[str]) -> list[int]:
        """Their places, the least first. The layer's number and the end are worth most."""
        # "layer1/layer1.0/" says no more than "layer1.0/".
        is_news = [not b.startswith(a[:-1]) for a, b in pairwise(pieces)]
        is_news.append(True)
        numbered = [
            at for at, piece in enumerate(pieces) if is_news[at] and re.search(r"\d", piece)
        ]

        def worth(at: int) -> tuple[int, ...]:
            count = self._holders.get(pieces[at], 0).bit_count()
            is_layer = at in numbered[:1] and count <= max(1, self._total / 2)
            return is_layer, at == len(pieces) - 1, is_news[at], -count, at in numbered, at

        return sorted(range(len(pieces)), key=worth)

    def _telling(self, pieces: list[str], order: list[int]) -> set[int]:
        """The places of a few pieces that only a name with all of its pieces has too."""
        holders = [self._holders.get(piece, 0) for piece in pieces]
        telling: set[int] = set()
        rivals = (1 << self._total) - 1
        while True:
            best = min(reversed(order), key=lambda at: (rivals & holders[at]).bit_count())
            if rivals & holders[best] == rivals:
                return telling
            telling.add(best)
            rivals &= holders[best]

    def kept(self, name: str, width: int) -> list[range | None]:
        """The stretches of `name` that fit in `width` characters. None stands for an ellipsis."""
        if len(name) <= width:
            return [range(len(name))]
        ranked = self.ranked(name)
        stretches: list[range | None] = []
        for least in range(1, 1 + max(turn for _, turn in ranked)):
            stretches, start = [], 0
            for piece, turn in ranked:
                if turn >= least:
                    stretches.append(range(start, start + len(piece)))
                elif stretches[-1:] != [None]:
                    stretches.append(None)
                start += len(piece)
            if sum(1 if stretch is None else len(stretch) for stretch in stretches) <= width:
                return stretches
        return [None, range(len(name) + 1 - len(shorten(name, width)), len(name))]


def elide(name: str, width: int, among: Shortener | None = None) -> str:
    """As in "…layer.3/…self/Softmax"."""
    kept = (among or _ALONE).kept(name, width)
    return "".join(
        "…" if stretch is None else name[stretch.start : stretch.stop] for stretch in kept
    )


def file_names(reference: str, candidate: str) -> tuple[str, str]:
    """The ends of two paths, with the folder that tells them apart if their names do not."""
    first, second = PurePath(reference).parts, PurePath(candidate).parts
    lengths = range(1, max(len(first), len(second)) + 1)
    length = next((n for n in lengths if first[-n:] != second[-n:]), 1)
    return _ends(first[-length:]), _ends(second[-length:])


def _ends(parts: tuple[str, ...]) -> str:
    return str(PurePath(*(parts if len(parts) < 4 else (parts[0], "…", parts[-1]))))


def _words(name: str) -> set[str]:
    return {word for piece in _pieces(name) for word in _WORD.findall(piece)}


def _pieces(name: str) -> list[str]:
    head, end = name[:-_LONGEST], name[-_LONGEST:]
    return [piece for piece in (head, *_PIECE.findall(end)) if piece] or [""]


_ALONE = Shortener()
