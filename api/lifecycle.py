"""Routes by which a runner reports on a Workload. Each is safe to repeat."""

import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from admission import transitions
from api.backend import UsesBackend, require
from api.kinds import collection_path
from controller.stores.port import Conflict, Store
from crds.gang_annotations import CHECKPOINTED_AT
from crds.kinds import WORKLOAD, Body, Key
from crds.meta import format_time
from crds.workload import Workload

router = APIRouter(prefix=collection_path(WORKLOAD, "{namespace}") + "/{name}")

_WRITE_ATTEMPTS = 10


class Ending(BaseModel):
    model_config = ConfigDict(extra="forbid")

    outcome: Literal["Succeeded", "Failed"] = "Succeeded"
    message: str = Field("", max_length=4096)


class Readiness(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ready: bool = True


@router.post("/acknowledge")
async def acknowledge(backend: UsesBackend, namespace: str, name: str) -> Body:
    """Report that an evicted Workload, or its pods that were told to, have stopped. That frees their room."""

    def release(workload: Workload) -> Body | None:
        if not workload.holds("Evicted"):
            if patch := transitions.pods_stopped(workload):
                return patch
            raise HTTPException(HTTPStatus.CONFLICT, f"Workload {workload.key} is not evicted.")
        if workload.holds("Finished") or not workload.holds("QuotaReserved"):
            return None
        return transitions.released(workload, time.time())

    return await _update(backend.store, Key(namespace, name), release)


@router.post("/finish")
async def finish(backend: UsesBackend, namespace: str, name: str, ending: Ending | None = None) -> Body:
    """Report the end of a Workload."""
    report = ending or Ending()

    def end(workload: Workload) -> Body | None:
        earlier = workload.condition("Finished")
        if earlier is None or earlier.status != "True":
            return transitions.finished(workload, report.outcome, report.message, time.time())
        if earlier.reason != report.outcome:
            detail = f"Workload {workload.key} has already finished as {earlier.reason}."
            raise HTTPException(HTTPStatus.CONFLICT, detail)
        return None

    return await _update(backend.store, Key(namespace, name), end)


@router.post("/ready")
async def ready(backend: UsesBackend, namespace: str, name: str, readiness: Readiness | None = None) -> Body:
    """Report that all of an admitted Workload's pods are ready, or that they no longer are."""
    report = readiness or Readiness()

    def mark(workload: Workload) -> Body | None:
        _require_running(workload)
        return transitions.pods_ready(workload, report.ready, time.time())

    return await _update(backend.store, Key(namespace, name), mark)


@router.post("/checkpoint")
async def checkpoint(backend: UsesBackend, namespace: str, name: str) -> Body:
    """Report that a running Workload has just saved its progress."""

    def note(workload: Workload) -> Body:
        _require_running(workload)
        return {"metadata": {"annotations": {CHECKPOINTED_AT: format_time(time.time())}}}

    return await _update(backend.store, Key(namespace, name), note)


def _require_running(workload: Workload) -> None:
    if not workload.holds("Admitted") or workload.holds("Finished"):
        raise HTTPException(HTTPStatus.CONFLICT, f"Workload {workload.key} is not running.")


async def _update(store: Store, key: Key, decide: Callable[[Workload], Body | None]) -> Body:
    """Write what `decide` makes of the stored Workload, deciding again if the controller wrote first."""
    for _ in range(_WRITE_ATTEMPTS):
        body = await require(store, WORKLOAD, key)
        patch = decide(Workload.model_validate(body))
        if patch is None:
            return body
        with suppress(Conflict):
            version = body["metadata"]["resourceVersion"]
            return await store.patch(WORKLOAD, key, patch, version=version, status="status" in patch)
    raise HTTPException(HTTPStatus.CONFLICT, f"Workload {key} keeps changing. Try again.")
