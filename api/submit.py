"""The route that submits one new Workload to a LocalQueue."""

import asyncio
from dataclasses import replace
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel

from api import uploads
from api.backend import UsesBackend, require
from api.kinds import collection_path
from api.levels import full_label, levels_of
from api.priorities import with_priorities
from controller.stores.port import AlreadyExists
from crds.errors import InvalidInput, Problem
from crds.kinds import LOCAL_QUEUE, WORKLOAD, Body, Key
from crds.manifests import Manifest, warnings

router = APIRouter(prefix=collection_path(LOCAL_QUEUE, "{namespace}") + "/{name}")

GRACE_SECONDS = 30


class Submission(BaseModel):
    workload: Body
    warnings: list[str]


@router.post("/submit", status_code=HTTPStatus.CREATED, openapi_extra=uploads.OPENAPI)
async def submit(backend: UsesBackend, request: Request, namespace: str, name: str) -> Submission:
    """Create one Workload in this queue. Its topology levels may be given by their short names."""
    store, queue = backend.store, Key(namespace, name)
    cluster_queue = (await require(store, LOCAL_QUEUE, queue)).get("spec", {}).get("clusterQueue", "")
    manifest = await asyncio.to_thread(_parse, await uploads.files_of(request), queue)
    (manifest,) = await with_priorities(store, [manifest])
    _complete_pod_sets(manifest, await levels_of(store, cluster_queue))
    try:
        created = await store.create(WORKLOAD, manifest.body)
    except AlreadyExists:
        detail = f"Workload {Key.of(manifest.body)} exists already. Choose another name, or delete it first."
        raise HTTPException(HTTPStatus.CONFLICT, detail) from None
    return Submission(workload=created, warnings=warnings(manifest))


def _parse(files: list[tuple[str, bytes]], queue: Key) -> Manifest:
    manifests = uploads.read_all(files)
    for position, manifest in enumerate(manifests):
        if position or manifest.kind != WORKLOAD:
            problem, fix = "a submission is exactly one Workload", "use `muster apply` for anything else"
            raise InvalidInput([Problem("kind", problem, fix, manifest.source, manifest.document)])
    manifest = _addressed(manifests[0], "metadata", "namespace", queue.namespace)
    return uploads.validate_all([_addressed(manifest, "spec", "queueName", queue.name)])[0]


def _addressed(manifest: Manifest, part: str, field: str, wanted: str) -> Manifest:
    """The manifest with a field that the route's path decides."""
    fields = manifest.body.get(part)
    if not isinstance(fields, dict):
        return manifest  # Validation says what is wrong with it.
    if (given := fields.get(field)) and given != wanted:
        problem, fix = (
            f"is {given!r}, but the submission is to {wanted!r}",
            "remove it, or make the two agree",
        )
        raise InvalidInput([Problem(f"{part}.{field}", problem, fix, manifest.source, manifest.document)])
    return replace(manifest, body=manifest.body | {part: fields | {field: wanted}})


def _complete_pod_sets(manifest: Manifest, labels: list[str]) -> None:
    for index, pod_set in enumerate(manifest.body["spec"]["podSets"]):
        # Without a grace period, an eviction would hand on the nodes before the runner could stop the work.
        pod_set["template"].setdefault("spec", {}).setdefault("terminationGracePeriodSeconds", GRACE_SECONDS)
        request = pod_set.get("topologyRequest", {})
        for mode in ("required", "preferred"):
            if mode not in request:
                continue
            try:
                request[mode] = full_label(
                    request[mode], labels, f"spec.podSets[{index}].topologyRequest.{mode}"
                )
            except InvalidInput as invalid:
                raise InvalidInput(map(manifest.locate, invalid.problems)) from None
