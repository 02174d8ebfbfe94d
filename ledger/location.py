"""Where a ledger is: a SQLite file or a PostgreSQL database. Nothing here shows a password."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from ledger.errors import DamagedDatabase, UnusableDatabase
from ledger.sqlite import DATABASE_FILE, inspecting_engine, result_code, sqlite_engine

_POSTGRES = "postgresql+psycopg"
_FORMS = "write postgresql://USER:PASSWORD@HOST/NAME, with any @ in the password as %40, or a file's path"
# Without these, a server that vanishes from the network keeps a write waiting for many minutes.
_PATIENCE = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "30000"}


class Location:
    def __init__(self, given: str | Path) -> None:
        """A URL, a data folder or a SQLite file. Raises UnusableDatabase; connects to nothing."""
        self._url = _parsed(given)
        self.file = Path(self._url.database or "") if self._url.drivername == "sqlite" else None

    def __str__(self) -> str:
        url = self._url
        return str(
            self.file or URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        )

    def engine(self, *, writes: bool) -> Engine:
        if self.file:
            return sqlite_engine(self.file, writes=writes)
        url = self._url.set(query={**_PATIENCE, **self._url.query})
        # Whatever the server's default, a transaction that waited for a lock must see what its holder did.
        return create_engine(url, pool_pre_ping=True, isolation_level="READ COMMITTED")

    @contextmanager
    def inspecting(self) -> Iterator[Connection]:
        """For reading a database that must exist, and stay as it is. Raises UnusableDatabase."""
        with self.explaining_failures():
            if self.file and not self.file.is_file():
                raise UnusableDatabase(f"there is no database at {self}; check the path")
            engine = inspecting_engine(self.file) if self.file else self.engine(writes=False)
            try:
                with engine.connect() as connection:
                    yield connection
            finally:
                engine.dispose()

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            reason = str(cause)
            if result_code(cause) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise DamagedDatabase(self, reason) from None
            for secret in (self._url.password, *self._url.normalized_query.get("password", ())):
                reason = reason.replace(secret, "***") if secret else reason
            raise UnusableDatabase(f"cannot use {self}: {' '.join(reason.split())}") from None


def _parsed(given: str | Path) -> URL:
    if isinstance(given, Path) or not ("://" in given or "password=" in given or _is_mistyped_url(given)):
        path = Path(given)
        return URL.create("sqlite", database=str(path / DATABASE_FILE if os.path.isdir(path) else path))
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        raise UnusableDatabase(f"the database's URL cannot be read; {_FORMS}") from None
    if url.drivername == "sqlite" and url.database and url.database != ":memory:":
        return _parsed(Path(url.database))
    if url.drivername not in ("postgres", "postgresql", _POSTGRES) or "@" in f"{url.host}{url.database}":
        raise UnusableDatabase(f"the database's URL names no PostgreSQL database or SQLite file; {_FORMS}")
    if find_spec("psycopg") is None:
        raise UnusableDatabase("PostgreSQL needs its driver; install Muster with the extra `postgres`")
    return url.set(drivername=_POSTGRES)


def _is_mistyped_url(given: str) -> bool:
    return ":" in given.partition("@")[0] and "@" in given
