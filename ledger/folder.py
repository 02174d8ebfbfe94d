"""The embedded server's data folder, which one process at a time may have."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Engine

from ledger.database import prepare
from ledger.errors import UnusableDatabase
from ledger.location import Location
from ledger.schema import verify

LOCK_FILE = "muster.lock"


@contextmanager
def holding_folder(folder: Path) -> Iterator[Location]:
    """Makes it if need be, and yields where its database is. Raises UnusableDatabase."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK_FILE, timeout=0, thread_local=False))
        except Timeout:
            raise UnusableDatabase(
                f"{folder} is in use by another Muster process; stop that one or choose another folder"
            ) from None
        except OSError as error:
            raise UnusableDatabase(
                f"cannot keep data in {folder}: {error.strerror}; choose a folder that you can write to"
            ) from error
        yield Location(folder)


@contextmanager
def open_database(folder: Path) -> Iterator[Engine]:
    """The folder's database, at this release's schema. Raises UnusableDatabase."""
    with holding_folder(folder) as location:
        verify(location)
        engine = location.engine(writes=True)
        try:
            with location.explaining_failures():
                prepare(location, engine)
            yield engine
        finally:
            engine.dispose()
