"""Releases gated pods onto their nodes, one Workload at a time, each write conditional on the pod it saw."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress

from admission.events import Observed
from controller.enforcement.pinning import Host, Release, Removal, steps_for
from controller.follower import Followers
from controller.jobs.operated import true_condition
from controller.jobs.work_queue import WorkQueue
from controller.stores.port import Change, Conflict, NotFound, Store, StoreError
from crds import kinds, labels
from crds.kinds import Body, Key
from crds.meta import format_time
from crds.workload import Workload

log = logging.getLogger(__name__)

WORKERS = 4
WRITES_AT_ONCE = 16


class Enforcer:
    def __init__(self, store: Store, followers: Followers) -> None:
        self._store, self._followers = store, followers
        self._workloads: dict[Key, Body] = {}
        self._pods: defaultdict[Key, dict[Key, Body]] = defaultdict(dict)
        self._workload_of: dict[Key, Key] = {}
        self._hosts: dict[str, Host] = {}
        self._hostnames: dict[str, str] = {}
        self._doubted: defaultdict[Key, list[Body]] = defaultdict(list)
        self._queue: WorkQueue[Key] = WorkQueue()
        followers.of(kinds.WORKLOAD).subscribe(self._on_workload)
        followers.of(kinds.POD).subscribe(self._on_pod)
        followers.of(kinds.NODE).subscribe(self._on_node)

    async def run(self) -> None:
        await self._followers.synced()
        async with asyncio.TaskGroup() as tasks:
            for _ in range(WORKERS):
                tasks.create_task(self._work())

    def _on_workload(self, change: Change) -> None:
        key = Key.of(change.body)
        if (
            change.type != "DELETED"
            and change.body.get("status", {}).get("admission")
            and not true_condition(change.body, "Finished")
        ):
            self._workloads[key] = change.body
            if key in self._pods:
                self._queue.add(key)
        else:
            self._workloads.pop(key, None)

    def _on_pod(self, change: Change) -> None:
        key = Key.of(change.body)
        if former := self._workload_of.pop(key, None):
            del self._pods[former][key]
            if not self._pods[former]:
                del self._pods[former]
            self._queue.add(former)
        name = (change.body["metadata"].get("annotations") or {}).get(labels.WORKLOAD)
        if name and change.type != "DELETED":
            self._workload_of[key] = workload = Key(key.namespace, name)
            self._pods[workload][key] = change.body
            self._queue.add(workload)

    def _on_node(self, change: Change) -> None:
        name = change.body["metadata"]["name"]
        before = self._hosts.pop(self._hostnames.pop(name, ""), None)
        if change.type == "DELETED":
            return
        conditions = change.body.get("status", {}).get("conditions") or ()
        host = Host(name, any((each["type"], each["status"]) == ("Ready", "True") for each in conditions))
        self._hostnames[name] = (change.body["metadata"].get("labels") or {}).get(labels.HOSTNAME, name)
        self._hosts[self._hostnames[name]] = host
        if host.ready and host != before:
            for workload in self._pods:
                self._queue.add(workload)

    async def _work(self) -> None:
        while True:
            key = await self._queue.take()
            try:
                await self._enforce(key)
            except Exception as error:  # One Workload that cannot be handled must not stop the others.
                if not isinstance(error, Conflict | NotFound):
                    log.warning(
                        "Pods of Workload %s: %s", key, error, exc_info=not isinstance(error, StoreError)
                    )
                self._queue.failed(key)
            else:
                self._queue.done(key)

    async def _enforce(self, key: Key) -> None:
        # A write that failed may have landed, and its pod's place must not be given out twice.
        while self._doubted.get(key):
            await self._read_back(self._doubted[key][-1])
            self._doubted[key].pop()
        self._doubted.pop(key, None)
        if key not in self._workloads or key not in self._pods:
            return
        seen = self._workloads[key]
        workload = Observed.of(kinds.WORKLOAD, seen).resource
        assert isinstance(workload, Workload)
        steps = list(steps_for(workload, list(self._pods[key].values()), self._hosts))
        for start in range(0, len(steps), WRITES_AT_ONCE):
            if self._workloads.get(key) is not seen:
                return  # It has been queued again, and may have been evicted or repaired.
            batch = (self._take(key, step) for step in steps[start : start + WRITES_AT_ONCE])
            for outcome in await asyncio.gather(*batch, return_exceptions=True):
                if outcome is not None:
                    raise outcome

    async def _take(self, workload: Key, step: Release | Removal) -> None:
        key, metadata = Key.of(step.pod), step.pod["metadata"]
        patch, status = (step.patch, False) if isinstance(step, Release) else (_disrupted(step), True)
        try:
            written = await self._store.patch(
                kinds.POD, key, patch, version=metadata["resourceVersion"], status=status
            )
            self._followers.of(kinds.POD).offer(written)
            if isinstance(step, Removal):
                await self._store.delete(kinds.POD, key, uid=metadata["uid"])
                await self._read_back(written)
        except StoreError:
            self._doubted[workload].append(step.pod)
            raise

    async def _read_back(self, pod: Body) -> None:
        follower, key = self._followers.of(kinds.POD), Key.of(pod)
        with suppress(NotFound):
            current = await self._store.get(kinds.POD, key)
            if current["metadata"]["uid"] == pod["metadata"]["uid"]:
                follower.offer(current)
                return
        follower.forget(key, pod["metadata"]["uid"])


def _disrupted(removal: Removal) -> Body:
    """The condition by which a Job's podFailurePolicy can tell that the pod was not at fault."""
    others = [
        each
        for each in removal.pod.get("status", {}).get("conditions") or ()
        if each["type"] != "DisruptionTarget"
    ]
    target = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PlacementChanged",
        "message": removal.why,
    }
    return {"status": {"conditions": [*others, target | {"lastTransitionTime": format_time(time.time())}]}}
