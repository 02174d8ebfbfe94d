"""The route that submits one new Workload or job to a LocalQueue."""

import asyncio
from dataclasses import replace
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel

from api import jobs, uploads
from api.backend import Backend, UsesBackend, require
from api.kinds import collection_path
from api.levels import full_label, levels_of
from api.priorities import with_priorities
from controller.stores.port import AlreadyExists
from controller.stores.sql import Lookup
from crds import labels
from crds.errors import InvalidInput, Problem
from crds.job_kinds import JOBS
from crds.kinds import LOCAL_QUEUE, WORKLOAD, Body, Key
from crds.manifests import Manifest, warnings
from crds.merge_patch import merged

router = APIRouter(prefix=collection_path(LOCAL_QUEUE, "{namespace}") + "/{name}")

GRACE_SECONDS = 30


class Submission(BaseModel):
    workload: Body
    warnings: list[str]


@router.post("/submit", status_code=HTTPStatus.CREATED, openapi_extra=uploads.OPENAPI)
async def submit(backend: UsesBackend, request: Request, namespace: str, name: str) -> Submission:
    """Create one Workload or job in this queue. A Workload may give its levels by their short names."""
    store, queue = backend.store, Key(namespace, name)
    cluster_queue = (await require(store, LOCAL_QUEUE, queue)).get("spec", {}).get("clusterQueue", "")
    manifest = await asyncio.to_thread(_parse, await uploads.files_of(request), queue)
    try:
        if manifest.kind in JOBS:
            created = await _create_job(backend, manifest)
        else:
            (manifest,) = await with_priorities(store, [manifest])
            _complete_pod_sets(manifest, await levels_of(store, cluster_queue))
            created = await store.create(WORKLOAD, manifest.body)
    except AlreadyExists:
        subject = f"{manifest.kind.name} {Key.of(manifest.body)}"
        detail = f"{subject} exists already. Choose another name, or delete it first."
        raise HTTPException(HTTPStatus.CONFLICT, detail) from None
    return Submission(workload=created, warnings=warnings(manifest))


async def _create_job(backend: Backend, manifest: Manifest) -> Body:
    """Returns its Workload."""
    (job,) = await jobs.queued(backend, [manifest])

    def check(stored: Lookup) -> None:
        if jobs.find_named(job, stored):
            raise AlreadyExists
        if problems := jobs.conflicts([job], stored):
            raise InvalidInput(problems)

    assert backend.apply_all
    (applied,) = await backend.apply_all([(job.kind, job.body)], check)
    return await jobs.workload_of(backend.store, job.kind, applied.body)


def _parse(files: list[tuple[str, bytes]], queue: Key) -> Manifest:
    manifests = uploads.read_all(files)
    for position, manifest in enumerate(manifests):
        if position or manifest.kind not in (WORKLOAD, *JOBS):
            problem, fix = (
                "a submission is exactly one Workload or job",
                "use `muster apply` for anything else",
            )
            raise InvalidInput([Problem("kind", problem, fix, manifest.source, manifest.document)])
    manifest = _addressed(manifests[0], queue.namespace, "metadata", "namespace")
    path = ("spec", "queueName") if manifest.kind == WORKLOAD else ("metadata", "labels", labels.QUEUE_NAME)
    return uploads.validate_all([_addressed(manifest, queue.name, *path)])[0]


def _addressed(manifest: Manifest, wanted: str, *path: str) -> Manifest:
    """The manifest with a field that the route's path decides."""
    holder = manifest.body
    for part in path[:-1]:
        holder = holder.get(part) or {}
        if not isinstance(holder, dict):
            return manifest  # Validation says what is wrong with it.
    if (given := holder.get(path[-1])) and given != wanted:
        problem = f"is {given!r}, but the submission is to {wanted!r}"
        fix = "remove it, or make the two agree"
        raise InvalidInput([Problem(".".join(path), problem, fix, manifest.source, manifest.document)])
    patch: Body = {path[-1]: wanted}
    for part in reversed(path[:-1]):
        patch = {part: patch}
    return replace(manifest, body=merged(manifest.body, patch))


def _complete_pod_sets(manifest: Manifest, levels: list[str]) -> None:
    for index, pod_set in enumerate(manifest.body["spec"]["podSets"]):
        # Without a grace period, an eviction would hand on the nodes before the runner could stop the work.
        pod_set["template"].setdefault("spec", {}).setdefault("terminationGracePeriodSeconds", GRACE_SECONDS)
        request = pod_set.get("topologyRequest", {})
        for mode in ("required", "preferred"):
            if mode not in request:
                continue
            try:
                request[mode] = full_label(
                    request[mode], levels, f"spec.podSets[{index}].topologyRequest.{mode}"
                )
            except InvalidInput as invalid:
                raise InvalidInput(map(manifest.locate, invalid.problems)) from None
