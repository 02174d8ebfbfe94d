"""The embedded store's operations, as blocking calls inside one SQL transaction."""

from dataclasses import dataclass
from typing import Literal

import orjson

from controller.stores import sql_bodies
from controller.stores.encoding import encode
from controller.stores.port import AlreadyExists, Conflict, Listing, NotFound, Rejected
from controller.stores.sql_history import Written
from crds.kinds import Body, Key, Kind
from crds.merge_patch import merged
from ledger.objects import ObjectRows, resource_of


@dataclass(frozen=True, slots=True)
class Applied:
    kind: Kind
    body: Body
    outcome: Literal["created", "configured", "unchanged"]


class Transaction:
    def __init__(self, rows: ObjectRows) -> None:
        self.written: list[Written] = []
        self.version = rows.version()
        self._rows = rows

    def listing(self, kind: Kind, namespace: str | None) -> Listing:
        bodies = self._rows.all(resource_of(kind), namespace if kind.namespaced else None)
        return Listing([orjson.loads(body) for body in bodies], str(self.version))

    def find(self, kind: Kind, key: Key) -> Body | None:
        body = self._rows.find(resource_of(kind), key if kind.namespaced else Key("", key.name))
        return None if body is None else _decode(body)

    def get(self, kind: Kind, key: Key) -> Body:
        body = self.find(kind, key)
        if body is None:
            raise NotFound(f"{kind.name} {key} not found")
        return body

    def create(self, kind: Kind, body: Body) -> Body:
        name = self._free_name(kind, body.get("metadata", {}))
        new = sql_bodies.created(kind, body, name, sql_bodies.uid_after(self._rows.highest_uid()))
        uid = new["metadata"]["uid"]
        text = self._record(resource_of(kind), "ADDED", new)
        self._rows.insert(resource_of(kind), Key.of(new), uid, text)
        if owners := _owners(new):
            self._rows.set_owners(uid, owners)
        return _decode(text)

    def patch(self, kind: Kind, key: Key, patch: Body, version: str | None, status: bool) -> Body:
        if status and not kind.has_status:
            raise NotFound(f"a {kind.name} has no status part")
        old = self.get(kind, key)
        named = patch.get("metadata") or {}
        _require(old, "resourceVersion", version or named.get("resourceVersion"))
        _require(old, "uid", named.get("uid"))
        return self._update(resource_of(kind), old, sql_bodies.patched(kind, old, patch, status=status))

    def apply(self, kind: Kind, body: Body) -> Applied:
        old = self.find(kind, Key.of(body)) if body.get("metadata", {}).get("name") else None
        if old is None:
            return Applied(kind, self.create(kind, body), "created")
        new = self._update(resource_of(kind), old, sql_bodies.applied(kind, old, body))
        return Applied(kind, new, "unchanged" if new == old else "configured")

    def delete(self, kind: Kind, key: Key, uid: str | None) -> None:
        old = self.get(kind, key)
        _require(old, "uid", uid)
        self._delete(resource_of(kind), old)

    def _free_name(self, kind: Kind, metadata: Body) -> str:
        name, prefix = metadata.get("name"), metadata.get("generateName", "")
        if not name and not prefix:
            raise Rejected(f"a {kind.name} needs metadata.name or metadata.generateName")
        while True:
            key = Key(metadata.get("namespace") or "", name or sql_bodies.generated_name(prefix))
            if self.find(kind, key) is None:
                return key.name
            if name:
                raise AlreadyExists(f"{kind.name} {key} already exists")

    def _update(self, resource: str, old: Body, new: Body) -> Body:
        if new == old:
            return old
        metadata = new["metadata"]
        if "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            return self._remove(resource, new)
        text = self._record(resource, "MODIFIED", new)
        self._rows.replace(metadata["uid"], text)
        if _owners(new) != _owners(old):
            self._rows.set_owners(metadata["uid"], _owners(new))
        return _decode(text)

    def _delete(self, resource: str, body: Body) -> None:
        if not body["metadata"].get("finalizers"):
            self._remove(resource, body)
        elif "deletionTimestamp" not in body["metadata"]:
            self._update(resource, body, sql_bodies.marked_for_deletion(body))

    def _remove(self, resource: str, body: Body) -> Body:
        uid = body["metadata"]["uid"]
        text = self._record(resource, "DELETED", body)
        self._rows.remove(uid)
        for dependent in self._rows.dependents_of(uid):
            self._collect(dependent)
        return _decode(text)

    def _collect(self, uid: str) -> None:
        """Delete an object that has lost an owner, unless it has another."""
        found = self._rows.find_by_uid(uid)
        if found is None:
            return
        resource, body = found[0], _decode(found[1])
        references = body["metadata"]["ownerReferences"]
        living = [owner for owner in references if self._rows.find_by_uid(owner["uid"])]
        if living:
            self._update(resource, body, merged(body, {"metadata": {"ownerReferences": living}}))
        else:
            self._delete(resource, body)

    def _record(self, resource: str, change: Literal["ADDED", "MODIFIED", "DELETED"], body: Body) -> str:
        """Give `body` the next version, note the change for watches, and return the text to store."""
        self.version += 1
        text = encode(merged(body, {"metadata": {"resourceVersion": str(self.version)}})).decode()
        self.written.append(Written(resource, self.version, change, text))
        return text


def _decode(text: str) -> Body:
    body: Body = orjson.loads(text)
    return body


def _owners(body: Body) -> set[str]:
    references = body["metadata"].get("ownerReferences", ())
    if not all(owner.get("uid") for owner in references):
        raise Rejected("each of metadata.ownerReferences needs a uid")
    return {owner["uid"] for owner in references}


def _require(body: Body, field: str, expected: str | None) -> None:
    actual = body["metadata"][field]
    if expected and actual != expected:
        raise Conflict(f"{body['kind']} {Key.of(body)} has changed: its {field} is {actual}, not {expected}")
