"""Carries sightings to the ledger in batches. Nothing but a finalizer ever waits for the database."""

import asyncio
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice

from controller.follower import OBJECTS_PER_TURN, Followers
from controller.jobs.steps import EditWorkload
from controller.recording.witness import Witness
from controller.stores.port import Change
from crds.kinds import CLUSTER_QUEUE, WORKLOAD
from crds.labels import RESOURCE_IN_USE
from ledger.database import UnusableDatabase
from ledger.sightings import Sighting
from ledger.writer import Batch, LedgerWriter

log = logging.getLogger(__name__)

BATCH_SIZE = 500
GATHER_SECONDS = 0.25
HEARTBEAT_SECONDS = 30.0
LONGEST_RETRY_SECONDS = 5.0
FINALIZER_SECONDS = 600.0
MOST_UNWRITTEN = 200_000
_FAREWELL_SECONDS = 3.0
_BUSY_BATCH, _BUSY_GATHER_SECONDS = 20, 1.0


class Recorder:
    """Subscribes in its constructor."""

    def __init__(
        self, followers: Followers, writer: LedgerWriter, clock: Callable[[], float] = time.time
    ) -> None:
        self._writer, self._clock = writer, clock
        self._witness = Witness()
        self._followed = followers.of(CLUSTER_QUEUE), followers.of(WORKLOAD)
        self._early: deque[tuple[Change, float]] | None = deque()  # Until the quotas are known.
        self._unwritten: deque[Sighting] = deque()
        self._owed: Counter[str] = Counter()  # Unwritten sightings, by UID.
        self._held_since: dict[str, float] = {}
        self._has_gap = True  # Workloads may have gone without a sighting.
        self._failing = False
        self._news = asyncio.Event()
        followers.of(CLUSTER_QUEUE).subscribe(self._witness.see_queue)
        followers.of(WORKLOAD).subscribe(self._on_workload)

    @property
    def backlog(self) -> int:
        return len(self._unwritten)

    def delay_for(self, step: object) -> float | None:
        """If `step` lifts the finalizer of a Workload whose usage is unwritten: when to ask again."""
        if not isinstance(step, EditWorkload):
            return None
        metadata, edited = step.workload["metadata"], step.edit.patch.get("metadata", {})
        if "finalizers" not in edited or RESOURCE_IN_USE in (edited["finalizers"] or ()):
            return None
        if self._early is not None:
            return GATHER_SECONDS
        uid, now = metadata["uid"], time.monotonic()
        # One that is deleted as it runs holds its quota until it is gone, so waiting would stall admission.
        if uid not in self._owed or ((seen := self._witness.latest.get(uid)) and seen.is_running):
            return None
        waited = now - self._held_since.setdefault(uid, now)
        if waited >= FINALIZER_SECONDS:
            return None
        return min(max(waited, GATHER_SECONDS), LONGEST_RETRY_SECONDS)

    async def run(self) -> None:
        log.info("Recording usage in %s", self._writer.location)
        try:
            await self._catch_up()
            while True:
                self._news.clear()
                busy = len(self._unwritten) >= _BUSY_BATCH
                await self._write_all()
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._news.wait()
                await asyncio.sleep(_BUSY_GATHER_SECONDS if busy else GATHER_SECONDS)
        finally:
            await self._write_the_rest()

    def _on_workload(self, change: Change) -> None:
        if self._early is None:
            self._note(change, self._clock())
        elif change.type != "ADDED" or "status" in change.body:
            self._early.append((change, self._clock()))

    async def _catch_up(self) -> None:
        for follower in self._followed:
            await follower.synced.wait()
        early = self._early = deque(sorted(self._early or (), key=_listed_first_by_admission))
        while early:
            for _ in range(min(len(early), OBJECTS_PER_TURN)):
                self._note(*early.popleft())
            await asyncio.sleep(0)
        self._early = None

    def _note(self, change: Change, now: float) -> None:
        try:
            seen = self._witness.news_of(change, now)
        except (KeyError, TypeError, ValueError) as error:
            log.warning("Cannot read the usage of Workload %s: %r", change.body["metadata"]["name"], error)
            return
        if seen:
            self._unwritten.append(seen)
            self._owed[seen.uid] += 1
            self._news.set()

    async def _write_all(self) -> None:
        pause = GATHER_SECONDS
        while True:
            try:
                more = await self._write_batch()
            except Exception as error:  # No fault of the ledger may stop admission.
                if not self._failing:
                    log.warning(
                        "Usage is kept in memory until the ledger can be written: %s",
                        error,
                        exc_info=not isinstance(error, UnusableDatabase),
                    )
                self._failing = True
                self._shed()
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
                continue
            if self._failing:
                log.info("The ledger can be written again")
            self._failing = False
            if not more:
                return

    async def _write_batch(self) -> bool:
        """True if there is enough left for another."""
        known = self._witness.latest.keys() | self._owed.keys() if self._has_gap else None
        batch = Batch(list(islice(self._unwritten, BATCH_SIZE)), int(self._clock()), known)
        expiring = await _in_background(self._writer, batch)
        self._has_gap = False
        self._drop_oldest(len(batch.sightings))
        return expiring or len(batch.sightings) == BATCH_SIZE

    def _shed(self) -> None:
        if (excess := len(self._unwritten) - MOST_UNWRITTEN) > 0:
            log.error("The ledger has been down too long; %d changes to runs are lost", excess)
            self._drop_oldest(excess)
            self._has_gap = True

    def _drop_oldest(self, count: int) -> None:
        for _ in range(count):
            uid = self._unwritten.popleft().uid
            self._owed[uid] -= 1
            if not self._owed[uid]:
                del self._owed[uid]
                self._held_since.pop(uid, None)

    async def _write_the_rest(self) -> None:
        try:
            async with asyncio.timeout(_FAREWELL_SECONDS):
                while self._early is None and await self._write_batch() and self._unwritten:
                    pass
        except (TimeoutError, UnusableDatabase):
            log.warning("Stopping with %d changes to runs not in the ledger", len(self._unwritten))
        else:
            self._writer.close()


def _listed_first_by_admission(entry: tuple[Change, float]) -> tuple[bool, str]:
    """Those that were admitted first are the likeliest to have had their queue's own quota."""
    change = entry[0]
    if change.type != "ADDED":
        return True, ""
    conditions = (change.body["status"] or {}).get("conditions") or ()
    return False, next((c.get("lastTransitionTime", "") for c in conditions if c["type"] == "Admitted"), "")


async def _in_background(writer: LedgerWriter, batch: Batch) -> bool:
    """Not on an executor, whose threads the process must wait for: a database that hangs would keep it."""
    result: Future[bool] = Future()
    result.set_running_or_notify_cancel()

    def write() -> None:
        try:
            result.set_result(writer.write(batch))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=write, name="ledger", daemon=True).start()
    return await asyncio.wrap_future(result)
