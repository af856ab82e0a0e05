"""The value of an expression that defines a family. It is a tree that is walked, and never code that is run."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import itemgetter

import numpy as np

from models.core.arrays import Mask
from models.core.lazy import lazy
from models.core.records import Refusal, listing, quoted
from models.distributions.beta_law import Beta
from models.distributions.gamma_law import gamma_law
from models.distributions.laws import Curve, Law, Normal, mirror
from models.formula.syntax import Call, Constant, Expression, Name, children, label, parse
from models.numerics.jets import Jet
from models.numerics.special import arcsin, arctan, exp, log_gamma, sin
from models.numerics.values import ONE, Choice, Exp, Given, Multiple, Number, Odd, Value, logarithm, slope_of

_HALF, _TWO, _RIGHT_ANGLE = Number(0.5), Number(2), Number(np.pi / 2)


class Probability(Value):
    """A law's cdf. `rise` is the slope in t of what the law's own density is in."""

    known = 1

    def __init__(self, law: Law, rise: Value, *, varies: bool) -> None:
        self.law, self.rise, self.varies = law, rise, varies

    @property
    def excess(self) -> Value:  # type: ignore[override]
        return -Probability(mirror(self.law), -self.rise, varies=self.varies)

    @lazy
    def size(self) -> Jet:
        return self.law.log_cdf

    def slope(self) -> Value:
        return Exp(Given(self.law.log_density)) * self.rise


def _at(law: Callable[[Curve], Law], x: Value) -> Value:
    return Probability(law(Curve(x.plain, Jet(0.0))), slope_of(x), varies=x.varies)


def _normal(x: Value) -> Value:
    return _at(Normal, x)


def _log_shape(value: Value) -> Jet:
    if value.varies:
        raise invalid_family(
            "The shapes of pgamma() and pbeta(), and what gamma() and beta() take, cannot depend on z."
        )
    return logarithm(value).plain


def _gamma(x: Value, shape: Value) -> Value:
    return _at(lambda curve: gamma_law(_log_shape(shape), curve), logarithm(x) - logarithm(shape))


def _beta(x: Value, a: Value, b: Value) -> Value:
    return _at(lambda curve: Beta(_log_shape(a), _log_shape(b), curve), logarithm(x) - logarithm(ONE - x))


def _log_gamma(x: Value) -> Value:
    return Given(log_gamma(exp(_log_shape(x))))


def _sine(x: Value) -> Value:
    return Odd(sin, _cosine, x)


def _cosine(x: Value) -> Value:
    """Near a right angle, the sine of what is left of it keeps the digits."""
    is_share = isinstance(x, Multiple) and x.factor == _RIGHT_ANGLE.number
    return _sine(_RIGHT_ANGLE * (ONE - x.rest) if isinstance(x, Multiple) and is_share else _RIGHT_ANGLE - x)


def _truth(mask: Mask) -> Value:
    return Choice(mask, ONE, Number(0))


def _times(a: Value, b: Value) -> Value:
    """Where a condition fails, what it multiplies need not be a number."""
    a, b = (b, a) if isinstance(b, Choice) and b.chosen is ONE else (a, b)
    return Choice(a.mask, b, a.otherwise * b) if isinstance(a, Choice) and a.chosen is ONE else a * b


def _comparison(holds: np.ufunc) -> Callable[[Value, Value], Value]:
    return lambda a, b: _truth(holds(a.plain.value, b.plain.value))


_COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal,
    "&": np.logical_and, "|": np.logical_or,
}  # fmt: skip
_OF_ONE: dict[str, Callable[..., Value]] = {
    "(": lambda x: x,
    "I": lambda x: x,
    "-": Value.__neg__,
    "!": lambda x: _truth(x.plain.value == 0),
    "abs": lambda x: Choice(np.less(x.sign, 0), -x, x),
    "sqrt": lambda x: x**_HALF,
    "exp": Exp,
    "expm1": lambda x: Exp(x) - ONE,
    "log": logarithm,
    "log1p": lambda x: logarithm(ONE + x),
    "log2": lambda x: logarithm(x) / Number(np.log(2)),
    "log10": lambda x: logarithm(x) / Number(np.log(10)),
    "sin": _sine,
    "cos": _cosine,
    "tan": lambda x: _sine(x) / _cosine(x),
    "asin": lambda x: Odd(arcsin, lambda x: (ONE - x**_TWO) ** -_HALF, x),
    "atan": lambda x: Odd(arctan, lambda x: ONE / (ONE + x**_TWO), x),
    "sinh": lambda x: _HALF * Exp(x) * (ONE - Exp(-_TWO * x)),
    "cosh": lambda x: _HALF * (Exp(x) + Exp(-x)),
    "tanh": lambda x: (ONE - Exp(-_TWO * x)) / (ONE + Exp(-_TWO * x)),
    "pnorm": _normal,
    "erf": lambda x: Choice(np.less(x.sign, 0), -(own := _gamma(x**_TWO, _HALF)), own),
    "erfc": lambda x: _TWO * _normal(-Number(np.sqrt(2)) * x),
    "gamma": lambda x: Exp(_log_gamma(x)),
    "lgamma": _log_gamma,
}
_OF_TWO: dict[str, Callable[..., Value]] = {name: _comparison(holds) for name, holds in _COMPARISONS.items()} | {
    "*": _times,
    "/": Value.__truediv__,
    "^": Value.__pow__,
    "%%": lambda a, b: a - b * Given(Jet(np.floor(a.plain.value / b.plain.value))),
    "pmin": lambda a, b: Choice(a.plain.value <= b.plain.value, a, b),
    "pmax": lambda a, b: Choice(a.plain.value >= b.plain.value, a, b),
    "pgamma": _gamma,
    "beta": lambda a, b: Exp(_log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)),
}
_FUNCTIONS: dict[int, Mapping[str, Callable[..., Value]]] = {1: _OF_ONE, 2: _OF_TWO, 3: {"pbeta": _beta}}
_MOST_PARTS = 200


def invalid_family(detail: str) -> Refusal:
    return Refusal("invalid_family", detail)


def _parts(node: Expression) -> list[Expression]:
    return [node, *(part for child in children(node) for part in _parts(child))]


def read_expression(text: str, names: list[str]) -> tuple[Expression, set[str]]:
    """Its tree, and those of the `names` that it uses."""
    try:
        left, tree = parse(f"~({text})")
    except Refusal as refusal:
        if refusal.code == "too_large":
            raise
        left = tree = Constant("")
    if left or not (isinstance(tree, Call) and tree.function == "("):
        raise invalid_family(
            f"The expression {quoted(text)} cannot be read. Check its brackets, and write each product with *."
        )
    if len(parts := _parts(tree)) > _MOST_PARTS:
        raise Refusal(
            "too_large", f"A family's expression may have at most {_MOST_PARTS} numbers, names and operations."
        )
    for part in parts:
        if isinstance(part, Name) and part.name not in (*names, "pi"):
            raise invalid_family(
                f"The expression has {quoted(part.name)}, and may use {listing(names, 12)}. Name a shape in `shapes`."
            )
        if isinstance(part, Constant) and isinstance(part.value, str):
            raise invalid_family("A family's expression takes no text.")
        if (
            isinstance(part, Call)
            and part.function != "+"
            and (part.keywords or part.function not in _FUNCTIONS.get(len(part.arguments), ()))
        ):
            known = [
                f"{name}({', '.join('xab'[:count])})"
                for count, own in _FUNCTIONS.items()
                for name in own
                if name[0].isalpha()
            ]
            raise invalid_family(f"The expression cannot have {quoted(label(part))}. It may use {', '.join(known)}.")
    return tree, {part.name for part in parts if isinstance(part, Name)}


Compiled = Callable[[dict[str, Value]], Value]
"""It takes the value of each name, and adds those of its parts, so that one which is written twice is computed once."""


def compiled(node: Expression) -> Compiled:
    node = _bare(node)
    if not isinstance(node, Call):
        if isinstance(node, Name) and node.name != "pi":
            return itemgetter(node.name)
        number = Number(np.pi if isinstance(node, Name) else float(node.value))
        return lambda _: number
    key, node = label(node, backticks=True), _as_odds(node)
    parts = [compiled(own) for own in node.arguments]
    function = _added if node.function == "+" else _FUNCTIONS[len(parts)][node.function]

    def value(known: dict[str, Value]) -> Value:
        if key not in known:
            known[key] = function(*(part(known) for part in parts))
        return known[key]

    return value


def _added(*terms: Value) -> Value:
    """The numbers last, so that a sum such as 1 + a + b knows how far it is from 1."""
    return reduce(Value.__add__, sorted(terms, key=lambda own: isinstance(own, Number)))


def _bare(node: Expression) -> Expression:
    return _bare(node.arguments[0]) if isinstance(node, Call) and node.function == "(" else node


def _as_odds(node: Call) -> Call:
    """a / (a + b) as 1 / (1 + b / a), whose slope does not cancel."""
    match node.function, list(map(_bare, node.arguments)):
        case "/", [top, Call("+", terms)] if top != Constant(1.0) and list(map(_bare, terms)).count(top) == 1:
            rest = Call("(", (Call("+", tuple(own for own in terms if _bare(own) != top)),))
            return Call("/", (Constant(1.0), Call("+", (Constant(1.0), Call("/", (rest, Call("(", (top,))))))))
    return node
