"""The REST API beside `muster controller`."""

import asyncio
import logging
import socket
from collections.abc import Coroutine
from typing import Any

from api.access.audit import Audit
from api.access.cluster import ClusterAuthenticator
from api.backend import Backend
from api.listening import Exposure, ServerFailed
from api.serving import serve_http
from controller.cluster import Replica
from ledger.audit import AuditRows

log = logging.getLogger(__name__)


def serve_beside(
    port: int, exposure: Exposure, retention_days: int, replica: Replica
) -> Coroutine[Any, Any, None]:
    store, ledger = replica.store, replica.ledger
    if not store.server.startswith("https://"):
        # Such an address is usually `kubectl proxy`, which adds its own credentials to every request.
        raise ServerFailed(
            f"Callers' tokens cannot be sent to {store.server}. Use a kubeconfig with https://."
        )
    callers, audit = ClusterAuthenticator(store), Audit(AuditRows(ledger, retention_days))
    backend = Backend(
        store,
        replica.followers,
        replica.controller,
        callers,
        audit,
        ledger,
        replica.configuration,
        None,
        replica.health,
        replica.leaders_store,
    )
    listener = exposure.listen(port, "--api-port")
    return _serve(backend, listener, exposure, serve_http(backend, listener, exposure))


async def _serve(
    backend: Backend, listener: socket.socket, exposure: Exposure, http: Coroutine[Any, Any, None]
) -> None:
    with listener:
        log.info("Serving the API at %s", exposure.url_of(listener))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(http)
            tasks.create_task(backend.do_chores())
