"""Routes that ask when a Workload would start, and what a change would do. They store nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request

from api import uploads
from api.backend import UsesBackend
from api.forecast_inputs import read_proposal, take_snapshot
from api.forecast_process import compute
from api.kinds import PREFIX, collection_path
from crds.kinds import WORKLOAD, Key
from simulator.forecast import SECONDS, forecast_change, forecast_start
from simulator.forecast_answers import Effects, Forecast
from simulator.forecast_copy import OutOfTime

MOST_UNDER_WAY = 4


class _Turns:
    """One forecast at a time, from the copy to the answer, and a short line for the rest."""

    def __init__(self) -> None:
        self._lock, self._under_way = asyncio.Lock(), 0

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        if self._under_way >= MOST_UNDER_WAY:
            detail = f"{MOST_UNDER_WAY} forecasts are under way already. Try again in a moment."
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, detail, {"Retry-After": f"{SECONDS:g}"})
        self._under_way += 1
        try:
            async with self._lock:
                yield
        except OutOfTime as limit:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(limit)) from None
        finally:
            self._under_way -= 1


def router() -> APIRouter:
    routes, turns = APIRouter(), _Turns()

    @routes.get(collection_path(WORKLOAD, "{namespace}") + "/{name}/forecast")
    async def forecast_workload(backend: UsesBackend, namespace: str, name: str) -> Forecast:
        """A Workload's position and estimated start, or why there is none."""
        key = Key(namespace, name)
        async with turns.take():
            snapshot = await take_snapshot(backend.store, backend.configuration, key)
            if key not in map(Key.of, snapshot.objects[WORKLOAD]):
                raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no Workload {key}.")
            return await compute(partial(forecast_start, snapshot, key))

    @routes.post(f"{PREFIX}/forecast", openapi_extra=uploads.OPENAPI)
    async def forecast_apply(backend: UsesBackend, request: Request) -> Effects:
        """Who would be admitted or evicted if these files were applied."""
        files = await uploads.files_of(request)
        async with turns.take():
            proposal = await read_proposal(backend.store, backend.configuration, files, embedded=True)
            effects = await compute(partial(forecast_change, proposal.snapshot, proposal.changes))
        return effects.model_copy(update={"warnings": proposal.warnings})

    return routes
