"""Numbers as people write them: either decimal mark, thousands separators, currency and percent."""

import pyarrow as pa
import pyarrow.compute as pc

_SPACES = " '\u2019"
_CURRENCY = "[$€£¥₹]"
MARKS = (".", ",")


def _pattern(decimal: str) -> str:
    separator = f"[{',' if decimal == '.' else '.'}{_SPACES}]"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+{lakhs})"
    return rf"(?i)^[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+|%)?|inf|infinity)$"


def undressed(cells: pa.Array) -> pa.Array:
    """Without currency signs, and with one spelling of minus and of percent."""
    cells = pc.utf8_normalize(cells, "NFKC")
    for pattern, replacement in (
        ("\u2212", "-"),
        (r"^\((.*\d.*)\)$", r"-\1"),
        (r"^([\d.,]+)-$", r"-\1"),
        (rf"^(-?){_CURRENCY}[{_SPACES}]?|[{_SPACES}]?{_CURRENCY}$", r"\1"),
        (rf"[{_SPACES}]%$", "%"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def is_number(cells: pa.Array, decimal: str) -> pa.Array:
    return pc.match_substring_regex(cells, _pattern(decimal))


def to_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """For cells that pass `is_number`. 12% is 0.12."""
    bare = pc.replace_substring_regex(cells, f"[{',' if decimal == '.' else '.'}{_SPACES}]", "")
    return pc.replace_substring(pc.replace_substring(bare, ",", "."), "%", "e-2").cast(pa.float64())
