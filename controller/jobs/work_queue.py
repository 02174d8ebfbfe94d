"""A queue of things to look at. Each is with one worker at a time, however often it is added."""

import asyncio
from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 30.0


class WorkQueue(Generic[Item]):
    def __init__(self) -> None:
        self._ready: asyncio.Queue[Item] = asyncio.Queue()
        self._wanted: set[Item] = set()
        self._taken: set[Item] = set()
        self._timers: dict[Item, asyncio.TimerHandle] = {}
        self._delays: dict[Item, float] = {}

    def add(self, item: Item) -> None:
        if item not in self._wanted:
            self._wanted.add(item)
            if item not in self._taken:
                self._ready.put_nowait(item)

    async def take(self) -> Item:
        """The next item; hand it back with `done` or `failed`."""
        item = await self._ready.get()
        self._wanted.remove(item)
        self._taken.add(item)
        if timer := self._timers.pop(item, None):
            timer.cancel()
        return item

    def done(self, item: Item, again_in: float | None = None) -> None:
        self._delays.pop(item, None)
        self._hand_back(item, again_in)

    def failed(self, item: Item) -> None:
        """Try again, after twice as long as the last time."""
        delay = self._delays.get(item, _FIRST_RETRY_SECONDS)
        self._delays[item] = min(2 * delay, _LONGEST_RETRY_SECONDS)
        self._hand_back(item, delay)

    def _hand_back(self, item: Item, again_in: float | None) -> None:
        self._taken.remove(item)
        if item in self._wanted:
            self._ready.put_nowait(item)
        elif again_in is not None:
            self._timers[item] = asyncio.get_running_loop().call_later(again_in, self.add, item)
