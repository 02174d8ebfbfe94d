"""The ClusterQueues and Cohorts as they are stored, and the way in which their quota is written."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from functools import partial
from typing import NamedTuple

from api.access.callers import Need
from api.backend import Backend, find
from api.changes import Change
from api.edits import Edit, etag_of, store_edit
from controller.stores import port
from controller.transits import QUOTA_TRANSFERS
from crds.kinds import CLUSTER_QUEUE, COHORT, Body, Key, Kind

KINDS = {kind.name.lower(): kind for kind in (CLUSTER_QUEUE, COHORT)}
ANNOTATION = QUOTA_TRANSFERS


class Holder(NamedTuple):
    """An object that can own quota."""

    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"{self.kind.name} {self.name}"

    @property
    def key(self) -> Key:
        return Key("", self.name)

    @property
    def reference(self) -> str:
        return f"{self.kind.name.lower()}/{self.name}"

    @property
    def need(self) -> Need:
        return Need("patch", self.kind, name=self.name)


def annotation_of(body: Body) -> str | None:
    text: str | None = (body["metadata"].get("annotations") or {}).get(ANNOTATION)
    return text


class Holders:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.bodies: dict[Holder, Body] = {}
        self.with_transfers: dict[Holder, None] = {}
        self.transfers_changed = asyncio.Event()
        self.transfers_changed_at: dict[Holder, float] = {}
        self.turn = asyncio.Lock()
        """Keeps this process's changes from refusing each other. Safety rests on conditional writes alone."""
        self._etags: dict[Holder, str] = {}
        for kind in KINDS.values():
            backend.followers.of(kind).subscribe(partial(self._observe, kind))

    def etag(self, holder: Holder) -> str | None:
        if holder not in self._etags and holder in self.bodies:
            self._etags[holder] = etag_of(self.bodies[holder])
        return self._etags.get(holder)

    @asynccontextmanager
    async def turn_of(self, change: Change) -> AsyncIterator[None]:
        """A dry run writes nothing and may take seconds, so it holds nobody up."""
        if change.dry_run:
            yield
        else:
            async with self.turn:
                yield

    async def read(self, holder: Holder) -> Body:
        if body := await find(self.backend.store, holder.kind, holder.key):
            return body
        advice = " One that queues only name owns nothing: apply it first." if holder.kind == COHORT else ""
        raise port.NotFound(f"There is no {holder}.{advice}")

    async def write(self, store: port.Store, edit: Edit) -> Body:
        """The followers hear of it at once, so that the caller's next read shows it."""
        body = (await store_edit(store, edit)).after
        assert body is not None
        self.backend.followers.of(edit.kind).offer(body)
        return body

    async def write_all(self, store: port.Store, edits: Sequence[Edit], stored: list[Edit]) -> None:
        for edit in edits:
            stored.append(Edit(edit.kind, edit.before, await self.write(store, edit)))

    def in_transit(self) -> AbstractContextManager[None]:
        """Around taking and giving. A preemptor planned between them would evict more than it needs."""
        return self.backend.controller.paused()

    def _observe(self, kind: Kind, change: port.Change) -> None:
        holder = Holder(kind, change.body["metadata"]["name"])
        before = self.bodies.pop(holder, None)
        if change.type != "DELETED":
            self.bodies[holder] = change.body
        self._etags.pop(holder, None)
        after = self.bodies.get(holder)
        if _transfer_state(before) != _transfer_state(after):
            self.with_transfers.pop(holder, None)
            if _transfer_state(after):
                self.with_transfers[holder] = None
            self.transfers_changed_at[holder] = time.monotonic()
            self.transfers_changed.set()
        if after is None:
            self.transfers_changed_at.pop(holder, None)


def _transfer_state(body: Body | None) -> tuple[str, int] | None:
    """Leaves the status out, which changes with every admission."""
    text = annotation_of(body) if body else None
    return (text, body["metadata"].get("generation", 0)) if body and text is not None else None
