"""Watching a cluster's jobs, from a thread of their own."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from controller.stores.port import Change, StoreError
from crds.kinds import JOB, Kind

_STOP_SECONDS = 5.0


class JobWatchEnded(StoreError):
    """Jobs are no longer seen, so the process must end rather than look healthy."""


async def watch_jobs(
    kubeconfig: Path | None,
    kinds: Sequence[Kind],
    observe: Callable[[Kind, Change], None],
    report: Callable[[bool], None] = lambda failing: None,
) -> None:
    """Call `observe` on this loop for each change, and `report` with whether the watch is failing.

    Runs until cancelled. Raises JobWatchEnded.

    Only built-in kinds are watched here, since kopf gives up on all kinds if it is refused one.
    """
    kinds = [kind for kind in kinds if kind == JOB]
    loop, stop = asyncio.get_running_loop(), threading.Event()
    endings: asyncio.Queue[BaseException | None] = asyncio.Queue()

    def on_loop(callback: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed: the process is ending.
            loop.call_soon_threadsafe(callback, *arguments)

    def run() -> None:
        try:
            # Imported here, so that admission does not wait for kopf to load.
            from controller.jobs.kopf_operator import run_operator

            deliver, tell = partial(on_loop, observe), partial(on_loop, report)
            asyncio.run(run_operator(kubeconfig, kinds, deliver, tell, stop))
        except BaseException as error:
            on_loop(endings.put_nowait, error)
        else:
            on_loop(endings.put_nowait, None)

    thread = threading.Thread(target=run, name="job watch", daemon=True)
    thread.start()
    try:
        cause = await endings.get()
    finally:
        stop.set()
        await asyncio.to_thread(thread.join, _STOP_SECONDS)
    watched = ", ".join(kind.plural for kind in kinds)
    raise JobWatchEnded(
        f"the watch on {watched} has ended ({cause or 'no reason was given'}); "
        "check that the API server is reachable and lets Muster list and watch them"
    ) from cause
