"""The routes that need no token: probes and metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily

from api.backend import UsesBackend
from crds.kinds import CLUSTER_QUEUE, Body

router = APIRouter(default_response_class=PlainTextResponse)

_GAUGES = (
    ("kueue_pending_workloads", "pendingWorkloads", "Workloads that wait for quota."),
    ("kueue_reserving_active_workloads", "reservingWorkloads", "Unfinished Workloads that hold quota."),
    ("kueue_admitted_active_workloads", "admittedWorkloads", "Unfinished Workloads that are admitted."),
)


@router.get("/healthz")
async def alive() -> str:
    return "ok"


@router.get("/readyz")
async def ready(backend: UsesBackend) -> str:
    if not backend.is_ready():
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The controller is not admitting Workloads.")
    return "ok"


@router.get("/metrics")
async def metrics(backend: UsesBackend) -> Response:
    listing = await backend.store.list(CLUSTER_QUEUE)
    return Response(generate_latest(_QueueGauges(listing.items)), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _QueueGauges:
    queues: list[Body]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, counter, meaning in _GAUGES:
            gauge = GaugeMetricFamily(name, meaning, labels=["cluster_queue"])
            for queue in self.queues:
                gauge.add_metric([queue["metadata"]["name"]], queue.get("status", {}).get(counter, 0))
            yield gauge
