"""The `skewfit` command. Each command imports what it needs itself, so that the rest start fast."""

import typer

from app.cli import keys, modelling, service, using

cli = typer.Typer(
    help="Regression for positive, skewed outcomes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.add_typer(modelling.commands)
cli.add_typer(using.commands)
cli.add_typer(service.commands)
cli.add_typer(keys.commands, name="keys")
