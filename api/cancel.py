"""Cancels a Workload in two stored steps: it is deactivated, and finished once it has stopped."""

import asyncio
import logging
import time
from http import HTTPStatus

from fastapi import APIRouter, HTTPException

from admission import transitions
from admission.conditions import CANCELLED, FINISHED, QUOTA_RESERVED
from api.access.callers import Need, demand
from api.backend import Backend, require
from api.changes import ChangeResult, UsesChange
from api.edits import Edit
from api.kinds import collection_path
from api.lifecycle import parsed
from controller.jobs.fields import annotations_of
from controller.jobs.operated import true_condition
from controller.stores.port import Change, Conflict, NotFound, StoreError
from crds.kinds import WORKLOAD, Body, Key
from crds.merge_patch import merged

log = logging.getLogger(__name__)

CANCELLED_BY = "muster.dev/cancelled-by"
_RETRY_SECONDS = 2.0


def router(backend: Backend) -> APIRouter:
    routes = APIRouter(prefix=collection_path(WORKLOAD, "{namespace}") + "/{name}", tags=["workloads"])
    backend.chores.append(_Finisher(backend).run)

    @routes.post("/cancel")
    async def cancel(change: UsesChange, namespace: str, name: str) -> ChangeResult:
        """End a Workload and its job. One that runs keeps its room until it has stopped."""
        key = Key(namespace, name)
        await demand(change.caller, Need("patch", WORKLOAD, *key))
        body = await require(backend.store, WORKLOAD, key)
        if (end := true_condition(body, FINISHED)) and end.get("reason") != CANCELLED:
            detail = f"Workload {key} has already finished as {end.get('reason')}."
            raise HTTPException(HTTPStatus.CONFLICT, detail)
        marks = {"metadata": {"annotations": {CANCELLED_BY: change.caller.name}}, "spec": {"active": False}}
        edit = Edit(WORKLOAD, body, body if end or _is_cancelled(body) else merged(body, marks))
        await change.check([edit])
        result = await change.make("cancel", [edit] if edit.changes else [])
        if result.effects:
            result.effects.pending = []  # It would not stay to wait.
        return result

    return routes


def _is_cancelled(body: Body) -> bool:
    return CANCELLED_BY in annotations_of(body) and body.get("spec", {}).get("active") is False


class _Finisher:
    """Works from the stored marks alone, so a restart between the two steps loses nothing."""

    def __init__(self, backend: Backend) -> None:
        self._store = backend.leaders_store
        self._stopped: dict[Key, Body] = {}
        self._news = asyncio.Event()
        backend.followers.of(WORKLOAD).subscribe(self._observe)

    def _observe(self, change: Change) -> None:
        body = change.body
        if self._stopped:
            self._stopped.pop(Key.of(body), None)
        if change.type == "DELETED" or not _is_cancelled(body):
            return
        if not true_condition(body, QUOTA_RESERVED) and not true_condition(body, FINISHED):
            self._stopped[Key.of(body)] = body
            self._news.set()

    async def run(self) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            for key in list(self._stopped):
                if body := self._stopped.pop(key, None):
                    await self._finish(key, body)

    async def _finish(self, key: Key, body: Body) -> None:
        message = f"Cancelled by {annotations_of(body)[CANCELLED_BY][:256]}"
        patch = transitions.finished(parsed(body), CANCELLED, message, time.time())
        try:
            version = body["metadata"]["resourceVersion"]
            await self._store.patch(WORKLOAD, key, patch, version=version, status=True)
        except (Conflict, NotFound):
            pass  # The follower brings the newer state.
        except StoreError as error:
            log.warning("Could not finish the cancelled Workload %s, and will try again: %s", key, error)
            self._stopped.setdefault(key, body)
            await asyncio.sleep(_RETRY_SECONDS)
            self._news.set()
