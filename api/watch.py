"""A store's changes as a stream of JSON lines."""

import asyncio
from collections.abc import AsyncIterator

import orjson

from api import problems
from api.backend import Backend
from controller.stores.port import Change, StoreError
from crds.kinds import Body, Key, Kind

MEDIA_TYPE = "application/x-ndjson"


async def lines(backend: Backend, kind: Kind, namespace: str, since: str) -> AsyncIterator[bytes]:
    try:
        async for change in _until(backend.stopping, backend.store.watch(kind, since)):
            if not namespace or change.type == "BOOKMARK" or Key.of(change.body).namespace == namespace:
                yield _line(change.type, change.body)
    except StoreError as error:
        # The status line has been sent by now, so the failure has to travel in the stream.
        yield _line("ERROR", problems.of_store_error(error).model_dump())


def _line(event_type: str, body: Body) -> bytes:
    return orjson.dumps({"type": event_type, "object": body}, option=orjson.OPT_APPEND_NEWLINE)


async def _until(stopping: asyncio.Event, changes: AsyncIterator[Change]) -> AsyncIterator[Change]:
    """Ends when the server stops, which would otherwise wait for ever on a quiet watch."""
    stopped = asyncio.ensure_future(stopping.wait())
    try:
        while not stopping.is_set():
            arrived = asyncio.ensure_future(anext(changes, None))
            try:
                await asyncio.wait((arrived, stopped), return_when=asyncio.FIRST_COMPLETED)
                change = arrived.result() if arrived.done() else None
            finally:
                arrived.cancel()
            if change is None:
                return
            yield change
    finally:
        stopped.cancel()
