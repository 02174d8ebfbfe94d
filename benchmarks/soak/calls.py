"""A request to the API server as the proxy sees it, and ways to pick some out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, Self

from yarl import URL

Verb = Literal["list", "watch", "get", "write"]


@dataclass(slots=True)
class Call:
    verb: Verb
    resource: str
    """A kind's plural; empty for discovery."""
    name: str
    decides: bool
    """It sets or clears a Workload's admission."""
    at: float = field(default_factory=time.monotonic)
    stored_at: float | None = None
    """When the API server accepted a write, whatever the client was told."""
    status: int | None = None
    """The API server's answer, if it was asked."""

    @classmethod
    def of(cls, method: str, url: URL, body: bytes) -> Self:
        parts = url.parts[3:] if url.path.startswith("/api/") else url.parts[4:]
        if len(parts) > 2 and parts[0] == "namespaces":
            parts = parts[2:]
        resource, name = (*parts, "", "")[:2]
        verb: Verb = "write"
        if method == "GET":
            verb = "watch" if url.query.get("watch") == "true" else "list" if resource and not name else "get"
        return cls(verb, resource, name, resource == "workloads" and b'"admission":' in body)


Where = Callable[[Call], bool]


def everything(_: Call) -> bool:
    return True


def all_but_the_lease(call: Call) -> bool:
    return call.resource != "leases"


def decisions(call: Call) -> bool:
    return call.decides


def calls(verb: Verb, resource: str | None = None) -> Where:
    return lambda call: call.verb == verb and resource in (None, call.resource)


def first(limit: int, where: Where) -> Where:
    matched = count()
    return lambda call: where(call) and next(matched) < limit
