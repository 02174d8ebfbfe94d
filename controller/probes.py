"""The plain-HTTP port for the kubelet's probes and for Prometheus. FastAPI would take too long to load."""

import asyncio
import logging
from http import HTTPStatus

from aiohttp import web

from controller.health import CHECKS, Health
from controller.metrics.exposition import MEDIA_TYPE
from controller.metrics.scrapes import Scrapes

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 0.5


async def serve_probes(health: Health, host: str, port: int) -> None:
    await serve_plainly(_application(health), host, port)


async def serve_plainly(application: web.Application, host: str, port: int) -> None:
    """Serve until cancelled. Raises OSError if it cannot listen."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            fix = "change health.healthProbeBindAddress"
            raise OSError(f"cannot serve the probes on {host}:{port}: {error.strerror}; {fix}") from None
        log.info("Serving probes and metrics on %s:%d", host or "*", runner.addresses[0][1])
        await asyncio.Future()
    finally:
        await runner.cleanup()


def _application(health: Health) -> web.Application:
    scrapes = Scrapes(health)

    async def alive(_: web.Request) -> web.Response:
        return _verdict(health.why_dead())

    async def ready(request: web.Request) -> web.Response:
        excluded = request.query.getall("exclude", [])
        if not set(excluded) <= set(CHECKS):
            raise web.HTTPBadRequest(text=f"exclude takes one of {', '.join(CHECKS)}; repeat it for more")
        return _verdict(health.why_unready(excluded))

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=await scrapes.text(), headers={"Content-Type": MEDIA_TYPE})

    application = web.Application()
    application.add_routes(
        [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)]
    )
    return application


def _verdict(fault: str | None) -> web.Response:
    return web.Response(text=fault or "ok", status=HTTPStatus.SERVICE_UNAVAILABLE if fault else HTTPStatus.OK)
