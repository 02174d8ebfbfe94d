"""Whose a database is, and whether it is whole. Everything here only reads, and raises RefusedDatabase."""

import re

from sqlalchemy import Connection, inspect, text

from ledger.errors import DamagedDatabase, RefusedDatabase
from ledger.location import Location
from ledger.tables import counters, metadata, objects, ownerships
from migrations.upgrade import HEAD, REVISIONS

STORED_REVISION = text("SELECT version_num FROM alembic_version")
_OF_EVERY_REVISION = {objects.name, ownerships.name, counters.name}
_UNREADABLE_OBJECT = text("SELECT resource, name FROM objects WHERE NOT json_valid(body) LIMIT 1")


def revision_of(connection: Connection, location: Location) -> str | None:
    """One of this release's revisions, or None if Muster may make its tables here."""
    tables = set(inspect(connection).get_table_names())
    revisions = connection.scalars(STORED_REVISION).all() if "alembic_version" in tables else []
    if not revisions:
        # A PostgreSQL database may come with an extension's tables, or its administrator's.
        if in_the_way := tables if location.file else tables & metadata.tables.keys():
            raise _foreign(location, in_the_way)
        return None
    revision, is_ours = str(max(revisions)), tables >= _OF_EVERY_REVISION
    if revision not in REVISIONS and (is_ours or re.fullmatch(r"\d{4}", revision)):
        finding = f"was written by a newer release of Muster (schema {revision}; this one has {HEAD})"
        raise RefusedDatabase(
            location, finding, "upgrade Muster, or restore a backup from before the upgrade"
        )
    if not is_ours:
        raise _foreign(location, tables)
    if revision == HEAD and (missing := metadata.tables.keys() - tables):
        raise DamagedDatabase(location, f"it lacks the table {min(missing)}")
    return revision


def verified_revision(connection: Connection, location: Location) -> str | None:
    """As `revision_of`, and reads a SQLite file from end to end."""
    revision = revision_of(connection, location)
    if location.file and revision:
        if (verdict := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()) != "ok":
            raise DamagedDatabase(location, verdict.splitlines()[-1])
        if row := connection.execute(_UNREADABLE_OBJECT).first():
            raise DamagedDatabase(location, f"{row.resource} {row.name} cannot be read")
    return revision


def verify(location: Location) -> None:
    """Before first use. A SQLite file need not exist yet."""
    with location.explaining_failures():
        if location.file and not location.file.exists():
            return
    with location.inspecting() as connection:
        verified_revision(connection, location)


def _foreign(location: Location, tables: set[str]) -> RefusedDatabase:
    finding = f"is not Muster's (it has the table {min(tables - {'alembic_version'} or tables)})"
    return RefusedDatabase(location, finding, "give Muster a database of its own")
