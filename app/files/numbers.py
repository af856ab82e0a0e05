"""Numbers as people write them: either decimal mark, thousands separators, currency and percent."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

_SPACES = " '\u2019"
_CURRENCY = "[$€£¥₹]"
MARKS = (".", ",")
EXACT_INTEGERS = 2**53
"""From here on, floating point skips whole numbers."""


def _pattern(decimal: str) -> str:
    separator = f"[{',' if decimal == '.' else '.'}{_SPACES}]"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+{lakhs})"
    return rf"(?i)^[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+|%)?|inf|infinity)$"


def undressed(cells: pa.Array) -> pa.Array:
    """Without currency signs, and with one spelling of minus and of percent."""
    # NFKC alone would make 10², or 12¹ with its footnote, a longer number.
    cells = pc.utf8_normalize(pc.replace_substring_regex(cells, r"\p{No}", "^"), "NFKC")
    for pattern, replacement in (
        ("\u2212", "-"),
        (r"^\((.*\d.*)\)$", r"-\1"),
        (r"^([\d.,]+)-$", r"-\1"),
        (rf"^(-?){_CURRENCY}[{_SPACES}]?|[{_SPACES}]?{_CURRENCY}$", r"\1"),
        (rf"[{_SPACES}]%$", "%"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def currencies(cells: pa.Array) -> list[str]:
    signs = pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})").drop_null()
    return sorted(pc.unique(signs.field("sign")).to_pylist())


def is_number(cells: pa.Array, decimal: str) -> pa.Array:
    return pc.match_substring_regex(cells, _pattern(decimal))


def is_any_number(cells: pa.Array) -> pa.Array:
    """With either decimal mark, for cells as they were typed."""
    bare = undressed(cells)
    return pc.or_(*(is_number(bare, mark) for mark in MARKS))


def to_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """For cells that pass `is_number`. 12% is 0.12."""
    bare = pc.replace_substring_regex(cells, f"[{',' if decimal == '.' else '.'}{_SPACES}]", "")
    return pc.replace_substring(pc.replace_substring(bare, ",", "."), "%", "e-2").cast(pa.float64())


def narrowed(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Integers if all are whole, and null for NaN."""
    if pc.any(is_nan := pc.is_nan(values)).as_py():
        values = pc.if_else(is_nan, None, values)
    with suppress(pa.ArrowInvalid):
        if values.null_count < len(values):
            values.slice(0, 100).cast(pa.int64())
            if pc.max(pc.abs(values)).as_py() < EXACT_INTEGERS:
                return values.cast(pa.int64())
    return values
