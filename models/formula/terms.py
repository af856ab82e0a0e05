"""R's algebra of terms: from the tree of a right side to its main effects and interactions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from models.core.records import Refusal, quoted
from models.formula.functions import check
from models.formula.syntax import Call, Constant, Expression, Name, broken, columns_in, label

Term = frozenset[int]
"""Positions in the list of variables."""

_WORK_PER_TERM = 200
"""An expansion can make many duplicates for each term that it keeps, so its work has a bound of its own."""


@dataclass(frozen=True)
class RightSide:
    variables: tuple[Expression, ...] = ()
    """In the order of their first appearance."""
    terms: tuple[Term, ...] = ()
    """Main effects first, then interactions by their order."""
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()

    @property
    def columns(self) -> list[str]:
        used = [self.variables[index] for index in sorted(Term().union(*self.terms))]
        return [name for node in (*used, *self.offsets) for name in columns_in(node)]

    def term_label(self, term: Term, *, backticks: bool = False) -> str:
        return ":".join(label(self.variables[index], backticks=backticks) for index in sorted(term))

    def text(self, terms: Iterable[Term]) -> str:
        """The formula text of these terms, with the same intercept and offsets."""
        parts = [self.term_label(term, backticks=True) for term in terms]
        parts += [f"offset({label(offset, backticks=True)})" for offset in self.offsets]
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
    return RightSide(tuple(expansion.variables), tuple(terms), expansion.intercept, tuple(offsets))


class _Expansion:
    def __init__(self, dot: Sequence[str], max_terms: int) -> None:
        self.dot, self.max_terms = dot, max_terms
        self.variables: list[Expression] = []
        self.positions: dict[str, int] = {}
        self.intercept = True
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
