"""Following a kind of job whose CRD may come late, or never, and which Muster may not be allowed to read."""

import asyncio
import logging
from collections.abc import Callable

from controller.follower import Follower
from controller.stores.port import Change, Rejected, Store, StoreError
from crds.kinds import Kind

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 20.0


async def follow_once_served(store: Store, kind: Kind, observe: Callable[[Change], None]) -> None:
    """The follower is not a shared one, so admission never waits for it."""
    pause, warned = _FIRST_PAUSE, False
    while True:
        try:
            await store.list(kind)
            break
        except StoreError as error:
            if isinstance(error, Rejected) and not warned:
                warned = True
                log.warning("No %s are queued until Muster may list them: %s", kind.plural, error)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    follower = Follower(store, kind)
    follower.subscribe(observe)
    await follower.run()
