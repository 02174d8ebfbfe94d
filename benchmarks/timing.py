"""Times an action."""

from collections.abc import Callable
from statistics import median
from time import perf_counter


def median_ms(action: Callable[[], object], runs: int, clock: Callable[[], float] = perf_counter) -> float:
    """The median of `runs` runs, after one more that fills the caches."""
    action()
    seconds = []
    for _ in range(runs):
        start = clock()
        action()
        seconds.append(clock() - start)
    return median(seconds) * 1000
