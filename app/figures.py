"""Numbers for people to read."""

from math import isfinite


def figure(value: float | None, digits: int = 4) -> str:
    if value is None or not isfinite(value):
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:,.{digits}g}"
