"""Wait for something to come true, without sleeping for a fixed time."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

POLL_PERIOD = 0.02


def eventually(check: Callable[[], Any], timeout: float = 30) -> Any:
    """Call `check` until it returns something true, and return that. A failed assertion counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return _require(check(), check, timeout)
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(5 * POLL_PERIOD)


async def eventually_async(check: Callable[[], Any], seconds: float = 30) -> Any:
    """As `eventually`, but lets the event loop run. `check` may return an awaitable."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            return _require(await result if inspect.isawaitable(result) else result, check, seconds)
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(POLL_PERIOD)


def _require(result: Any, check: Callable[[], Any], seconds: float) -> Any:
    if not result:
        raise AssertionError(f"{getattr(check, '__name__', check)} still gave {result!r} after {seconds:g} s")
    return result
