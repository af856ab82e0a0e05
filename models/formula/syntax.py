"""Formula text to a tree, and back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from models.core.records import Refusal, quoted
from models.core.table import level_name

MAX_LENGTH = 50_000
"""In characters: room for thousands of terms, and a bound on the parser's time."""
MAX_DEPTH = 30
"""Keeps the recursive walks of a formula far from Python's limit."""

_OTHER_LETTERS = r"[^\x00-\xbf\s\u2000-\u2bff\u3000-\u3004]"  # Vowel signs, which \w leaves out.
_PLAIN_NAME = rf"(?:[^\W\d]|\.(?!\d)|{_OTHER_LETTERS})(?:[\w.]|{_OTHER_LETTERS})*"
_GRAMMAR = rf"""
start: [sum] "~" sum
?either: both | either OR both -> binary
?both: negated | both AND negated -> binary
?negated: compared | "!" negated -> negation
?compared: sum | sum RELATION sum -> binary
?sum: product | product (SIGN product)+ -> chain
?product: remainder | product TIMES remainder -> binary
?remainder: interaction | remainder MODULO interaction -> binary
?interaction: signed | interaction COLON signed -> binary
?signed: power | SIGN signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | TEXT -> text | NAME -> name | QUOTED -> quoted_name
     | "(" either ")" -> group | NAME "(" [argument ("," argument)*] ")" -> call
?argument: either | NAME "=" either -> keyword
OR: "||" | "|"
AND: "&"
RELATION: "<=" | ">=" | "==" | "!=" | "<" | ">"
MODULO: "%%"
SIGN: "+" | "-"
TIMES: /\*(?!\*)/ | "/"
COLON: ":"
POWER: "^" | "**"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
NAME: /{_PLAIN_NAME}/
QUOTED: /`(\\.|[^`\\])+`/s
TEXT: /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/s
%ignore /\s+/
"""
_ADVICE = {
    r"\|": "A random effect stands in brackets, as in (1 | g), and so does a condition, as in I(a > 1 | b > 1).",
    r"%in%": "A formula has no operator %in%. For b within a, write a/b.",
    r"%[^%\s]*%|(?<=/)/|[<>!=≤≥≠]|(?<=&)&|&[&\s]|(?<=\s)[&%]\s": "Inside I(), a formula has the operators "
    "+ - * / ^ %% < <= > >= == != & | and !. Add anything else to the table as a column.",
    r"\$[^\W\d]|\[[\d\"',\[]": "A formula cannot pick from a table or a column. Write the column's name alone.",
    r"[−–—×÷·∗²³]": "Write operators with the keyboard's + - * / and ^, and a power as I(x^2).",
    r"~": "A formula has one '~', outside any brackets.",
    r"[*/:^]": "A term is missing before this operator.",
    r"\)": "This bracket closes nothing, or a term is missing before it.",
    r"": "Join terms with +, and put a name with spaces or symbols in backticks.",
}
"""By what stands where the parser stopped. The first match holds."""


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Constant:
    value: float | str


@dataclass(frozen=True)
class Call:
    """A function or an operator. A sum holds all its parts, with `-` as a sign on a part."""

    function: str
    arguments: tuple["Expression", ...]
    keywords: dict[str, "Expression"] = field(default_factory=dict)
    learned: dict[str, list[float]] = field(default_factory=dict)
    """What the function took from the training rows, such as knots."""


Expression = Name | Constant | Call
DOT, PI = Call(".", ()), Call("pi", ())
_VARIABLES = {"te": 2, "pmin": None, "pmax": None}
"""How many of a function's arguments are variables, where it is not one. None is all."""


def broken(detail: str) -> Refusal:
    return Refusal("invalid_formula", detail)


def _unescaped(token: Token) -> str:
    return re.sub(r"\\([\\`'\"])", r"\1", token[1:-1])


