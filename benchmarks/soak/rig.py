"""The running parts of a soak, and the passing of time, during which the replicas are looked after."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from benchmarks.soak.calls import decisions
from benchmarks.soak.load import Load
from benchmarks.soak.memory import Life
from benchmarks.soak.outages import SecondApiServer
from benchmarks.soak.replicas import Replica

_STEP_SECONDS = 0.1
_SAMPLE_SECONDS = 1.0


class Stuck(Exception):
    """Something that must come about has not."""


class Database(Protocol):
    @property
    def pid(self) -> int: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...


@dataclass
class Rig:
    replicas: list[Replica]
    api_server: SecondApiServer
    database: Database
    load: Load
    breaches: list[str] = field(default_factory=list)
    lives: dict[int, Life] = field(default_factory=dict)
    takeovers: list[float] = field(default_factory=list)
    """From each kill -9 of the leader until the standby's first decision was stored."""
    handovers: list[float] = field(default_factory=list)
    """The same for SIGTERM."""
    _may_end: bool = False
    _sampled_at: float = 0.0

    @property
    def leader(self) -> Replica:
        return max(self.replicas, key=lambda each: each.lease_written_at)

    @property
    def standby(self) -> Replica:
        return min(self.replicas, key=lambda each: each.lease_written_at)

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._step()

    def wait_for(self, what: str, holds: Callable[[], object], seconds: float = 90) -> None:
        deadline = time.monotonic() + seconds
        while not holds():
            if time.monotonic() > deadline:
                raise Stuck(f"waited {seconds:g} s for {what}")
            self.wait(0.3)

    def first_decision(self, replica: Replica, since: float) -> float | None:
        return min((c.stored_at for c in replica.proxy.seen(decisions, since) if c.stored_at), default=None)

    def recover(self) -> None:
        """Until both replicas are ready, and one has decided something."""
        since = time.monotonic()
        self.wait_for("two ready replicas", lambda: all(each.readiness() == "ok" for each in self.replicas))
        self.wait_for("a decision", lambda: any(self.first_decision(each, since) for each in self.replicas))

    @contextmanager
    def allowing_ends(self) -> Iterator[None]:
        """A replica that ends meanwhile is no breach. It is replaced afterwards, unless none is left."""
        self._may_end = True
        try:
            yield
        finally:
            self._replace_the_ended()
            self._may_end = False

    def _step(self) -> None:
        self.load.step()
        if not self._may_end or not any(each.process.running for each in self.replicas):
            self._replace_the_ended()
        if time.monotonic() > self._sampled_at + _SAMPLE_SECONDS:
            self._sampled_at = time.monotonic()
            for each in self.replicas:
                pid = each.process.pid
                self.lives.setdefault(pid, Life(f"{each.name} (process {pid})", pid)).sample()
        time.sleep(_STEP_SECONDS)

    def _replace_the_ended(self) -> None:
        for each in self.replicas:
            if not each.process.running:
                if not self._may_end:
                    last_line = each.process.output.splitlines()[-1]
                    self.breaches.append(f"{each.name} ended, though it could reach its Lease: {last_line}")
                each.replace()
