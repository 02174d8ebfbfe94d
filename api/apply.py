"""The route that creates and replaces objects: all that were sent, or none."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from api import jobs, uploads
from api.backend import UsesBackend
from api.kinds import PREFIX
from api.priorities import with_priorities
from controller.stores.sql import Applied, Lookup
from crds.errors import InvalidInput, Problem
from crds.job_kinds import JOBS
from crds.kinds import PROVISIONING_REQUEST_CONFIG, Key, Kind
from crds.manifests import Manifest, warnings
from crds.references import missing_references
from crds.updates import update_problems

router = APIRouter(prefix=PREFIX)


class AppliedObject(BaseModel):
    kind: str
    namespace: str
    name: str
    outcome: Literal["created", "configured", "unchanged"]


class ApplyResult(BaseModel):
    items: list[AppliedObject]
    warnings: list[str]


@router.post("/apply", openapi_extra=uploads.OPENAPI)
async def apply(backend: UsesBackend, request: Request) -> ApplyResult:
    """Create or replace every object in the files, in one transaction."""
    files = await uploads.files_of(request)
    # A large file takes seconds to parse, and admission shares this loop.
    manifests, notes = await asyncio.to_thread(parse_files, files)
    manifests = await with_priorities(backend.store, manifests)
    manifests = await jobs.queued(backend, manifests)
    # The stored job has Muster's edits in it, which the same manifest must not undo.
    kept = [await jobs.stored_from(backend.store, manifest) for manifest in manifests]
    written = [manifest for manifest, body in zip(manifests, kept, strict=True) if body is None]
    assert backend.apply_all
    results = iter(
        await backend.apply_all([(m.kind, m.body) for m in written], partial(check_manifests, written))
    )
    applied = [
        next(results) if body is None else Applied(manifest.kind, body, "unchanged")
        for manifest, body in zip(manifests, kept, strict=True)
    ]
    items = [AppliedObject(kind=a.kind.name, outcome=a.outcome, **Key.of(a.body)._asdict()) for a in applied]
    return ApplyResult(items=items, warnings=notes)


def parse_files(files: list[tuple[str, bytes]]) -> tuple[list[Manifest], list[str]]:
    manifests = uploads.validate_all(uploads.read_all(files))
    if problems := list(_naming_problems(manifests)):
        raise InvalidInput(problems)
    notes = [warning for manifest in manifests for warning in warnings(manifest)]
    idle = Problem("", "no autoscaler can be asked without a cluster", "it is stored but not acted on")
    return manifests, notes + [
        str(m.locate(idle)) for m in manifests if m.kind == PROVISIONING_REQUEST_CONFIG
    ]


def _naming_problems(manifests: list[Manifest]) -> Iterator[Problem]:
    seen: dict[tuple[Kind, Key], Manifest] = {}
    for manifest in manifests:
        if not manifest.body["metadata"].get("name"):
            if manifest.kind not in JOBS:
                fix = "name the object; only a job or a submitted Workload may use generateName"
                yield manifest.locate(Problem("metadata.name", "is missing", fix))
        elif (first := seen.setdefault((manifest.kind, Key.of(manifest.body)), manifest)) is not manifest:
            repeat = f"is also in {first.source}, document {first.document}"
            yield manifest.locate(Problem("metadata.name", repeat, "rename or remove one of them"))


def check_manifests(manifests: list[Manifest], stored: Lookup) -> None:
    """Runs inside the transaction, so that no admission or deletion comes between it and the write."""
    others = [manifest for manifest in manifests if manifest.kind not in JOBS]
    problems = missing_references(others, lambda kind, key: stored(kind, key) is not None)
    problems += jobs.conflicts(manifests, stored)
    for manifest in others:
        if (old := stored(manifest.kind, Key.of(manifest.body))) is not None:
            frozen = update_problems(manifest.kind, old, manifest.body)
            problems += map(manifest.locate, frozen)
    if problems:
        raise InvalidInput(problems)
