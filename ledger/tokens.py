"""The rows of the embedded server's tokens. Every call blocks, and raises UnusableDatabase."""

from dataclasses import asdict, dataclass
from typing import Literal

import orjson
from sqlalchemy import Executable, delete, insert, select

from ledger.database import Database
from ledger.location import Location
from ledger.tables import tokens

Role = Literal["admin", "viewer", "submitter"]


@dataclass(frozen=True, slots=True)
class TokenRecord:
    name: str
    digest: str
    role: Role
    namespaces: list[str]
    created_at: int
    expires_at: int | None


class TokenRows:
    def __init__(self, location: Location) -> None:
        self._database = Database(location)

    def all(self) -> list[TokenRecord]:
        with self._database.reading() as connection:
            rows = connection.execute(select(tokens)).all()
        return [TokenRecord(**row._asdict() | {"namespaces": orjson.loads(row.namespaces)}) for row in rows]

    def add(self, record: TokenRecord) -> None:
        row = asdict(record) | {"namespaces": orjson.dumps(record.namespaces).decode()}
        self._write(insert(tokens).values(row))

    def remove(self, name: str) -> None:
        self._write(delete(tokens).where(tokens.c.name == name))

    def close(self) -> None:
        self._database.close()

    def _write(self, statement: Executable) -> None:
        with self._database.writing() as connection:
            connection.execute(statement)
