"""Exact arithmetic on sizes that hold symbols, such as `batch*12` or `(height+1)//2`.

An expression is a polynomial with integer coefficients. Its variables, the atoms, are symbols and
what does not simplify: a floor division, a minimum, a maximum. Equal polynomials are equal objects.
Nothing here parses text, so a symbol may have any name.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

# Nobody reads a longer one, and the cap keeps the work for each node constant.
_MAX_ATOMS = 24
_PROOF_DEPTH = 4


class TooComplex(ArithmeticError):
    """The result is better left unknown."""


@dataclass(frozen=True, slots=True)
class Atom:
    text: str
    kind: Literal["symbol", "//", "min", "max"]
    operands: tuple["Size", ...]
    low: float = field(compare=False)
    high: float = field(compare=False)
    weight: int = field(compare=False)


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = Mapping[Monomial, int]


class Expression:
    """A size that is not a plain number. Its value lies between `low` and `high`."""

    __slots__ = ("_hash", "high", "low", "terms", "weight")

    def __init__(self, terms: Terms, at_least: float = -math.inf) -> None:
        self.terms = terms
        self.weight = sum(atom.weight for monomial in terms for atom in monomial)
        if self.weight > _MAX_ATOMS or any(abs(factor) >> 64 for factor in terms.values()):
            raise TooComplex
        ranges = [_term_bounds(monomial, factor) for monomial, factor in terms.items()]
        self.low = max(at_least, sum(low for low, _ in ranges))
        self.high = sum(high for _, high in ranges)
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.terms == other.terms

    def __add__(self, other: "Size") -> "Size":
        terms = Counter(self.terms)
        terms.update(_terms(other))
        return _from_terms(terms, self.low + low(other))

    def __mul__(self, other: "Size") -> "Size":
        terms: Counter[Monomial] = Counter()
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                terms[tuple(sorted(left + right, key=lambda atom: atom.text))] += a * b
        is_positive = self.low >= 0 and low(other) >= 0
        return _from_terms(terms, self.low * low(other) if is_positive else -math.inf)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other

    def __floordiv__(self, other: "Size") -> "Size":
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: "Size") -> "Size":
        return _floor_divide(other, self)

    def __repr__(self) -> str:
        """Valid Python, if the symbols are identifiers."""
        if (atom := _only_atom(self)) is not None:
            return atom.text
        ordered = sorted(self.terms.items(), key=lambda t: (t[1] < 0, -len(t[0]), _rank(t[0])))
        return "".join(_term_text(*term) for term in ordered).removeprefix("+")


Size: TypeAlias = int | Expression


def symbol(name: str, at_least: int = 1) -> Expression:
    return Expression({(Atom(name, "symbol", (), at_least, math.inf, 1),): 1})


def atoms_in(size: Size | None) -> Iterator[Atom]:
    """At any depth."""
    for monomial in size.terms if isinstance(size, Expression) else ():
        for atom in monomial:
            yield atom
            for operand in atom.operands:
                yield from atoms_in(operand)


def symbols_in(size: Size | None) -> set[str]:
    return {atom.text for atom in atoms_in(size) if atom.kind == "symbol"}


def value_of(size: Size, size_of: Callable[[str], int]) -> int:
    """The number that it is, once each symbol has a size. A division by 0 gives 0."""

    def value(atom: Atom) -> int:
        if atom.kind == "symbol":
            return size_of(atom.text)
        a, b = (value_of(operand, size_of) for operand in atom.operands)
        return (b and a // b) if atom.kind == "//" else (min if atom.kind == "min" else max)(a, b)

    if isinstance(size, int):
        return size
    return sum(factor * math.prod(map(value, atoms)) for atoms, factor in size.terms.items())


def low(size: Size) -> float:
    return size.low if isinstance(size, Expression) else size


def high(size: Size) -> float:
    return size.high if isinstance(size, Expression) else size


def known_at_least(size: Size, bound: float) -> Size:
    """The same size, with a bound that its formula does not show: no axis is negative."""
    if isinstance(size, Expression) and size.low < bound:
        return Expression(size.terms, bound)
    return size


def at_most(a: Size, b: Size) -> bool:
    """True only if a <= b for all values of the symbols."""
    return high(a) <= low(b) or _never_negative(b - a, _PROOF_DEPTH)


def minimum(a: Size, b: Size) -> Size:
    if at_most(a, b):
        return a
    return b if at_most(b, a) else _extreme("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    if at_most(b, a):
        return a
    return b if at_most(a, b) else _extreme("max", a, b)


def ceil_divide(a: Size, b: Size) -> Size:
    """For b > 0."""
    return (a + b - 1) // b


def product(sizes: Iterable[Size | None]) -> Size | None:
    result: Size = 1
    for size in sizes:
        if size is None:
            return None
        result = result * size
    return result


def _terms(size: Size) -> Terms:
    return size.terms if isinstance(size, Expression) else {(): size}


def _from_terms(terms: Terms, at_least: float = -math.inf) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expression(kept, at_least) if any(kept) else kept.get((), 0)


def _only_atom(size: Size) -> Atom | None:
    (monomial, factor), *others = _terms(size).items()
    return monomial[0] if len(monomial) == 1 and factor == 1 and not others else None


def _weight(*sizes: Size) -> int:
    return 1 + sum(size.weight for size in sizes if isinstance(size, Expression))


def _term_bounds(monomial: Monomial, factor: int) -> tuple[float, float]:
    bounds: tuple[float, float] = (factor, factor)
    for atom in monomial:
        corners = [a * b if a and b else 0 for a in bounds for b in (atom.low, atom.high)]
        bounds = min(corners), max(corners)
    return bounds


def _never_negative(size: Size, depth: int) -> bool:
    """Proves it by bounds, after putting an estimate from below in the place of one atom."""
    if low(size) >= 0:
        return True
    if isinstance(size, int) or not depth:
        return False
    for monomial, factor in size.terms.items():
        if len(monomial) != 1 or monomial[0].kind == "symbol":
            continue
        kind, (a, b) = monomial[0].kind, monomial[0].operands
        rest = _from_terms({**size.terms, monomial: 0})
        if kind != "//":
            either = any if (kind == "max") == (factor > 0) else all
            return either(_never_negative(rest + factor * c, depth - 1) for c in (a, b))
        if isinstance(b, int) and b > 0:
            scaled = b * rest + factor * (a - b + 1 if factor > 0 else a)
            return _never_negative(scaled + b - 1, depth - 1)
    return False


def _extreme(kind: Literal["min", "max"], a: Size, b: Size) -> Size:
    a, b = sorted((a, b), key=lambda size: (isinstance(size, int), str(size)))
    pick = min if kind == "min" else max
    bounds = pick(low(a), low(b)), pick(high(a), high(b))
    return Expression({(Atom(f"{kind}({a},{b})", kind, (a, b), *bounds, _weight(a, b)),): 1})


def _floor_divide(a: Size, b: Size) -> Size:
    if isinstance(b, Expression):
        exact = _divide_exactly(a, b)
        return _quotient(a, b) if exact is None else exact
    if b < 0:
        return -a // -b
    terms = _terms(a)
    whole = _from_terms({m: f // b for m, f in terms.items() if not m or f % b == 0})
    result = whole + _divide_remainder(a - whole * b, b)
    return known_at_least(result, low(a) // b) if math.isfinite(low(a)) else result


def _divide_remainder(a: Size, b: int) -> Size:
    if isinstance(a, int):
        return a // b
    offset = a.terms.get((), 0)
    if (inner := _only_atom(a - offset)) and inner.kind == "//":
        top, bottom = inner.operands
        if isinstance(bottom, int):
            return (top + offset * bottom) // (bottom * b)
    common = math.gcd(b, *(factor for monomial, factor in a.terms.items() if monomial))
    return _quotient(_from_terms({m: f // common for m, f in a.terms.items()}), b // common)


def _quotient(a: Size, b: Size) -> Size:
    least, most = -math.inf, math.inf
    if isinstance(b, int):
        least, most = (end // b if math.isfinite(end) else end for end in (low(a), high(a)))
    elif low(a) >= 0 and low(b) >= 0:
        least = 0
    text = f"{_operand_text(a)}//{_operand_text(b)}"
    return Expression({(Atom(text, "//", (a, b), least, most, _weight(a, b)),): 1})


def _divide_exactly(a: Size, b: Expression) -> Size | None:
    """Long division. None if something remains."""
    leading = max(b.terms, key=_rank)
    result: Size = 0
    while a != 0:
        monomial = max(_terms(a), key=_rank)
        factor, remainder = divmod(_terms(a)[monomial], b.terms[leading])
        if remainder or Counter(leading) - Counter(monomial):
            return None
        step = _from_terms({tuple((Counter(monomial) - Counter(leading)).elements()): factor})
        result, a = result + step, a - step * b
    return result


def _rank(monomial: Monomial) -> tuple[int, list[str]]:
    return len(monomial), [atom.text for atom in monomial]


def _atom_text(atom: Atom) -> str:
    is_tight = atom.kind in ("min", "max") or atom.text.isidentifier()
    return atom.text if is_tight else f"({atom.text})"


def _operand_text(size: Size) -> str:
    if (atom := _only_atom(size)) is not None:
        return _atom_text(atom)
    return str(size) if isinstance(size, int) else f"({size})"


def _term_text(monomial: Monomial, factor: int) -> str:
    parts = [_atom_text(atom) for atom in monomial]
    if abs(factor) != 1 or not parts:
        parts.append(str(abs(factor)))
    return ("-" if factor < 0 else "+") + "*".join(parts)
