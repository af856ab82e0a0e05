"""R's algebra of terms: from the tree of a right side to its main effects and interactions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from models.core.records import Refusal, quoted
from models.formula.functions import check, is_smooth
from models.formula.syntax import Call, Constant, Expression, Name, broken, columns_in, label

Term = frozenset[int]
"""Positions in the list of variables."""

_WORK_PER_TERM = 200
"""An expansion can make many duplicates for each term that it keeps, so its work has a bound of its own."""


@dataclass(frozen=True)
class RandomTerm:
    """`(side | group)`."""

    side: "RightSide"
    group: tuple[str, ...]
    """The columns whose combinations are its levels."""

    @property
    def text(self) -> str:
        group = ":".join(label(Name(name), backticks=True) for name in self.group)
        return f"({self.side.text(self.side.terms)} | {group})"


@dataclass(frozen=True)
class RightSide:
    variables: tuple[Expression, ...] = ()
    """In the order of their first appearance."""
    terms: tuple[Term, ...] = ()
    """Main effects first, then interactions by their order."""
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    random: tuple[RandomTerm, ...] = ()

    @property
    def used(self) -> list[Expression]:
        return [self.variables[index] for index in sorted(Term().union(*self.terms))]

    @property
    def columns(self) -> list[str]:
        fixed = [name for node in (*self.used, *self.offsets) for name in columns_in(node)]
        return fixed + [name for term in self.random for name in (*term.side.columns, *term.group)]

    @property
    def has_smooths(self) -> bool:
        return any(map(is_smooth, self.used))

    def term_label(self, term: Term, *, backticks: bool = False) -> str:
        return ":".join(label(self.variables[index], backticks=backticks) for index in sorted(term))

    def text(self, terms: Iterable[Term]) -> str:
        """The formula text of these terms, with the same intercept, offsets and random effects."""
        parts = [self.term_label(term, backticks=True) for term in terms]
        parts += [f"offset({label(offset, backticks=True)})" for offset in self.offsets]
        parts += [term.text for term in self.random]
        return " + ".join(parts or ["1"]) if self.intercept else " + ".join(["0", *parts])


def offsets_in(node: Expression) -> list[Expression]:
    match node:
        case Call("offset", (inside,)) if not node.keywords:
            return [inside]
        case Call("+" | "(", parts):
            return [offset for part in parts for offset in offsets_in(part)]
    return []


def expand(node: Expression, dot: Sequence[str], max_terms: int) -> RightSide:
    """`dot` lists the columns that a `.` stands for."""
    offsets = offsets_in(node)
    for offset in offsets:
        check(offset)
    expansion = _Expansion(dot, max_terms)
    terms = sorted(expansion.terms(node, top=True), key=len)
    side = RightSide(
        tuple(expansion.variables), tuple(terms), expansion.intercept, tuple(offsets), tuple(expansion.random.values())
    )
    for term in terms:
        if sum(is_smooth(side.variables[index]) for index in term) > 1:
            raise broken(f"{quoted(side.term_label(term))} multiplies two smooth terms. For a surface, write te(x, z).")
    return side


def _groups(node: Expression) -> list[tuple[str, ...]]:
    """`a/b` is `a` and `a:b`."""
    match node:
        case Name(name):
            return [(name,)]
        case Call("(" | "C" | "factor", (inside,)) if not node.keywords:
            return _groups(inside)
        case Call("/" | ":" as operator, (left, right)):
            outer, inner = _groups(left), _groups(right)
            if operator == "/" or len(outer) == len(inner) == 1:
                return outer * (operator == "/") + [outer[-1] + own for own in inner]
    raise broken(f"After | comes a column of groups, or a:b or a/b of such columns, and not {quoted(label(node))}.")


class _Expansion:
    def __init__(self, dot: Sequence[str], max_terms: int) -> None:
        self.dot, self.max_terms = dot, max_terms
        self.variables: list[Expression] = []
        self.positions: dict[str, int] = {}
        self.intercept = True
        self.random: dict[str, RandomTerm] = {}
        self.work_left = _WORK_PER_TERM * max_terms

    def terms(self, node: Expression, *, top: bool = False) -> list[Term]:
        """`top` is true until an operator other than + is entered: offsets may stand only there."""
        match node:
            case Constant(0 | 1 as value):
                self.intercept = value == 1
                return []
            case Constant():
                raise broken(f"{quoted(label(node))} is not a term. For arithmetic, write I(...).")
            case Call(".", ()):
                return self._distinct(self._variable(Name(name)) for name in self.dot)
            case Call("(", (Call("|" | "||" as bar, (effects, group)),)) if top:
                self._add_random(effects, group, are_correlated=bar == "|")
                return []
            case Call("(", (Call("<" | "<=" | ">" | ">=" | "==" | "!=" | "&" | "!"),)):
                return [self._variable(node)]
            case Call("s" | "te", _, {"by": by}):
                curve = replace(node, keywords={name: own for name, own in node.keywords.items() if name != "by"})
                own, times = self._variable(curve), self._factor(by)
                return self._distinct([*times, *(own | term for term in times)])
            case Call("(", (inside,)):
                return self.terms(inside, top=top)
            case Call("+", parts):
                return self._sum(parts, top)
            case Call("-"):
                return self._sum([node], top)
            case Call("offset") if top and offsets_in(node):
                return []
            case Call("^", (base, Constant(float(power)))) if power >= 1 and power.is_integer():
                return self._power(self.terms(base), int(power))
            case Call("^"):
                raise broken("After ^ comes a whole number, the order of interactions. For a power, write I(x^2).")
            case Call(":" | "*" | "/" as operator, (left, right)):
                return self._product(operator, self._factor(left), self._factor(right))
        return [self._variable(node)]

    def _add_random(self, effects: Expression, group: Expression, *, are_correlated: bool) -> None:
        side = expand(effects, (), self.max_terms)
        if side.random or side.offsets or side.has_smooths or not (side.intercept or side.terms):
            raise broken(f"Before | come an intercept and plain terms, and not {quoted(label(effects))}.")
        alone = [RightSide()] * side.intercept + [replace(side, terms=(own,), intercept=False) for own in side.terms]
        for columns, own in product(_groups(group), [side] if are_correlated else alone):
            self.random[RandomTerm(own, columns).text] = RandomTerm(own, columns)

    def _factor(self, node: Expression) -> list[Term]:
        if isinstance(node, Constant):
            raise broken(f"{quoted(label(node))} cannot be part of an interaction. For arithmetic, write I(...).")
        return self.terms(node)

    def _variable(self, node: Expression) -> Term:
        check(node)
        position = self.positions.setdefault(label(node, backticks=True), len(self.variables))
        if position == len(self.variables):
            self.variables.append(node)
        return Term([position])

    def _sum(self, parts: Sequence[Expression], top: bool) -> list[Term]:
        total: dict[Term, None] = {}
        for part in parts:
            match part:
                case Call("-", (Constant(0 | 1 as value),)):
                    self.intercept = value == 0
                case Call("-", (removed,)):
                    for term in self.terms(removed):
                        total.pop(term, None)
                case _:
                    total.update(dict.fromkeys(self.terms(part, top=top)))
        return self._distinct(total)

    def _product(self, operator: str, left: list[Term], right: list[Term]) -> list[Term]:
        if operator == "/":
            return self._distinct([*left, *(term.union(*left) for term in right)])
        crossed = self._distinct(a | b for a in left for b in right)
        return crossed if operator == ":" else self._distinct([*left, *right, *crossed])

    def _power(self, base: list[Term], power: int) -> list[Term]:
        terms = base
        for _ in range(min(power, len(base)) - 1):
            terms = self._product(":", base, terms)
        return terms

    def _distinct(self, terms: Iterable[Term]) -> list[Term]:
        found: dict[Term, None] = {}
        for term in terms:
            found[term] = None
            self.work_left -= 1
            if len(found) > self.max_terms or self.work_left < 0:
                raise Refusal(
                    "too_large",
                    f"The formula expands to more than {self.max_terms:,} terms, which is the "
                    "limit. Use fewer variables, or interactions of a lower order.",
                )
        return list(found)
