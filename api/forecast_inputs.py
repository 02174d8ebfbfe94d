"""What a forecast starts from: a copy of the stored objects, and manifests as they would be stored."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from admission.intake import KINDS
from api import jobs
from api.apply import check_manifests, parse_files
from api.priorities import with_priorities
from controller.jobs import workloads
from controller.jobs.frameworks import ADAPTERS
from controller.jobs.operated import true_condition
from controller.jobs.ownership import prebuilt_key, workload_key
from controller.jobs.surroundings import Surroundings
from controller.stores import sql_bodies
from controller.stores.port import KindNotServed, Store
from crds import kinds
from crds.configuration import Configuration
from crds.errors import InvalidInput
from crds.job_kinds import JOBS, framework_name
from crds.kinds import WORKLOAD, Body, Key, Kind
from crds.manifests import Manifest
from crds.merge_patch import merged
from simulator.forecast_copy import Snapshot

Objects = dict[Kind, list[Body]]


@dataclass(frozen=True, slots=True)
class Proposal:
    snapshot: Snapshot
    changes: list[tuple[Kind, Body]]
    """As they would be stored, with each job's Workload in the job's place."""
    warnings: list[str]


async def take_snapshot(store: Store, configuration: Configuration, subject: Key | None = None) -> Snapshot:
    """`subject` is a Workload to include even if it has finished."""
    return _snapshot(await _listed(store, KINDS), configuration, subject)


async def read_proposal(
    store: Store, configuration: Configuration, files: list[tuple[str, bytes]], *, embedded: bool
) -> Proposal:
    """Only reads the store. Raises InvalidInput for whatever an apply would refuse."""
    manifests, warnings = await asyncio.to_thread(parse_files, files)
    manifests = await with_priorities(store, manifests)
    referred_to = (kinds.PRIORITY_CLASS, kinds.PROVISIONING_REQUEST_CONFIG)
    objects = await _listed(store, (*KINDS, *referred_to, *(each.kind for each in manifests)))
    queues = [*objects[kinds.LOCAL_QUEUE], *(m.body for m in manifests if m.kind == kinds.LOCAL_QUEUE)]
    queueing = Surroundings(
        configuration, local_queues={Key.of(each): each for each in queues}, embedded=True
    )
    manifests = await asyncio.to_thread(jobs.with_jobs_queued, manifests, queueing)
    manifests = [each for each in manifests if await jobs.stored_from(store, each) is None]
    around = Surroundings(configuration, embedded=embedded)
    changes = await asyncio.to_thread(lambda: list(_Draft(objects).apply(manifests, around)))
    return Proposal(_snapshot(objects, configuration), changes, warnings)


async def _listed(store: Store, wanted: Iterable[Kind]) -> Objects:
    objects: Objects = {kind: [] for kind in wanted}
    for kind in objects:
        with suppress(KindNotServed):
            objects[kind] = (await store.list(kind)).items
    return objects


def _snapshot(objects: Objects, configuration: Configuration, subject: Key | None = None) -> Snapshot:
    # A finished Workload counts only towards a budget or history whose checkpoint is older than its end.
    statuses = (policy.get("status") or {} for policy in objects[kinds.QUEUE_POLICY])
    checkpoint = min((use["at"] for status in statuses for use in status.get("queues", ())), default=None)

    def counts(workload: Body) -> bool:
        finished = true_condition(workload, "Finished")
        if not finished or Key.of(workload) == subject:
            return True
        return checkpoint is not None and finished["lastTransitionTime"] >= checkpoint

    copied = {kind: objects[kind] for kind in KINDS} | {WORKLOAD: list(filter(counts, objects[WORKLOAD]))}
    return Snapshot(copied, configuration, time.time() // 1)


class _Draft:
    """The stored objects, with writes that go nowhere."""

    def __init__(self, objects: Objects) -> None:
        self._objects = {kind: {Key.of(body): body for body in bodies} for kind, bodies in objects.items()}
        self._uid = max((body["metadata"]["uid"] for body in objects[WORKLOAD]), default=None)

    def apply(self, manifests: Sequence[Manifest], around: Surroundings) -> Iterator[tuple[Kind, Body]]:
        check_manifests(list(manifests), self._find)
        written = [(each, self._write(each.kind, each.body)) for each in manifests]
        yield from ((each.kind, body) for each, body in written if each.kind in KINDS)
        self._describe(around)
        for manifest, job in written:
            if manifest.kind in JOBS and not prebuilt_key(job):
                try:
                    yield WORKLOAD, self._workload_for(manifest.kind, job, around)
                except InvalidInput as invalid:
                    raise InvalidInput(map(manifest.locate, invalid.problems)) from None

    def _find(self, kind: Kind, key: Key) -> Body | None:
        return self._objects.get(kind, {}).get(key if kind.namespaced else Key("", key.name))

    def _write(self, kind: Kind, body: Body) -> Body:
        metadata = body["metadata"]
        if old := self._find(kind, Key.of(body)) if metadata.get("name") else None:
            new = sql_bodies.applied(kind, old, body)
        else:
            # Rising UIDs put it behind Workloads that were created in the same second.
            self._uid = sql_bodies.uid_after(self._uid)
            name = metadata.get("name") or sql_bodies.generated_name(metadata.get("generateName", ""))
            new = sql_bodies.created(kind, body, name, self._uid)
        self._objects[kind][Key.of(new)] = new
        return new

    def _describe(self, around: Surroundings) -> None:
        around.local_queues.update(self._objects[kinds.LOCAL_QUEUE])
        for kind, by_name in (
            (kinds.NAMESPACE, around.namespaces),
            (kinds.RESOURCE_FLAVOR, around.flavors),
            (kinds.WORKLOAD_PRIORITY_CLASS, around.workload_priority_classes),
            (kinds.PRIORITY_CLASS, around.pod_priority_classes),
            (kinds.CLUSTER_QUEUE, around.cluster_queues),
            (kinds.TOPOLOGY, around.topologies),
        ):
            by_name.update({key.name: body for key, body in self._objects[kind].items()})

    def _workload_for(self, kind: Kind, job: Body, around: Surroundings) -> Body:
        adapter = ADAPTERS[framework_name(kind)]
        roles, current = adapter.roles(job), self._find(WORKLOAD, workload_key(kind, job))
        spec = workloads.wanted_spec(adapter, job, roles, around, current["spec"] if current else None)
        annotations = workloads.wanted_annotations(adapter, job, roles, around)
        if current is None:
            return self._write(WORKLOAD, workloads.new_workload(adapter, job, spec, annotations, around))
        reserved = bool(true_condition(current, "QuotaReserved"))
        return merged(current, workloads.catch_up(current, spec, annotations, reserved=reserved))
