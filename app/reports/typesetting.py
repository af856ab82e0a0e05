"""A paper's table in each of its formats. Users' text is escaped in all."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import pyarrow as pa
from pylatexenc.latexencode import unicode_to_latex

from app.files.writing import TABLE_WRITERS, XLSX
from app.reports.paper_tables import Line, Rounded

Format = Literal["csv", "xlsx", "markdown", "latex"]
MEDIA_TYPES: dict[Format, str] = {
    "csv": "text/csv",
    "xlsx": XLSX,
    "markdown": "text/markdown",
    "latex": "application/x-latex",
}
_IN_PLAIN_LATEX = re.compile(r"[\x20-\x7e\xc0-\xcf\xd1-\xdd\xdf-\xef\xf1-\xfd\xb0\xb1\xb5\u0391-\u03c9\u2013\u2014]")
"""ASCII, Western accents, Greek and dashes. Other letters need packages, so they become a question mark."""


def typeset(lines: Sequence[Line], form: Format) -> bytes:
    heads = list(dict.fromkeys(head for line in lines for head in line))
    if form in ("csv", "xlsx"):
        columns = {
            head: [own.value if isinstance(own := line.get(head), Rounded) else own for line in lines] for head in heads
        }
        return b"".join(TABLE_WRITERS[MEDIA_TYPES[form]]([pa.table(columns)]))
    is_text = [any(isinstance(line.get(head), str) for line in lines) for head in heads]
    return (_markdown if form == "markdown" else _latex)(heads, is_text, lines).encode()


def _cells(
    heads: list[str], lines: Sequence[Line], text: Callable[[str], str], number: Callable[[str], str]
) -> list[list[str]]:
    """With the heads first. A model is named on its first line alone."""
    rows = [list(map(text, heads))]
    for before, line in zip([{}, *lines], lines, strict=False):
        cells = (None if head == "Model" and before.get(head) == line[head] else line.get(head) for head in heads)
        rows.append(
            [number(own.text) if isinstance(own, Rounded) else text(" ".join((own or "").split())) for own in cells]
        )
    return rows


def _markdown(heads: list[str], is_text: list[bool], lines: Sequence[Line]) -> str:
    first, *rest = _cells(heads, lines, lambda words: re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", words), str)
    return "".join(f"| {' | '.join(row)} |\n" for row in (first, [":--" if own else "--:" for own in is_text], *rest))


def _latex_text(words: str) -> str:
    plain = "".join(letter if _IN_PLAIN_LATEX.match(letter) else "?" for letter in words)
    escaped: str = unicode_to_latex(plain, unknown_char_policy=lambda _: "?", unknown_char_warning=False)
    # A leading bracket or star would be read as an option of the line before.
    return "{}" * escaped.startswith(("[", "*")) + escaped.replace("|", r"\textbar{}")


def _latex(heads: list[str], is_text: list[bool], lines: Sequence[Line]) -> str:
    rows = _cells(
        heads, lines, _latex_text, lambda own: "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", own) + "$"
    )
    first, *rest = (" & ".join(row) + r" \\" for row in rows)
    columns = "".join("l" if own else "r" for own in is_text)
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", first, r"\hline", *rest, r"\hline", "\\end{tabular}\n"]
    )
