"""The embedded server: the controller and the REST API over one SQL store, in one process."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import uvicorn

from api.access.audit import Audit
from api.access.embedded import TokenAuthenticator
from api.app import create_app
from api.backend import Backend
from api.tokens import stored_token
from controller.core import Controller
from controller.follower import Followers
from controller.jobs.frameworks import enabled_adapters
from controller.jobs.reconciler import JobReconciler
from controller.recording.recorder import Recorder
from controller.stores.sql import open_sql
from crds.configuration import Configuration
from ledger import DEFAULT_RETENTION_DAYS
from ledger.location import Location
from ledger.writer import LedgerWriter

_HOST = "127.0.0.1"
_DRAIN_SECONDS = 3


class ServerFailed(Exception):
    """The server could not start, or could not go on."""


class _Http(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the caller, who has a controller to stop as well."""
        yield


class Server:
    """A running server. Its parts live and die together: an API with no controller would admit nothing."""

    def __init__(self, url: str, token: str, parts: list[asyncio.Task[None]]) -> None:
        self.url = url
        self.token = token
        self._parts = parts

    async def run_until(self, work: Coroutine[Any, Any, object]) -> None:
        """Await `work`, unless a part of the server ends first."""
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task, *self._parts], return_when=asyncio.FIRST_COMPLETED)
            for part in self._parts:
                if part.done():
                    raise ServerFailed(f"The {part.get_name()} has stopped.") from part.exception()
            task.result()
        finally:
            task.cancel()


@asynccontextmanager
async def embedded_server(
    folder: Path,
    port: int,
    token: str | None,
    configuration: Configuration,
    retention_days: int = DEFAULT_RETENTION_DAYS,
) -> AsyncIterator[Server]:
    """Serves on loopback, from when the stored objects are loaded until the block ends."""
    with _listen(port) as listener:
        async with open_sql(folder) as store:
            token = token or stored_token(folder)
            followers = Followers(store)
            controller = Controller(store, followers, _for_runners(configuration), post_events=False)
            adapters = enabled_adapters(configuration)
            ledger = Location(folder)
            recorder = Recorder(followers, LedgerWriter(ledger, retention_days))
            jobs = JobReconciler(
                store, followers, controller.events, configuration, adapters, embedded=True, recorder=recorder
            )
            callers = TokenAuthenticator(store, token)
            backend = Backend(
                store, followers, controller, callers, Audit(), ledger, configuration, store.apply
            )
            http = _http_server(backend)
            serving = asyncio.create_task(http.serve([listener]), name="HTTP server")
            deciding = [
                asyncio.create_task(followers.run(), name="watch on the store"),
                asyncio.create_task(controller.run(), name="controller"),
                asyncio.create_task(jobs.run(), name="job reconciler"),
                asyncio.create_task(recorder.run(), name="usage recorder"),
                asyncio.create_task(backend.do_chores(), name="API's upkeep"),
            ]
            server = Server(f"http://{_HOST}:{listener.getsockname()[1]}", token, [serving, *deciding])
            try:
                await server.run_until(controller.ready.wait())
                yield server
            finally:
                backend.stopping.set()
                http.should_exit = True
                await asyncio.wait([serving])
                for task in deciding:
                    task.cancel()
                await asyncio.wait(deciding)


def _for_runners(configuration: Configuration) -> Configuration:
    """A runner need not report that its pods are ready, so the timeout applies only if configured."""
    if "wait_for_pods_ready" in configuration.model_fields_set:
        return configuration
    return configuration.model_copy(update={"wait_for_pods_ready": None})


def _http_server(backend: Backend) -> _Http:
    settings = uvicorn.Config(
        create_app(backend),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    return _Http(settings)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise ServerFailed(f"Cannot listen on {_HOST}:{port}: {reason}. Choose another --port.") from None
    # Connections inherit this. Without it, each small response waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
