"""What a starting controller makes of its ledger."""

import asyncio
from functools import partial

from controller.recording.background import in_background
from ledger.errors import RefusedDatabase, UnusableDatabase
from ledger.location import Location
from ledger.schema import verify

SERVER_PATIENCE_SECONDS = 3.0


async def refuse_unfit(ledger: Location) -> None:
    """Raises RefusedDatabase, since a controller on such a ledger would never record anything.

    One that cannot be reached is no reason to stop admitting. The recorder reports that, and waits for it.
    """
    try:
        async with asyncio.timeout(None if ledger.file else SERVER_PATIENCE_SECONDS):
            await in_background(partial(verify, ledger))
    except RefusedDatabase:
        raise
    except (UnusableDatabase, TimeoutError):
        return
