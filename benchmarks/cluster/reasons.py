"""How soon a Workload that must wait on a calm cluster shows why."""

import asyncio
import math
from dataclasses import replace
from time import monotonic

from benchmarks.cluster.load import Load
from benchmarks.cluster.owners import BareWorkloads
from controller.stores.port import Store
from crds import kinds
from crds.kinds import Body, Key

PROBES, PAUSE, PATIENCE = 20, 0.3, 10


async def slowest_reason(store: Store, load: Load) -> float:
    """The longest time from the request that submits an oversized Workload until its reason can be read."""
    stream, times = load.streams[0], []
    body = BareWorkloads().submission(replace(stream.shapes[0], cpu_per_pod="1M"))
    for number in range(PROBES):
        await asyncio.sleep(PAUSE)
        key, began = Key(stream.namespace, f"oversized-{number}"), monotonic()
        created = await store.create(kinds.WORKLOAD, body | {"metadata": key._asdict()})
        try:
            async with asyncio.timeout(PATIENCE):
                async for change in store.watch(kinds.WORKLOAD, created["metadata"]["resourceVersion"]):
                    if _has_reason(change.body) and Key.of(change.body) == key:
                        break
        except TimeoutError:
            return math.inf  # A controller may never give a reason to one that is like an earlier one.
        times.append(monotonic() - began)
    return max(times)


def _has_reason(workload: Body) -> bool:
    conditions = workload.get("status", {}).get("conditions") or ()
    return any(each["type"] == "QuotaReserved" and each["message"] for each in conditions)
