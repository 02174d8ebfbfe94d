"""The REST API, as the commands use it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import httpx

from api.kinds import PREFIX, collection_path
from cli.errors import CommandFailed, Exit
from cli.settings import Settings
from crds.kinds import LOCAL_QUEUE, WORKLOAD, Body, Key, Kind

File = tuple[str, bytes]
"""A file's name, for messages, and its content."""

_TIMEOUT = httpx.Timeout(120, connect=10)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_EXITS: dict[int, Exit] = {
    HTTPStatus.BAD_REQUEST: Exit.BAD_INPUT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: Exit.BAD_INPUT,
    HTTPStatus.UNPROCESSABLE_ENTITY: Exit.BAD_INPUT,
    HTTPStatus.NOT_FOUND: Exit.NOT_FOUND,
}


class Client:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def apply(self, files: Sequence[File]) -> Body:
        return self._request("POST", f"{PREFIX}/apply", files=[("file", file) for file in files])

    def submit(self, queue: Key, file: File) -> Body:
        return self._request("POST", _path(LOCAL_QUEUE, queue) + "/submit", files=[("file", file)])

    def report(self, workload: Key, what: str, details: Body | None = None) -> Body:
        return self._request("POST", f"{_path(WORKLOAD, workload)}/{what}", json=details)

    def forecast_start(self, workload: Key) -> Body:
        return self._request("GET", _path(WORKLOAD, workload) + "/forecast")

    def forecast_change(self, files: Sequence[File]) -> Body:
        return self._request("POST", f"{PREFIX}/forecast", files=[("file", file) for file in files])

    def usage(self, by: str, period: Mapping[str, str]) -> Body:
        return self._request("GET", f"{PREFIX}/usage", params={"by": by, **period})

    def get(self, kind: Kind, key: Key) -> Body:
        return self._request("GET", _path(kind, key))

    def list(self, kind: Kind, namespace: str = "") -> Body:
        return self._request("GET", collection_path(kind, _segment(namespace)))

    def delete(self, kind: Kind, key: Key) -> bool:
        """Whether the object has gone. If not, it goes once it is out of use."""
        return not self._request("DELETE", _path(kind, key))

    def watch(self, kind: Kind, namespace: str, since: str) -> Iterator[Body]:
        """Each change after version `since`, as `{"type", "object"}`, for as long as the server is there."""
        path = collection_path(kind, _segment(namespace))
        patient = httpx.Timeout(_TIMEOUT.connect, read=None)
        while True:
            with self._http.stream("GET", path, params={"watchFrom": since}, timeout=patient) as response:
                _raise_for(response)
                for event in _events(response):
                    if event["type"] == "ERROR":
                        raise _failure(event["object"])
                    since = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        yield event

    def _request(self, method: str, path: str, **options: Any) -> Body:
        response = self._http.request(method, path, **options)
        _raise_for(response)
        return response.json() if response.content else {}


@contextmanager
def connect(url: str, token: str) -> Iterator[Client]:
    try:
        # A proxy in the environment cannot reach our loopback, and should not be shown the token.
        proxied = httpx.URL(url).host not in _LOOPBACK
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT, trust_env=proxied) as http:
            yield Client(http)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise CommandFailed(f"MUSTER_URL is {url!r}. Write it as http://HOST:PORT.", Exit.BAD_INPUT) from None
    except httpx.TransportError as error:
        message = f"No answer from {url}: {error}. Check MUSTER_URL, and that `muster serve` is running."
        raise CommandFailed(message, Exit.NO_ACCESS) from None


@contextmanager
def from_environment() -> Iterator[Client]:
    settings = Settings()
    token = settings.bearer_token()
    if not settings.url or not token:
        missing = "MUSTER_TOKEN" if settings.url else "MUSTER_URL"
        raise CommandFailed(f"{missing} is not set. `muster serve` says what to set it to.", Exit.NO_ACCESS)
    with connect(settings.url, token) as client:
        yield client


def _segment(text: str) -> str:
    if "/" in text or text in (".", ".."):
        message = f"{text!r} is not a name. Give the name alone, and its namespace with -n."
        raise CommandFailed(message, Exit.BAD_INPUT)
    return quote(text, safe="", errors="replace")


def _path(kind: Kind, key: Key) -> str:
    if not key.name or (kind.namespaced and not key.namespace):
        raise CommandFailed("A name or namespace is empty.", Exit.BAD_INPUT)
    return f"{collection_path(kind, _segment(key.namespace))}/{_segment(key.name)}"


def _events(response: httpx.Response) -> Iterator[Body]:
    # Not iter_lines(), which also splits at the Unicode line separators that JSON strings may hold.
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from map(json.loads, lines)


def _raise_for(response: httpx.Response) -> None:
    media_type = response.headers.get("content-type", "").partition(";")[0]
    if response.is_success and media_type in ("", "application/json", "application/x-ndjson"):
        return
    if media_type != "application/problem+json":
        message = f"{response.url} answered {response.status_code}, and not as Muster does. Check MUSTER_URL."
        raise CommandFailed(message, Exit.NO_ACCESS)
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        raise CommandFailed("The server refused the token. Check MUSTER_TOKEN.", Exit.NO_ACCESS)
    raise _failure(json.loads(response.read()))


def _failure(problem: Body) -> CommandFailed:
    lines = [problem["detail"], *(f"  {error['message']}" for error in problem["errors"])]
    return CommandFailed("\n".join(lines), _EXITS.get(problem["status"], Exit.FAILED))