@v_args(inline=True)
class _Tree(Transformer[Token, Any]):
    def start(self, left: Expression | None, right: Expression) -> tuple[Expression | None, Expression]:
        return left, right

    def chain(self, first: Expression, *rest: Any) -> Call:
        return Call("+", (first, *map(self.unary, rest[::2], rest[1::2])))

    def binary(self, left: Expression, operator: Token, right: Expression) -> Call:
        return Call(operator.replace("**", "^"), (left, right))

    def unary(self, sign: Token, operand: Expression) -> Expression:
        return Call("-", (operand,)) if sign == "-" else operand

    def negation(self, operand: Expression) -> Call:
        return Call("!", (operand,))

    def group(self, inside: Expression) -> Call:
        return Call("(", (inside,))

    def number(self, token: Token) -> Constant:
        if float(token) == float("inf"):
            raise broken(f"The number {quoted(token)} in the formula is too large.")
        return Constant(float(token))

    def text(self, token: Token) -> Constant:
        return Constant(_unescaped(token))

    def name(self, token: Token) -> Expression:
        return DOT if token == "." else Name(str(token))

    def quoted_name(self, token: Token) -> Name:
        return Name(_unescaped(token))

    def keyword(self, name: Token, value: Expression) -> tuple[str, Expression]:
        return str(name), value

    def call(self, name: Token, *given: Any) -> Call:
        positional = tuple(item for item in given if item and not isinstance(item, tuple))
        return Call(str(name), positional, dict(item for item in given if isinstance(item, tuple)))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Tree())


@lru_cache(maxsize=64)  # One request reads its formula several times.
def parse(text: str) -> tuple[Expression | None, Expression]:
    """The two sides of a formula."""
    if len(text) > MAX_LENGTH:
        raise Refusal("too_large", f"A formula may have at most {MAX_LENGTH:,} characters.")
    try:
        sides: Any = _parser().parse(text)
    except UnexpectedInput as error:
        raise broken(_explanation(text, error)) from None
    level = [side for side in sides if side]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in children(node)]
    if level:
        raise Refusal("too_large", f"A formula may be nested at most {MAX_DEPTH} deep.")
    return sides[0], sides[1]


def _explanation(text: str, error: UnexpectedInput) -> str:
    if "~" not in text:
        return f"The formula {quoted(text)} has no '~'. Write it as 'response ~ x1 + x2'."
    if getattr(getattr(error, "token", None), "type", None) == "$END":
        return (
            f"The formula {quoted(text)} ends too soon, at position {len(text)}: "
            "a term or a closing bracket is missing."
        )
    position = error.pos_in_stream or 0
    advice = next(advice for pattern, advice in _ADVICE.items() if re.compile(pattern).match(text, position))
    return f"The formula cannot be read at position {position + 1}, at {quoted(text[position:][:20])}. {advice}"


def children(node: Expression) -> tuple[Expression, ...]:
    return (*node.arguments, *node.keywords.values()) if isinstance(node, Call) else ()


def operands(node: Call) -> tuple[Expression, ...]:
    """The arguments that vary by row. The rest are a function's options."""
    return node.arguments[: _VARIABLES.get(node.function, 1) if node.function[:1].isalpha() else None]


def columns_in(node: Expression) -> Iterator[str]:
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Call):
        for argument in operands(node):
            yield from columns_in(argument)


def with_pi(node: Expression) -> Expression:
    """With `pi` as the number, for a table that has no such column."""
    if not isinstance(node, Call):
        return PI if node == Name("pi") else node
    keywords = {name: with_pi(value) for name, value in node.keywords.items()}
    return replace(node, arguments=tuple(map(with_pi, node.arguments)), keywords=keywords)


def label(node: Expression, *, backticks: bool = False) -> str:
    """The expression, spaced as R prints it. With backticks it parses back to itself."""
    if isinstance(node, Name):
        if backticks and (node.name == "." or not re.fullmatch(_PLAIN_NAME, node.name)):
            return "`" + re.sub(r"([\\`])", r"\\\1", node.name) + "`"
        return node.name
    if isinstance(node, Constant):
        if isinstance(node.value, str):
            return '"' + re.sub(r'([\\"])', r"\\\1", node.value) + '"'
        return level_name(node.value)
    parts = [label(argument, backticks=backticks) for argument in node.arguments]
    match node.function:
        case "+":
            return parts[0] + "".join(f" - {p[1:]}" if p[:1] == "-" else f" + {p}" for p in parts[1:])
        case "-" | "." | "!" | "pi":
            return node.function + "".join(parts)
        case "*" | "|" | "||" | "&" | "<" | "<=" | ">" | ">=" | "==" | "!=":
            return f" {node.function} ".join(parts)
        case "/" | "^" | ":" | "%%":
            return node.function.join(parts)
    parts += [f"{key} = {label(value, backticks=backticks)}" for key, value in node.keywords.items()]
    return f"{node.function.strip('(')}({', '.join(parts)})"
