"""Routes that ask when a Workload would start, and what a change would do. They store nothing."""

from functools import partial
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request

from api import uploads
from api.backend import UsesBackend
from api.forecast_inputs import read_proposal, take_snapshot
from api.forecast_process import compute
from api.kinds import PREFIX, collection_path
from crds.kinds import WORKLOAD, Key
from simulator.forecast import forecast_change, forecast_start
from simulator.forecast_answers import Effects, Forecast


def router() -> APIRouter:
    routes = APIRouter()

    @routes.get(collection_path(WORKLOAD, "{namespace}") + "/{name}/forecast")
    async def forecast_workload(backend: UsesBackend, namespace: str, name: str) -> Forecast:
        """A Workload's position and estimated start, or why there is none."""
        key = Key(namespace, name)
        async with backend.forecast_turns.take():
            snapshot = await take_snapshot(backend.store, backend.configuration, key)
            if key not in map(Key.of, snapshot.objects[WORKLOAD]):
                raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no Workload {key}.")
            return await compute(partial(forecast_start, snapshot, key))

    @routes.post(f"{PREFIX}/forecast", openapi_extra=uploads.OPENAPI)
    async def forecast_apply(backend: UsesBackend, request: Request) -> Effects:
        """Who would be admitted or evicted if these files were applied."""
        files = await uploads.files_of(request)
        async with backend.forecast_turns.take():
            proposal = await read_proposal(
                backend.store, backend.configuration, files, embedded=backend.embedded
            )
            effects = await compute(partial(forecast_change, proposal.snapshot, proposal.changes))
        return effects.model_copy(update={"warnings": proposal.warnings})

    return routes
