"""What a write makes of an object's body, by the Kubernetes API server's rules. Nothing here is stored."""

import secrets
import time
import uuid

from controller.stores.port import Rejected
from crds.kinds import NODE, Body, Kind
from crds.merge_patch import merged

# Only the store sets these; a client's values for them are ignored.
_SYSTEM_METADATA = (
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
)
# No vowels, so that a generated name spells no word.
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


def created(kind: Kind, body: Body, name: str, uid: str) -> Body:
    system = {"name": name, "uid": uid, "generation": 1, "creationTimestamp": _now()}
    if kind.namespaced:
        system["namespace"] = body["metadata"].get("namespace")
        if not system["namespace"]:
            raise Rejected(f"a {kind.name} needs metadata.namespace")
    blank = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": system}
    return _rewritten(blank, body, keep_status=kind.has_status and kind != NODE)


def patched(kind: Kind, old: Body, patch: Body, *, status: bool) -> Body:
    if status:
        return merged(old, {"status": patch["status"]}) if "status" in patch else old
    return _updated(old, merged(old, patch), keep_status=kind.has_status)


def applied(kind: Kind, old: Body, body: Body) -> Body:
    """`body` in place of `old`. Finalizers stay, since a manifest does not know of the controller's."""
    finalizers = [*old["metadata"].get("finalizers", ()), *(body["metadata"].get("finalizers") or ())]
    wanted = {**body, "metadata": {**body["metadata"], "finalizers": list(dict.fromkeys(finalizers))}}
    # No kubelet reports an embedded Node's capacity, so its manifest does.
    brings_status = kind == NODE and "status" in body
    return _updated(old, wanted, keep_status=kind.has_status and not brings_status)


def marked_for_deletion(old: Body) -> Body:
    return merged(old, {"metadata": {"deletionTimestamp": _now(), "generation": _next_generation(old)}})


def generated_name(prefix: str) -> str:
    return prefix[:58] + "".join(secrets.choice(_SUFFIX_LETTERS) for _ in range(5))


def uid_after(highest: str | None) -> str:
    """A version 7 UUID that sorts after `highest`, even in the same millisecond or if the clock went back."""
    milliseconds = time.time_ns() // 1_000_000
    # The top random bits stay clear, so that the steps below never carry into the variant.
    fresh = milliseconds << 80 | 0x7 << 76 | 0b10 << 62 | secrets.randbits(60)
    floor = uuid.UUID(highest).int + 1 + secrets.randbits(32) if highest else 0
    return str(uuid.UUID(int=max(fresh, floor)))


def _updated(old: Body, wanted: Body, *, keep_status: bool) -> Body:
    new = _rewritten(old, wanted, keep_status=keep_status)
    added = set(new["metadata"].get("finalizers", ())) - set(old["metadata"].get("finalizers", ()))
    if added and "deletionTimestamp" in old["metadata"]:
        raise Rejected(f"{old['kind']} {old['metadata']['name']} is being deleted and takes no new finalizer")
    if _desired_state(new) != _desired_state(old):
        new["metadata"]["generation"] = _next_generation(old)
    return new


def _rewritten(old: Body, wanted: Body, *, keep_status: bool) -> Body:
    """`wanted`, with the parts that are not the client's to write taken from `old`."""
    system = {field: value for field, value in old["metadata"].items() if field in _SYSTEM_METADATA}
    metadata = wanted.get("metadata", {})
    own = {field: value for field, value in metadata.items() if value and field not in _SYSTEM_METADATA}
    new = {"apiVersion": old["apiVersion"], "kind": old["kind"], "metadata": system | own}
    new |= _desired_state(wanted)
    status = (old if keep_status else wanted).get("status")
    return new if status is None else {**new, "status": status}


def _desired_state(body: Body) -> Body:
    return {
        key: part for key, part in body.items() if key not in ("apiVersion", "kind", "metadata", "status")
    }


def _next_generation(body: Body) -> int:
    return int(body["metadata"]["generation"]) + 1


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
