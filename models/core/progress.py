"""How long work tells its share done, from 0 to 1."""

from collections.abc import Callable

Progress = Callable[[float], None]


def unreported(_: float) -> None:
    """Progress that nobody is waiting for."""
