import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect

from ledger import database, tables
from ledger.database import DATABASE_FILE, UnusableDatabase, open_database
from ledger.location import Location
from migrations.upgrade import upgrade


def test_the_revisions_build_exactly_the_tables_that_the_code_uses(tmp_path):
    with open_database(tmp_path / "100% new?") as engine, engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_everything_that_shares_the_file_outwaits_a_large_apply(tmp_path):
    beside = Location(tmp_path).engine(writes=True)
    with open_database(tmp_path) as of_the_store:
        for engine in (of_the_store, beside):
            with engine.connect() as connection:
                assert connection.exec_driver_sql("PRAGMA busy_timeout").scalar() == 60_000
    beside.dispose()


def test_a_database_from_a_newer_release_is_refused_untouched(tmp_path):
    file = tmp_path / DATABASE_FILE
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    before = file.read_bytes()
    with pytest.raises(UnusableDatabase, match=r"newer release.*9999"), open_database(tmp_path):
        pass
    assert file.read_bytes() == before


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    file = tmp_path / DATABASE_FILE
    file.write_text("notes " * 100)
    with pytest.raises(UnusableDatabase, match="not a database"), open_database(tmp_path):
        pass
    assert file.read_text() == "notes " * 100


def test_a_folder_has_one_user_at_a_time(tmp_path):
    with open_database(tmp_path), pytest.raises(UnusableDatabase, match="in use"), open_database(tmp_path):
        pass
    with open_database(tmp_path) as engine:
        assert inspect(engine).has_table("objects")


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(UnusableDatabase, match="cannot keep data in"), open_database(tmp_path / "data"):
        pass


def test_an_interrupted_migration_leaves_nothing_behind(tmp_path, monkeypatch):
    def interrupted(connection):
        upgrade(connection)
        raise InterruptedError

    monkeypatch.setattr(database, "upgrade", interrupted)
    with pytest.raises(UnusableDatabase), open_database(tmp_path):
        pass
    with closing(sqlite3.connect(tmp_path / DATABASE_FILE)) as connection:
        assert connection.execute("SELECT name FROM sqlite_master").fetchall() == []
