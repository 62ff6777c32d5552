"""Long names made short, so that what tells one from the next is the last to go."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import PurePath

from inspector.base.text import shorten

# A piece ends with its separator. "layer.3" is one piece, and a count such as " +2" is none.
_PIECE = re.compile(r"(?:[^/. ]|\.(?=\d)| (?=\+))*(?:[/. ]|$)")
# Of a longer name, only the end is worth weighing.
_LONGEST = 400


class Shortener:
    """Drops pieces of a name: first those that most of `others` have too."""

    def __init__(self, others: Iterable[str] = ()) -> None:
        names = list(others)
        self._counts = Counter(piece for name in names for piece in set(_pieces(name)))
        self._in_all = {piece for piece, count in self._counts.items() if count == len(names) > 1}

    def ranked(self, name: str) -> list[tuple[str, int]]:
        """Its pieces, each with its turn to go. The layer's number and the end go last."""
        pieces = _pieces(name)
        # "layer1/layer1.0/" says no more than "layer1.0/".
        is_news = [not b.startswith(a[:-1]) for a, b in pairwise(pieces)]
        is_news.append(True)
        numbered = [
            at for at, piece in enumerate(pieces) if is_news[at] and re.search(r"\d", piece)
        ]

        def worth(at: int) -> tuple[int, ...]:
            is_last, rarity = at == len(pieces) - 1, -self._counts[pieces[at]]
            is_layer = at in numbered[:1] and pieces[at] not in self._in_all
            return is_layer, is_last, is_news[at], rarity, at in numbered, at

        turns = {at: turn for turn, at in enumerate(sorted(range(len(pieces)), key=worth))}
        return [(piece, turns[at]) for at, piece in enumerate(pieces)]

    def kept(self, name: str, width: int) -> list[range | None]:
        """The stretches of `name` that fit in `width` characters. None stands for an ellipsis."""
        if len(name) <= width:
            return [range(len(name))]
        ranked = self.ranked(name)
        stretches: list[range | None] = []
        for least in range(1, len(ranked)):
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


def elide(name: str, width: int) -> str:
    """As in "…layer.3/…self/Softmax"."""
    return "".join("…" if s is None else name[s.start : s.stop] for s in _ALONE.kept(name, width))


def file_names(reference: str, candidate: str) -> tuple[str, str]:
    """The ends of two paths, with the folder that tells them apart if their names do not."""
    first, second = PurePath(reference).parts, PurePath(candidate).parts
    lengths = range(1, max(len(first), len(second)) + 1)
    length = next((n for n in lengths if first[-n:] != second[-n:]), 1)
    return _ends(first[-length:]), _ends(second[-length:])


def _ends(parts: tuple[str, ...]) -> str:
    return str(PurePath(*(parts if len(parts) < 4 else (parts[0], "…", parts[-1]))))


def _pieces(name: str) -> list[str]:
    head, end = name[:-_LONGEST], name[-_LONGEST:]
    return [piece for piece in (head, *_PIECE.findall(end)) if piece] or [""]


_ALONE = Shortener()
