"""Has a new pod of an admitted job join its PodGroup, which only the pod's creation can do."""

import asyncio
from contextlib import suppress
from functools import partial

from controller.follower import Followers
from controller.native.offers import made_for, offered_name
from controller.native.versions import VERSIONS, group_name_of
from controller.stores.port import Change
from crds.kinds import Body, Key, Kind

PATIENCE_SECONDS = 1.0


class NativeDefaults:
    def __init__(self, followers: Followers) -> None:
        self._open: dict[Kind, set[Key]] = {version.pod_group: set() for version in VERSIONS}
        self._opened = asyncio.Event()
        for kind in self._open:
            followers.of(kind).subscribe(partial(self._on_group, kind))

    def pod_defaults(self, pod: Body) -> Body:
        """A merge patch. A pod joins only a group that exists, since it can never leave one."""
        key = _group_for(pod)
        return {"spec": {"schedulingGroup": {"podGroupName": key.name}}} if key and self._is_open(key) else {}

    async def wait_for_group(self, pod: Body) -> None:
        """A job starts while its groups are being written. Wait a moment, if Muster writes any here."""
        key = _group_for(pod)
        if key is None or not any(self._open.values()):
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not self._is_open(key):
                    self._opened.clear()
                    await self._opened.wait()

    def _is_open(self, key: Key) -> bool:
        return any(key in keys for keys in self._open.values())

    def _on_group(self, kind: Kind, change: Change) -> None:
        group = change.body
        if change.type != "DELETED" and made_for(group) and "deletionTimestamp" not in group["metadata"]:
            self._open[kind].add(Key.of(group))
            self._opened.set()
        else:
            self._open[kind].discard(Key.of(group))


def _group_for(pod: Body) -> Key | None:
    name = None if group_name_of(pod) else offered_name(pod)
    return Key(pod["metadata"].get("namespace", ""), name) if name else None
