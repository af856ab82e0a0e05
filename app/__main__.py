"""`python -m app` is the `skewfit` command."""

from app.cli import cli

cli(prog_name="skewfit")
