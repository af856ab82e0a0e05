"""A date is a number of days since 1970."""

from datetime import UTC, datetime, timedelta

_START, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)


def day(days: float) -> str:
    """In ISO 8601, to the second, and with no time at midnight."""
    moment = _START + timedelta(seconds=round(days * _DAY.total_seconds()))
    return moment.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")


def days_at(text: str) -> float:
    """From ISO 8601. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _START) / _DAY
