"""Bring a database to this release's schema. Needs no alembic.ini, so it works from an installed wheel."""

import threading
from pathlib import Path

from sqlalchemy import Connection

FOLDER = Path(__file__).parent
# From the files' names, so that a process whose database is up to date never loads Alembic.
REVISIONS = sorted(script.name[:4] for script in FOLDER.glob("versions/[0-9][0-9][0-9][0-9]_*.py"))
HEAD = REVISIONS[-1]
# Alembic keeps its state in globals.
_MIGRATING = threading.Lock()


def upgrade(connection: Connection) -> None:
    """Run the missing revisions inside the caller's transaction."""
    with _MIGRATING:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")
