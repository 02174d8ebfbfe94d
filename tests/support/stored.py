"""Databases as earlier releases left them, from the frozen samples."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import MetaData, select

from ledger.location import Location
from tests.support.shared import CHECKOUT

SAMPLES = CHECKOUT / "tests" / "ledger" / "stored"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """An empty one. The test's module must have the fixture `postgres`."""
    if request.param == "sqlite":
        return str(tmp_path / "new" / "ledger.db")
    return request.getfixturevalue("postgres").new_database()


def execute(database, script):
    """With the driver alone, and none of Muster's checks."""
    if file := Location(database).file:
        file.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {script}; COMMIT")
    else:
        with psycopg.connect(database) as connection:
            connection.execute(script)


def load_sample(database, revision):
    dialect = "sqlite" if Location(database).file else "postgresql"
    script = "".join((SAMPLES / revision / f"{name}.sql").read_text("utf-8") for name in (dialect, "rows"))
    if dialect == "postgresql" and "audit_id_seq" in script:
        script += "SELECT setval('audit_id_seq', max(id)) FROM audit"
    execute(database, script)
    return database


def contents(database):
    """Every table's rows, in the order of their keys."""
    with Location(database).inspecting() as connection:
        found = MetaData()
        found.reflect(connection)
        return {
            name: [row._asdict() for row in connection.execute(select(table).order_by(*table.primary_key))]
            for name, table in found.tables.items()
        }


@contextmanager
def untouched(database):
    """A SQLite file and its log must stay the same to the byte."""

    def state():
        if file := Location(database).file:
            return [path.exists() and path.read_bytes() for path in (file, Path(f"{file}-wal"))]
        return contents(database)

    before = state()
    yield
    assert state() == before
