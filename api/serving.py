"""Running the REST application on a socket, beside a controller."""

import asyncio
import socket
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from api.app import create_app
from api.backend import Backend
from api.listening import Exposure

_DRAIN_SECONDS = 3


class _Http(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the caller, who has a controller to stop as well."""
        yield


def serve_http(backend: Backend, listener: socket.socket, exposure: Exposure) -> Coroutine[Any, Any, None]:
    """Makes the application now, since its routers must subscribe before anything is listed.

    The coroutine serves until it is cancelled, and then lets the requests in progress end.
    """
    settings = uvicorn.Config(
        create_app(backend, exposure.rate_limit),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        # A caller could otherwise choose the address that their wrong tokens count against.
        proxy_headers=False,
        ssl_certfile=exposure.certificate,
        ssl_keyfile=exposure.key,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    return _serve(_Http(settings), backend, listener)


async def _serve(http: _Http, backend: Backend, listener: socket.socket) -> None:
    serving = asyncio.create_task(http.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        backend.stopping.set()
        http.should_exit = True
        await asyncio.wait([serving])
        await backend.audit.close()
