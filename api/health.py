"""The routes that need no token: probes and metrics."""

from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse

from api.backend import Backend
from controller.metrics.exposition import MEDIA_TYPE
from controller.metrics.scrapes import Scrapes


def router(backend: Backend) -> APIRouter:
    routes = APIRouter(default_response_class=PlainTextResponse, tags=["health"])
    elected = not backend.embedded and backend.configuration.leader_election.leader_elect
    scrapes = Scrapes(backend.controller, backend.is_ready, "leader" if elected else "standalone")

    @routes.get("/healthz")
    async def alive() -> str:
        """Answers for as long as the process serves."""
        return "ok"

    @routes.get("/readyz")
    async def ready() -> str:
        """503 unless this process is admitting Workloads."""
        if not backend.is_ready():
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The controller is not admitting Workloads.")
        return "ok"

    @routes.get("/metrics")
    async def metrics() -> Response:
        """Metrics in Prometheus' text format."""
        return Response(await scrapes.text(), media_type=MEDIA_TYPE)

    return routes
