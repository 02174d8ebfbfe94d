"""Objects of one kind, by the Workload that their annotation names."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from controller.native.offers import made_for
from controller.stores.port import Change
from crds.kinds import Body, Key

_WATCH_LAG_SECONDS = 1.0


class Index:
    def __init__(self, changed: Callable[[Key], None]) -> None:
        self._changed = changed
        self._grown = asyncio.Event()
        self._workload_of: dict[Key, Key] = {}
        self._bodies: defaultdict[Key, dict[str, Body]] = defaultdict(dict)

    def of(self, workload: Key) -> dict[str, Body]:
        return dict(self._bodies.get(workload, {}))

    def workloads(self) -> list[Key]:
        return list(self._bodies)

    def observe(self, change: Change) -> None:
        key = Key.of(change.body)
        if former := self._workload_of.pop(key, None):
            del self._bodies[former][key.name]
            if not self._bodies[former]:
                del self._bodies[former]
            self._changed(former)
        if change.type != "DELETED" and (workload := made_for(change.body)):
            self._workload_of[key] = workload
            self._bodies[workload][key.name] = change.body
            self._grown.set()
            self._changed(workload)

    async def until_seen(self, key: Key) -> None:
        """Another look before the watch has told of a new object would try to create it again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WATCH_LAG_SECONDS):
                while key not in self._workload_of:
                    self._grown.clear()
                    await self._grown.wait()
