"""The commands that back up and restore a SQLite database."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from cli.errors import CommandFailed, Exit
from cli.terminal import say

Data = Annotated[Path | None, typer.Option(metavar="DIR", help="The data folder of `muster serve`.")]
Ledger = Annotated[
    str | None, typer.Option("--database", metavar="FILE", help="The SQLite ledger of `muster controller`.")
]


def backup(
    file: Annotated[Path, typer.Argument(help="The backup to write. It must not exist.")],
    data: Data = None,
    database: Ledger = None,
) -> None:
    """Copy a SQLite database to a file, also while it is in use."""
    from ledger.backup import back_up
    from ledger.errors import UnusableDatabase

    path = _named_by(data, database, "pg_dump")
    try:
        back_up(path, file)
    except UnusableDatabase as error:
        raise CommandFailed(str(error)) from None
    say(f"Backed up {path} to {file}.")


def restore(
    file: Annotated[Path, typer.Argument(help="What `muster backup` wrote.")],
    data: Data = None,
    database: Ledger = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Set the present database aside, under another name.")
    ] = False,
) -> None:
    """Put a backup in a database's place, while nothing runs on it."""
    import ledger.backup
    from ledger.errors import UnusableDatabase
    from ledger.folder import holding_folder

    path = _named_by(data, database, "pg_restore")
    try:
        with holding_folder(data) if data else nullcontext():
            restored = ledger.backup.restore(file, path, replace=replace)
    except ledger.backup.InTheWay as error:
        raise CommandFailed(f"{error}; add --replace to set it aside, or restore to another place") from None
    except UnusableDatabase as error:
        raise CommandFailed(str(error)) from None
    say(f"Restored {path} from {file}.")
    if restored.set_aside:
        say(f"What was there is kept as {restored.set_aside}.")
    if restored.tokens:
        say(f"It has the tokens {', '.join(restored.tokens)}. Revoke again any that were revoked since.")


def _named_by(data: Path | None, database: str | None, instead: str) -> Path:
    from ledger.errors import UnusableDatabase
    from ledger.location import Location
    from ledger.sqlite import DATABASE_FILE

    if bool(data) == bool(database):
        raise CommandFailed("Give either --data DIR or --database FILE.", Exit.BAD_INPUT)
    try:
        path = data / DATABASE_FILE if data else Location(database or "").file
    except UnusableDatabase as error:
        raise CommandFailed(f"--database: {error}", Exit.BAD_INPUT) from None
    if path is None:
        raise CommandFailed(f"--database: this command is for SQLite; use {instead}.", Exit.BAD_INPUT)
    return path
