"""Make, list and revoke API keys."""

from typing import Annotated

import typer

from app.cli.setup import fail, settings_and_database

commands = typer.Typer(help="API keys. Once one exists, every request needs one.", no_args_is_help=True)


@commands.command()
def create(
    workspace: Annotated[str, typer.Option(help="Keys of one workspace see the same things.")] = "default",
    name: Annotated[str | None, typer.Option(help="Whose key it is.")] = None,
) -> None:
    """Print a new key. It is shown only now."""
    from app.storage import keys

    key_id, key = keys.create(settings_and_database()[1], workspace, name)
    typer.echo(f"Made the key with id {key_id} for the workspace {workspace}:", err=True)
    typer.echo(key)


@commands.command("list")
def list_keys() -> None:
    """Each key's id, workspace, name, date and state, with tabs between."""
    from app.storage import keys

    for key in keys.every(settings_and_database()[1]):
        state = "revoked" if key["revoked_at"] else "active"
        typer.echo(f"{key['id']}\t{key['workspace']}\t{key['name'] or '-'}\t{key['created_at']:%Y-%m-%d}\t{state}")


@commands.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID", help="From `skewfit keys list`.")]) -> None:
    """Stop a key from working, on every node."""
    from app.storage import keys
    from models.core.records import Refusal

    try:
        keys.revoke(settings_and_database()[1], key_id)
    except Refusal as refusal:
        fail(refusal.detail)
