"""What the routes are given to work with."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from controller.stores.port import NotFound, Store
from controller.stores.sql import Applied, Lookup
from crds.configuration import Configuration
from crds.kinds import Body, Key, Kind
from ledger.location import Location

ApplyAll = Callable[[list[tuple[Kind, Body]], Callable[[Lookup], None]], Awaitable[list[Applied]]]


@dataclass(frozen=True)
class Backend:
    store: Store
    apply_all: ApplyAll
    """Writes many objects in one transaction: the one need that the store port does not meet."""
    is_ready: Callable[[], bool]
    ledger: Location
    configuration: Configuration = field(default_factory=Configuration)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


UsesBackend = Annotated[Backend, Depends(_backend)]


async def find(store: Store, kind: Kind, key: Key) -> Body | None:
    try:
        return await store.get(kind, key)
    except NotFound:
        return None


async def require(store: Store, kind: Kind, key: Key) -> Body:
    body = await find(store, kind, key)
    if body is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no {kind.name} {key}.")
    return body
