"""The `skewfit` command. Each command imports what it needs itself, so that the rest start fast."""

from importlib.metadata import version
from typing import Annotated

import typer

from app.cli import keys, modelling, service, using

cli = typer.Typer(
    help="Regression for positive, skewed outcomes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"skewfit {version('skewfit')}")
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print it.")] = False,
) -> None:
    pass


cli.add_typer(modelling.commands)
cli.add_typer(using.commands)
cli.add_typer(service.commands)
cli.add_typer(keys.commands, name="keys")
