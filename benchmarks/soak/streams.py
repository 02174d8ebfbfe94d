"""What the proxy sends in the API server's place: a watch that it can disturb, and refusals."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import aiohttp
import orjson
from aiohttp import web

from benchmarks.soak.calls import Call
from crds.kinds import Body

RETRY_AFTER = 1
_LONGEST_EVENT = 2**22
_REASONS = {403: "Forbidden", 409: "Conflict", 410: "Expired", 429: "TooManyRequests", 504: "Timeout"}


class Stream:
    """One open watch."""

    def __init__(self, call: Call, lag: Callable[[], float]) -> None:
        self.call = call
        self.is_open = True
        self._lag, self._silent = lag, False
        # Each event with the time when it is due. No bytes end the stream, and None breaks it.
        self._due: asyncio.Queue[tuple[float, bytes | None]] = asyncio.Queue()

    def silence(self) -> None:
        self._silent = True

    def expire(self) -> None:
        self._due.put_nowait((0, orjson.dumps({"type": "ERROR", "object": _status(410)}) + b"\n"))
        self._due.put_nowait((0, b""))

    def cut(self) -> None:
        self._due.put_nowait((0, None))

    async def relay(self, upstream: aiohttp.ClientResponse, request: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": upstream.content_type})
        reading = asyncio.create_task(self._read(upstream))
        try:
            await response.prepare(request)
            while True:
                due, event = await self._due.get()
                await asyncio.sleep(due - time.monotonic())
                if event is None:
                    raise ConnectionResetError
                if not event:
                    return response
                await response.write(event)
        finally:
            self.is_open = False
            reading.cancel()

    async def _read(self, upstream: aiohttp.ClientResponse) -> None:
        with suppress(aiohttp.ClientError):
            while event := await upstream.content.readuntil(max_size=_LONGEST_EVENT):
                self._pass_on(event)
            self._pass_on(b"")
        self._pass_on(None)

    def _pass_on(self, event: bytes | None) -> None:
        if not self._silent:
            self._due.put_nowait((time.monotonic() + self._lag(), event))


def refusal(code: int) -> web.Response:
    headers = {"Retry-After": str(RETRY_AFTER)} if code == 429 else {}
    return web.json_response(_status(code), status=code, headers=headers)


def _status(code: int) -> Body:
    reason = _REASONS.get(code, "InternalError")
    return {"kind": "Status", "status": "Failure", "message": "by the proxy", "reason": reason, "code": code}
