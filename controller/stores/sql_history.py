"""The embedded store's recent changes, kept in memory for watches to read at their own pace."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, NamedTuple

import orjson

from controller.stores.port import Change, Expired

CHANGES_PER_KIND = 10_000


class Written(NamedTuple):
    resource: str
    version: int
    type: Literal["ADDED", "MODIFIED", "DELETED"]
    # As text, so that no reader can change what another one gets.
    body: str


@dataclass(slots=True)
class _Log:
    complete_after: int
    changes: deque[Written] = field(default_factory=deque)
    grown: asyncio.Event = field(default_factory=asyncio.Event)

    def after(self, version: int) -> list[Written]:
        if version < self.complete_after:
            raise Expired(f"changes are kept only from version {self.complete_after}, not {version}")
        return list(takewhile(lambda change: change.version > version, reversed(self.changes)))[::-1]


class History:
    """One log for each kind, so that a busy kind does not expire the watches of a quiet one."""

    def __init__(self, version: int) -> None:
        self._version = version
        self._logs: defaultdict[str, _Log] = defaultdict(lambda: _Log(complete_after=version))

    def record(self, changes: Iterable[Written]) -> None:
        for change in changes:
            log = self._logs[change.resource]
            log.changes.append(change)
            if len(log.changes) > CHANGES_PER_KIND:
                log.complete_after = log.changes.popleft().version
            self._version = change.version
            log.grown.set()
            log.grown.clear()

    async def watch(self, resource: str, since: str) -> AsyncIterator[Change]:
        if not since.isdecimal() or int(since) > self._version:
            raise Expired(f"this store has never been at version {since!r}")
        log, version = self._logs[resource], int(since)
        changes = log.after(version)
        yield Change("BOOKMARK", {"metadata": {"resourceVersion": since}})
        while True:
            for change in changes:
                yield Change(change.type, orjson.loads(change.body))
                version = change.version
            while not (changes := log.after(version)):
                await log.grown.wait()
