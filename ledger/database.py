"""Open the SQLite database in a data folder, for this process alone and at this release's schema."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from migrations.upgrade import UnknownRevision, upgrade

DATABASE_FILE = "muster.db"
LOCK_FILE = "muster.lock"
# The store, the ledger, the audit log and the tokens take turns at one file. A large apply, or a long run
# of admissions, can keep its lock for more than the driver's 5 seconds.
LOCK_WAIT_SECONDS = 60
# Alembic keeps its state in globals, and the usage ledger and the audit log each prepare in a thread.
_PREPARING = threading.Lock()


class UnusableDatabase(Exception):
    """The data folder or database cannot be used. The message says why and what to do."""


@contextmanager
def open_database(folder: Path) -> Iterator[Engine]:
    path = folder / DATABASE_FILE
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK_FILE, timeout=0, thread_local=False))
            engine = sqlite_engine(path)
            stack.callback(engine.dispose)
            prepare(engine)
        except Timeout:
            raise UnusableDatabase(
                f"{folder} is in use by another Muster process; stop that one or choose another folder"
            ) from None
        except UnknownRevision as error:
            raise UnusableDatabase(
                f"{path} was written by a newer release of Muster (schema {error}); upgrade Muster to open it"
            ) from None
        except DBAPIError as error:
            raise UnusableDatabase(
                f"cannot open {path}: {error.orig}; restore it from a backup or choose another folder"
            ) from error
        except OSError as error:
            raise UnusableDatabase(
                f"cannot keep data in {folder}: {error.strerror}; choose a folder that you can write to"
            ) from error
        yield engine


def sqlite_engine(path: Path, *, writes: bool = True) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)), connect_args={"timeout": LOCK_WAIT_SECONDS}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        # The driver's own transactions leave out reads and schema changes, so `begin` below opens them.
        connection.isolation_level = None
        connection.execute("PRAGMA synchronous = FULL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # The store and the ledger share a file. A transaction that read before it took the lock would fail
        # if the other had written meanwhile.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def prepare(engine: Engine) -> None:
    with _PREPARING, engine.begin() as connection:
        upgrade(connection)
    if engine.dialect.name != "sqlite":
        return
    # This changes the file, so it waits until the file is known to be ours to change.
    with _PREPARING, closing(engine.raw_connection()) as raw, closing(raw.cursor()) as cursor:
        cursor.execute("PRAGMA journal_mode = WAL")
