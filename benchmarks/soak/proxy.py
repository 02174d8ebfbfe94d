"""A loopback proxy in front of an API server, which fails requests on demand.

It has a thread of its own. Its public methods are for any other thread.
"""

import asyncio
import ssl
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
from aiohttp import web
from yarl import URL

from benchmarks.soak.calls import Call, Where, everything
from benchmarks.soak.streams import Stream, refusal
from cli.sandbox.plane import Plane, kubeconfig_text

T = TypeVar("T")
Forward = Callable[[], Awaitable[web.StreamResponse]]
Effect = Callable[[Forward], Awaitable[web.StreamResponse]]

_PASSED_ON = ("Authorization", "Content-Type", "Accept", "User-Agent")


@dataclass(eq=False, slots=True)
class Rule:
    where: Where
    effect: Effect
    lift: Callable[[], object]
    """Ends the fault before its block does."""
    hits: int = 0


class Proxy:
    """Serves during a `with` block. It adds no credentials: each client brings its own."""

    def __init__(self, plane: Plane) -> None:
        self.upstream = plane.server
        self.calls: list[Call] = []
        self._plane = plane
        self._rules: list[Rule] = []
        self._lags: list[tuple[Where, float]] = []
        self._streams: set[Stream] = set()
        self._late_writes: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._run(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def kubeconfig(self, token: str, namespace: str = "default") -> Path:
        file = self._plane.folder / f"kubeconfig-{URL(self.server).port}"
        cluster = {"server": self.server, "certificate-authority": str(self._plane.certificate)}
        file.touch(mode=0o600)
        file.write_text(kubeconfig_text(cluster, {"token": token}, namespace))
        return file

    def refusing(self, code: int, where: Where) -> AbstractContextManager[Rule]:
        """Answer with this status, and pass nothing on. Open watches stay open."""

        async def refuse(_: Forward) -> web.Response:
            return refusal(code)

        return self._applying(where, refuse)

    def losing_answers(self, where: Where) -> AbstractContextManager[Rule]:
        """Pass the request on, and drop the connection when its answer comes. Not for watches."""

        async def lose(forward: Forward) -> web.Response:
            await forward()
            raise ConnectionResetError

        return self._applying(where, lose)

    def landing_late(self, seconds: float, where: Where) -> AbstractContextManager[Rule]:
        """Answer 504 at once, and pass the request on after `seconds`. Not for watches."""

        async def land(forward: Forward) -> None:
            await asyncio.sleep(seconds)
            with suppress(aiohttp.ClientError):
                await forward()

        async def time_out(forward: Forward) -> web.Response:
            self._late_writes.add(task := asyncio.create_task(land(forward)))
            task.add_done_callback(self._late_writes.discard)
            return refusal(504)

        return self._applying(where, time_out)

    def holding(self, where: Where) -> AbstractContextManager[Rule]:
        """Keep requests back until the block ends. One whose client gives up is never passed on."""
        released = asyncio.Event()

        async def hold(forward: Forward) -> web.StreamResponse:
            await released.wait()
            return await forward()

        return self._applying(where, hold, released.set)

    @contextmanager
    def lagging(self, seconds: float, where: Where = everything) -> Iterator[None]:
        """Watches deliver, in order, each event that comes during the block `seconds` late."""
        self._lags.append((where, seconds))
        try:
            yield
        finally:
            self._lags.remove((where, seconds))

    def silence_watches(self, where: Where = everything) -> list[Stream]:
        """Those that are open stay open, and never deliver again."""
        return self._run(self._strike(where, Stream.silence))

    def expire_watches(self, where: Where = everything) -> list[Stream]:
        """Those that are open end with an ERROR event of code 410."""
        return self._run(self._strike(where, Stream.expire))

    def cut_watches(self, where: Where = everything) -> list[Stream]:
        return self._run(self._strike(where, Stream.cut))

    def seen(self, where: Where, since: float = 0.0) -> list[Call]:
        return [call for call in self.calls if call.at >= since and where(call)]

    @contextmanager
    def _applying(
        self, where: Where, effect: Effect, at_end: Callable[[], None] | None = None
    ) -> Iterator[Rule]:
        def lift() -> None:
            self._rules = [each for each in self._rules if each is not rule]
            if at_end:
                self._loop.call_soon_threadsafe(at_end)

        self._rules = [*self._rules, rule := Rule(where, effect, lift)]
        try:
            yield rule
        finally:
            lift()

    async def _strike(self, where: Where, blow: Callable[[Stream], None]) -> list[Stream]:
        struck = [stream for stream in self._streams if where(stream.call)]
        for stream in struck:
            blow(stream)
        return struck

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _open(self) -> None:
        trusting = ssl.create_default_context(cafile=self._plane.certificate)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trusting),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding"],
        )
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(self._plane.certificate, self._plane.folder / "server.key")
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=serving).start()
        self.server = f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _close(self) -> None:
        for task in self._late_writes:
            task.cancel()
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            body = await request.read()
            self.calls.append(call := Call.of(request.method, request.rel_url, body))
            forward = partial(self._forward, request, body, call)
            for rule in self._rules:
                if rule.where(call):
                    rule.hits += 1
                    return await rule.effect(forward)
            return await forward()
        except (aiohttp.ClientError, ConnectionError):
            # What a client sees of a server that is gone is a broken connection, not a status.
            if request.transport:
                request.transport.abort()
            return web.Response()

    async def _forward(self, request: web.BaseRequest, body: bytes, call: Call) -> web.StreamResponse:
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        url = URL(self.upstream + request.raw_path, encoded=True)
        async with self._session.request(request.method, url, data=body or None, headers=headers) as answer:
            call.status = answer.status
            if call.verb == "write" and answer.ok:
                call.stored_at = time.monotonic()
            if call.verb == "watch" and answer.ok:
                self._streams.add(stream := Stream(call, partial(self._lag_of, call)))
                try:
                    return await stream.relay(answer, request)
                finally:
                    self._streams.remove(stream)
            kept = {n: answer.headers[n] for n in ("Content-Type", "Retry-After") if n in answer.headers}
            return web.Response(status=answer.status, body=await answer.read(), headers=kept)

    def _lag_of(self, call: Call) -> float:
        return sum(seconds for where, seconds in tuple(self._lags) if where(call))
