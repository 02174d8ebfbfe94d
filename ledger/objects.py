"""The rows of stored objects. What a write means is for the caller to decide."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from crds.kinds import Key, Kind
from ledger.tables import RESOURCE_VERSION, counters, objects, ownerships

# Built once: on the busy paths, building a statement costs more than running it.
_FIND = select(objects.c.body).where(
    objects.c.resource == bindparam("resource"),
    objects.c.namespace == bindparam("namespace"),
    objects.c.name == bindparam("name"),
)
_INSERT = insert(objects)
_REPLACE = update(objects).where(objects.c.uid == bindparam("target"))
_HIGHEST_UID = select(func.max(objects.c.uid))
_READ_VERSION = select(counters.c.value).where(counters.c.name == RESOURCE_VERSION)
_WRITE_VERSION = update(counters).where(counters.c.name == RESOURCE_VERSION)


def resource_of(kind: Kind) -> str:
    return f"{kind.plural}.{kind.group}" if kind.group else kind.plural


class ObjectRows:
    """Reads and writes bodies, as JSON text, within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def version(self) -> int:
        return int(self._connection.execute(_READ_VERSION).scalar_one())

    def set_version(self, version: int) -> None:
        self._connection.execute(_WRITE_VERSION, {"value": version})

    def highest_uid(self) -> str | None:
        uid: str | None = self._connection.scalar(_HIGHEST_UID)
        return uid

    def find(self, resource: str, key: Key) -> str | None:
        body: str | None = self._connection.scalar(_FIND, {"resource": resource, **key._asdict()})
        return body

    def find_by_uid(self, uid: str) -> tuple[str, str] | None:
        """The resource and body of the object with that UID."""
        query = select(objects.c.resource, objects.c.body).where(objects.c.uid == uid)
        row = self._connection.execute(query).first()
        return (row.resource, row.body) if row else None

    def all(self, resource: str, namespace: str | None) -> Sequence[str]:
        query = select(objects.c.body).where(objects.c.resource == resource)
        if namespace is not None:
            query = query.where(objects.c.namespace == namespace)
        return self._connection.scalars(query.order_by(objects.c.namespace, objects.c.name)).all()

    def dependents_of(self, uid: str) -> Sequence[str]:
        query = select(ownerships.c.dependent_uid).where(ownerships.c.owner_uid == uid)
        return self._connection.scalars(query.order_by(ownerships.c.dependent_uid)).all()

    def insert(self, resource: str, key: Key, uid: str, body: str) -> None:
        self._connection.execute(_INSERT, {"resource": resource, **key._asdict(), "uid": uid, "body": body})

    def replace(self, uid: str, body: str) -> None:
        self._connection.execute(_REPLACE, {"target": uid, "body": body})

    def remove(self, uid: str) -> None:
        self._connection.execute(delete(objects).where(objects.c.uid == uid))
        self.set_owners(uid, ())

    def set_owners(self, uid: str, owners: Collection[str]) -> None:
        self._connection.execute(delete(ownerships).where(ownerships.c.dependent_uid == uid))
        if owners:
            rows = [{"dependent_uid": uid, "owner_uid": owner} for owner in owners]
            self._connection.execute(insert(ownerships), rows)
