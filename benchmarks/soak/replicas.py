"""A `muster controller` process behind a proxy of its own, which is started as a new pod would be."""

import json
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.soak.calls import Call
from benchmarks.soak.proxy import Proxy
from cli.sandbox.plane import Plane
from cli.sandbox.processes import Process, free_port
from crds.kinds import Body

MUSTER = Path(sysconfig.get_path("scripts")) / "muster"
_PROBER = httpx.Client(timeout=10, trust_env=False, headers={"Connection": "close"})


class Replica:
    def __init__(self, name: str, process: Process, proxy: Proxy, state: Path, probe_port: int) -> None:
        self.name, self.process, self.proxy = name, process, proxy
        self._state, self._probe_port = state, probe_port

    def replace(self) -> None:
        """With its old state folder it would have its old identity, and take its Lease back at once."""
        self.process.kill()
        shutil.rmtree(self._state, ignore_errors=True)
        self.process.start()

    def readiness(self) -> str:
        """`ok`, or what is wrong."""
        with suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{self._probe_port}/readyz"
            answer = _PROBER.get(url)
            return "ok" if answer.is_success else answer.text
        return "no answer"

    @property
    def lease_written_at(self) -> float:
        return next((call.stored_at or 0.0 for call in reversed(self.proxy.calls) if _took_lease(call)), 0.0)


def _took_lease(call: Call) -> bool:
    return call.resource == "leases" and call.stored_at is not None


@contextmanager
def running_replica(
    plane: Plane,
    name: str,
    logs: Path,
    database: str,
    *,
    upstream: str = "",
    token: str = "",
    settings: Body | None = None,
) -> Iterator[Replica]:
    """`settings` are fields of the Configuration. `upstream` is another API server of the plane."""
    port, config, state = free_port(), logs / f"{name}.json", logs / f"{name}-state"
    header = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    probes = {"health": {"healthProbeBindAddress": f"127.0.0.1:{port}"}}
    config.write_text(json.dumps(header | probes | (settings or {})))
    with Proxy(plane) as proxy:
        proxy.upstream = upstream or plane.server
        command: list[str | Path] = [MUSTER, "controller", "--config", config]
        command += ["--kubeconfig", proxy.kubeconfig(token or plane.token)]
        environment = {"XDG_STATE_HOME": str(state), "MUSTER_DATABASE": database}
        with Process(command, logs / f"{name}.log", environment) as process:
            yield Replica(name, process, proxy, state, port)
