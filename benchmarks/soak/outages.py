"""Faults of whole processes: an API server that restarts, a process that stands still, a full disk."""

import os
import resource
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from cli.sandbox.plane import Plane
from cli.sandbox.processes import Process, free_port


class SecondApiServer:
    """One more on the plane's etcd. While it is down, others can still change and watch the objects."""

    def __init__(self, plane: Plane) -> None:
        port = free_port()
        self.server = f"https://127.0.0.1:{port}"
        command = [*plane.processes["kube-apiserver"].command, f"--secure-port={port}"]
        self.process = Process(command, plane.folder / "second-apiserver.log")
        self._options: dict[str, Any] = plane.client_options() | {"base_url": self.server}

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError), httpx.Client(**self._options) as client:
            return client.get("/readyz").is_success
        return False


@contextmanager
def stopped(process: Process) -> Iterator[None]:
    process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send(signal.SIGCONT)


@contextmanager
def disk_full_for(pid: int) -> Iterator[None]:
    """This process and its children can write to no file. No disk is filled: their file size limit is 0."""
    _limit_files(pid, "0")
    try:
        yield
    finally:
        usual, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        _limit_files(pid, "unlimited" if usual == resource.RLIM_INFINITY else str(usual))


def _limit_files(pid: int, limit: str) -> None:
    with suppress(FileNotFoundError, ProcessLookupError):  # It may end at any moment.
        owner = os.stat(f"/proc/{pid}")
        # A process's limits are its owner's to set, and under root PostgreSQL runs as another user.
        command = ["prlimit", f"--pid={pid}", f"--fsize={limit}:"]
        done = subprocess.run(command, user=owner.st_uid, group=owner.st_gid, capture_output=True, text=True)
        if done.returncode and "Z (zombie)" not in Path(f"/proc/{pid}/status").read_text():
            raise RuntimeError(done.stderr)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            _limit_files(int(child), limit)
