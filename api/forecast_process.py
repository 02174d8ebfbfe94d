"""Runs forecasts in another process: on a thread they would share the interpreter's lock with admission."""

import os
import sys
from collections.abc import Callable
from typing import TypeVar

from anyio import fail_after, to_process

from simulator.forecast import SECONDS
from simulator.forecast_copy import OutOfTime

Result = TypeVar("Result")

_NICENESS = 10
# A forecast stops by itself, but only between steps.
_KILLED_AFTER = 3 * SECONDS


async def compute(forecast: Callable[[], Result]) -> Result:
    """Raises OutOfTime. The process is kept for the next forecast, and ends with its parent."""
    try:
        with fail_after(_KILLED_AFTER):
            return await to_process.run_sync(_at_low_priority, forecast, cancellable=True)
    except TimeoutError:
        raise OutOfTime from None


def _at_low_priority(forecast: Callable[[], Result]) -> Result:
    if sys.platform != "win32":
        os.nice(max(0, _NICENESS - os.nice(0)))
    return forecast()
