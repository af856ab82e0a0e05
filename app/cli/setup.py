"""Settings and the database for a command, or a plain message on why there are none."""

from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    import sqlalchemy as sa

    from app.settings import Settings

REFUSED, UNREACHABLE = 1, 3
"""Exit codes. A wrong command line gives 2."""


def fail(message: str, code: int = REFUSED) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(code)


def settings_and_database(workers: int | None = None) -> "tuple[Settings, sa.Engine]":
    import sqlalchemy as sa
    from alembic.util import CommandError
    from pydantic import ValidationError

    from app.node import open_database
    from app.settings import Settings

    try:
        settings = Settings() if workers is None else Settings(workers=workers)
        return settings, open_database(settings)
    except ValidationError as error:
        fail(" ".join(f"SKEWFIT_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors()))
    except sa.exc.SQLAlchemyError as error:
        fail(
            f"The database in SKEWFIT_DATABASE_URL cannot be opened: {getattr(error, 'orig', error)}",
            UNREACHABLE,
        )
    except CommandError as error:
        fail(f"The database was made by a newer release of skewfit. {error}")
