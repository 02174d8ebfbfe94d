"""The record of who changed what."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from api.edits import Edit

log = logging.getLogger(__name__)


class Audit:
    @asynccontextmanager
    async def recording(self, who: str, action: str, edits: Sequence[Edit]) -> AsyncIterator[list[Edit]]:
        """Wraps the writes of a change. The block adds each edit to the list as it was stored."""
        stored: list[Edit] = []
        try:
            yield stored
        finally:
            for edit in stored:
                log.info("%s: %s on %s %s", who, action, edit.kind.name, edit.key)
