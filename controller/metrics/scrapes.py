"""Answers Prometheus. Anyone who reaches the port may ask, so the cost to admission is capped."""

import asyncio
import time
from collections.abc import Callable

from controller.core import Controller
from controller.metrics.exposition import Exposition
from controller.metrics.gauges import queue_readings

REST_PER_SECOND_OF_WORK = 4


class Scrapes:
    def __init__(self, controller: Controller, is_ready: Callable[[], bool], replica_role: str) -> None:
        self._controller, self._is_ready, self._role = controller, is_ready, replica_role
        self._latest: asyncio.Task[bytes] | None = None
        self._rested_at = 0.0

    async def text(self) -> bytes:
        """Those who ask at the same time share one answer."""
        if self._latest is None or self._latest.done():
            self._latest = asyncio.create_task(self._render())
        return await asyncio.shield(self._latest)

    async def _render(self) -> bytes:
        await asyncio.sleep(self._rested_at - time.monotonic())
        controller, began = self._controller, time.monotonic()
        loaded = controller.ready.is_set()
        readings = await controller.read(lambda engine: list(queue_readings(engine.state))) if loaded else []
        readings += [("muster_ready", (), self._is_ready()), ("muster_write_backlog", (), controller.backlog)]
        text = await asyncio.to_thread(Exposition(controller.counters.registry, readings, self._role).render)
        now = time.monotonic()
        self._rested_at = now + REST_PER_SECOND_OF_WORK * (now - began)
        return text
