"""Asks a ledger that replicas share whether it can be reached, and how far the leader has written it."""

import asyncio
import logging
from functools import partial

from sqlalchemy import select

from controller.recording.background import in_background
from ledger.location import Location
from ledger.schema import revision_of
from ledger.tables import RECORDED_UNTIL, counters

log = logging.getLogger(__name__)

INTERVAL = 5.0
PATIENCE = 10.0


class Progress:
    def __init__(self, location: Location) -> None:
        self._location = location
        self.reachable = True
        self.recorded_until = 0

    async def run(self) -> None:
        while True:
            reading = asyncio.create_task(in_background(partial(_recorded_until, self._location)))
            try:
                await asyncio.wait([reading], timeout=PATIENCE)
                if not reading.done():
                    self._note_failure(f"{self._location} does not answer")
                self.recorded_until, self.reachable = await reading, True
            except Exception as error:  # No fault of the ledger may stop admission.
                self._note_failure(error)
            finally:
                reading.cancel()
            await asyncio.sleep(INTERVAL)

    def _note_failure(self, reason: object) -> None:
        if self.reachable:
            log.warning("The ledger cannot be read: %s", reason)
        self.reachable = False


def _recorded_until(location: Location) -> int:
    with location.inspecting() as connection:
        if revision_of(connection, location) is None:
            return 0
        return connection.scalar(select(counters.c.value).where(counters.c.name == RECORDED_UNTIL)) or 0
