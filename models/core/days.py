"""A date is a number of days since 1970."""

from datetime import UTC, datetime, timedelta

import numpy as np

_START, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
_FARTHEST = 1e18
"""In seconds. NumPy can count so far, where Python stops at the year 9999."""


def day(days: float) -> str:
    """In ISO 8601, to the second, and with no time at midnight."""
    moment = np.datetime64(int(np.clip(np.round(days * _DAY.total_seconds()), -_FARTHEST, _FARTHEST)), "s")
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def days_at(text: str) -> float:
    """From ISO 8601. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _START) / _DAY
