"""New names that clash with no old one."""

from collections.abc import Container, Iterable

# Past 18 digits, the rest count as the base: a hostile name must not become a huge integer.
_MOST_DIGITS = 18


class NamePool:
    """Hands out a base and a number, above every number that the base has had."""

    def __init__(self, names: Iterable[str]) -> None:
        self._used: set[str] = set()
        self._highest: dict[str, int] = {}
        self.take(names)

    def __len__(self) -> int:
        return len(self._used)

    def take(self, names: Iterable[str]) -> None:
        for name in names:
            # A name that is not UTF-8 comes as bytes, and can equal no new one.
            if name and isinstance(name, str) and name not in self._used:
                self._used.add(name)
                base, number = _split(name)
                self._highest[base] = max(number, self._highest.get(base, 0))

    def avoid(self, names: Iterable[str]) -> None:
        """Never hand these out, but do not count on from them."""
        self._used.update(names)

    def fresh(self, base: str) -> str:
        number = self._highest.get(base, -1) + 1
        while f"{base}{number}" in self._used:
            number += 1
        self._highest[base] = number
        self.take([f"{base}{number}"])
        return f"{base}{number}"

    def claim(self, name: str) -> str:
        """The name itself if it is free, and else with a number from 1."""
        if name not in self._used:
            self._used.add(name)
            return name
        self._highest.setdefault(f"{name}_", 0)
        return self.fresh(f"{name}_")


def unused(name: str, taken: Container[str], suffix: str) -> str:
    """The name, with as many of the suffix as it needs to be none of those `taken`."""
    while name in taken:
        name += suffix
    return name


def _split(name: str) -> tuple[str, int]:
    digits = min(len(name) - len(name.rstrip("0123456789")), _MOST_DIGITS)
    cut = len(name) - digits
    return name[:cut], int(name[cut:] or 0)
