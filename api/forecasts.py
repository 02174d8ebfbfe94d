"""Routes that ask when a Workload would start, and what a change would do. They store nothing."""

import asyncio
from functools import partial
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request

from api import uploads
from api.access.callers import Caller, Need, UsesCaller, demand
from api.access.sight import redacted_effects, redacted_named
from api.backend import Backend, UsesBackend, find
from api.forecast_inputs import read_proposal, take_snapshot
from api.forecast_process import compute
from api.kinds import PREFIX, collection_path
from api.manifest_checks import parse_files
from crds.kinds import WORKLOAD, Key
from simulator.forecast import forecast_change, forecast_start
from simulator.forecast_answers import Effects, Forecast


def router() -> APIRouter:
    routes = APIRouter(tags=["forecasts"])

    @routes.get(collection_path(WORKLOAD, "{namespace}") + "/{name}/forecast")
    async def forecast_workload(
        backend: UsesBackend, caller: UsesCaller, namespace: str, name: str
    ) -> Forecast:
        """A Workload's position and estimated start, or why there is none."""
        await demand(caller, Need("get", WORKLOAD, namespace, name))
        key = Key(namespace, name)
        async with backend.forecast_turns.take():
            snapshot = await take_snapshot(backend.store, backend.configuration, key, index=backend.workloads)
            if key not in map(Key.of, snapshot.objects[WORKLOAD]):
                raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no Workload {key}.")
            forecast = await compute(partial(forecast_start, snapshot, key))
        return await redacted_forecast(caller, forecast)

    @routes.post(f"{PREFIX}/forecast", openapi_extra=uploads.OPENAPI)
    async def forecast_apply(backend: UsesBackend, caller: UsesCaller, request: Request) -> Effects:
        """Who would be admitted or evicted if these files were applied."""
        files = await uploads.files_of(request)
        await _demand_rights_to_apply(backend, caller, files)
        async with backend.forecast_turns.take():
            proposal = await read_proposal(
                backend.store,
                backend.configuration,
                files,
                embedded=backend.embedded,
                index=backend.workloads,
            )
            effects = await compute(partial(forecast_change, proposal.snapshot, proposal.changes))
        return await redacted_effects(caller, effects.model_copy(update={"warnings": proposal.warnings}))

    return routes


async def redacted_forecast(caller: Caller, forecast: Forecast) -> Forecast:
    """For a Workload that they may get, which needs no right to list its namespace."""
    (shown,) = await redacted_named(caller, [forecast])
    return forecast.model_copy(update={"waiting": shown.waiting, "no_estimate": shown.no_estimate})


async def _demand_rights_to_apply(backend: Backend, caller: Caller, files: list[tuple[str, bytes]]) -> None:
    manifests, _ = await asyncio.to_thread(parse_files, files)
    for manifest in manifests:
        metadata = manifest.body["metadata"]
        key = Key(metadata.get("namespace") or "", metadata.get("name") or "")
        exists = key.name and await find(backend.store, manifest.kind, key)
        need = Need("patch", manifest.kind, *key) if exists else Need("create", manifest.kind, key.namespace)
        await demand(caller, need)
