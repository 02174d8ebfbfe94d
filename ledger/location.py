"""Where a ledger is: a SQLite file or a PostgreSQL database. Nothing here shows a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from ledger.database import DATABASE_FILE, UnusableDatabase, sqlite_engine
from migrations.upgrade import UnknownRevision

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
        return create_engine(url, pool_pre_ping=True)

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except UnknownRevision as error:
            raise UnusableDatabase(
                f"{self} was written by a newer release of Muster (schema {error}); upgrade Muster to open it"
            ) from None
        except (SQLAlchemyError, OSError) as error:
            reason = str(error.orig if isinstance(error, DBAPIError) else error)
            for secret in (self._url.password, *self._url.normalized_query.get("password", ())):
                reason = reason.replace(secret, "***") if secret else reason
            raise UnusableDatabase(f"cannot use {self}: {' '.join(reason.split())}") from None


def _parsed(given: str | Path) -> URL:
    if isinstance(given, Path) or not ("://" in given or "password=" in given or _is_mistyped_url(given)):
        path = Path(given)
        return URL.create("sqlite", database=str(path / DATABASE_FILE if path.is_dir() else path))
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
