"""Settings and the database for a command, or a plain message on why there are none."""

from typing import TYPE_CHECKING, Any, NoReturn

import typer

if TYPE_CHECKING:
    import sqlalchemy as sa

    from app.settings import Settings

REFUSED, UNREACHABLE = 1, 3
"""Exit codes. A wrong command line gives 2."""


def printable(text: str) -> str:
    """A file's text must not reach the terminal as an escape sequence."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def fail(message: str, code: int = REFUSED) -> NoReturn:
    typer.echo(printable(f"Error: {message}"), err=True)
    raise typer.Exit(code)


def settings_and_database(
    workers: int | None = None, *, as_it_is: bool = False, **fixed: Any
) -> "tuple[Settings, sa.Engine]":
    """The database is made or migrated, unless it is wanted `as_it_is`."""
    import sqlalchemy as sa
    from alembic.util import CommandError
    from pydantic import ValidationError

    from app.settings import Settings
    from app.storage.database import open_engine
    from app.storage.opening import open_database

    try:
        settings = Settings(**fixed) if workers is None else Settings(workers=workers, **fixed)
        return settings, (open_engine if as_it_is else open_database)(settings)
    except ValidationError as error:
        fail(" ".join(f"SKEWFIT_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors()))
    except sa.exc.SQLAlchemyError as error:
        fail(f"The database in SKEWFIT_DATABASE_URL cannot be opened: {getattr(error, 'orig', error)}", UNREACHABLE)
    except CommandError as error:
        fail(f"The database was made by a newer release of skewfit. {error}")
