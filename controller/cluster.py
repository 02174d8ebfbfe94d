"""`muster controller`: the controller and the job integrations, on a Kubernetes cluster."""

import asyncio
import contextlib
import logging
import re
import signal
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from controller.core import Controller
from controller.follower import Followers
from controller.integrations import Integrations
from controller.jobs.watch import watch_jobs
from controller.lease import holding_lease
from controller.recording.recorder import Recorder
from controller.state_folder import state_folder
from controller.stores.kubernetes import KubernetesStore, open_kubernetes
from controller.stores.port import KindNotServed, NotFound
from crds.configuration import Configuration
from crds.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, RESOURCE_FLAVOR, WORKLOAD, Key, Kind
from ledger.location import Location
from ledger.writer import LedgerWriter

log = logging.getLogger(__name__)

_ESSENTIAL_KINDS = (RESOURCE_FLAVOR, CLUSTER_QUEUE, LOCAL_QUEUE, WORKLOAD)


@dataclass(frozen=True, slots=True)
class LedgerSettings:
    location: Location | None
    retention_days: int

    def writer_for(self, server: str) -> LedgerWriter:
        """Without a location, the cluster's address names a file in the state folder."""
        name = re.sub(r"[^\w.-]+", "_", server.partition("://")[2].rpartition("@")[2]).strip("_")
        location = self.location or Location(state_folder() / "ledgers" / f"{name[-200:]}.db")
        return LedgerWriter(location, self.retention_days)


@dataclass(frozen=True, slots=True)
class Leader:
    """The parts of the process that holds the Lease, before any of them runs."""

    store: KubernetesStore
    followers: Followers
    controller: Controller
    ledger: Location
    configuration: Configuration


Companion = Callable[[Leader], Coroutine[Any, Any, None]]
"""Makes work that runs beside the controller, such as the API, which this package cannot import."""


async def run_on_cluster(
    kubeconfig: Path | None, configuration: Configuration, ledger: LedgerSettings, companion: Companion | None
) -> None:
    """Run until SIGTERM or SIGINT. Raises StoreError or LeaseLost, with a message fit for the user."""
    serving = asyncio.create_task(_serve(kubeconfig, configuration, ledger, companion))
    for number in (signal.SIGTERM, signal.SIGINT):
        with contextlib.suppress(NotImplementedError):  # On Windows, Ctrl+C cancels this task instead.
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving


async def _serve(
    kubeconfig: Path | None, configuration: Configuration, ledger: LedgerSettings, companion: Companion | None
) -> None:
    async with open_kubernetes(kubeconfig) as store:
        await _require_crds(store)
        configured = "namespace" in configuration.model_fields_set
        namespace = configuration.namespace if configured else store.namespace
        try:
            async with asyncio.TaskGroup() as tasks:
                if configuration.webhook:
                    from controller.webhooks.server import serve_webhooks  # It takes 10 MB.

                    tasks.create_task(serve_webhooks(store, configuration, namespace))
                tasks.create_task(_lead(store, kubeconfig, configuration, namespace, ledger, companion))
        except ExceptionGroup as failures:
            # The first failure cancelled the other tasks; it is the one to report.
            first: BaseException = failures
            while isinstance(first, ExceptionGroup):
                first = first.exceptions[0]
            raise first from first.__cause__


async def _lead(
    store: KubernetesStore,
    kubeconfig: Path | None,
    configuration: Configuration,
    namespace: str,
    ledger: LedgerSettings,
    companion: Companion | None,
) -> None:
    async with holding_lease(store, configuration.leader_election, namespace, state_folder()):
        await _control(store, kubeconfig, configuration, ledger, companion)


async def _control(
    store: KubernetesStore,
    kubeconfig: Path | None,
    configuration: Configuration,
    ledger: LedgerSettings,
    companion: Companion | None,
) -> None:
    followers = Followers(store)
    controller = Controller(store, followers, configuration)
    writer = ledger.writer_for(store.server)
    recorder = Recorder(followers, writer)
    controller.counters.follow_ledger(lambda: recorder.backlog)
    integrations = Integrations(store, followers, controller.events, configuration, recorder)
    controller.pace.jobs_backlog = lambda: integrations.jobs.backlog
    async with asyncio.TaskGroup() as tasks:
        if companion:
            tasks.create_task(companion(Leader(store, followers, controller, writer.location, configuration)))
        for part in (followers, controller, integrations, recorder):
            tasks.create_task(part.run())
        await controller.ready.wait()
        log.info("Admitting on %s", store.server)
        if kinds := [each.kind for each in integrations.adapters]:
            tasks.create_task(watch_jobs(kubeconfig, kinds, integrations.jobs.observe))


async def _require_crds(store: KubernetesStore) -> None:
    missing = [kind for kind in _ESSENTIAL_KINDS if not await _is_served(store, kind)]
    if missing:
        raise KindNotServed(
            f"{store.server} does not serve {', '.join(kind.plural for kind in missing)} of "
            f"{WORKLOAD.api_version}; install the CRDs with `muster crds | kubectl apply --server-side -f -`"
        )


async def _is_served(store: KubernetesStore, kind: Kind) -> bool:
    """Asks for one name, since a list could be long."""
    try:
        await store.get(kind, Key(store.namespace, "muster"))
    except NotFound as error:
        return not isinstance(error, KindNotServed)
    return True
