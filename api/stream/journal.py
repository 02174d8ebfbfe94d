"""The latest events, numbered, in one buffer that all readers share."""

import asyncio
import secrets
import time
from collections import deque
from itertools import islice
from typing import Literal, NamedTuple

from crds.kinds import Body, Kind

KEPT_EVENTS = 20_000


class Entry(NamedTuple):
    number: int
    at: float
    event: Literal["workload", "queue", "nodes"]
    kind: Kind
    """Whoever may list this kind in the `namespace` of the data may have the event."""
    data: Body


class Journal:
    """A reader holds only a number, so a slow one costs no memory: it finds that its place is gone."""

    def __init__(self, kept: int = KEPT_EVENTS) -> None:
        self.latest = 0
        self._life = secrets.token_hex(6)
        self._entries: deque[Entry] = deque(maxlen=kept)
        self._grown = asyncio.Event()

    def add(self, event: Literal["workload", "queue", "nodes"], kind: Kind, data: Body) -> None:
        self.latest += 1
        self._entries.append(Entry(self.latest, time.time(), event, kind, data))
        self._grown.set()

    def id_of(self, number: int) -> str:
        return f"{self._life}-{number}"

    def number_of(self, event_id: str) -> int | None:
        """None unless this process gave out the id."""
        life, _, digits = event_id.partition("-")
        ours = life == self._life and digits.isascii() and digits.isdigit() and len(digits) < 20
        return int(digits) if ours and int(digits) <= self.latest else None

    def after(self, number: int, limit: int) -> list[Entry] | None:
        """None if some of what followed is no longer kept."""
        missed = self.latest - number
        if missed > len(self._entries):
            return None
        return list(islice(reversed(self._entries), max(0, missed - limit), missed))[::-1]

    async def grown_past(self, number: int) -> None:
        while self.latest <= number:
            self._grown.clear()
            await self._grown.wait()
