"""How often each caller, or address, may ask."""

import time
from collections import OrderedDict
from collections.abc import Callable

_MOST_KEYS = 10_000


class Allowances:
    """A token bucket for each key. The key that has been quiet longest is forgotten first."""

    def __init__(self, per_second: float, burst: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second, self._burst, self._clock = per_second, burst, clock
        self._left: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def wait(self, key: str) -> float:
        """Seconds until the key has something to spend. A rate of 0 is no limit."""
        return max(0, 1 - self._balance(key)) / self._per_second if self._per_second else 0

    def spend(self, key: str) -> None:
        self._left[key] = (max(0, self._balance(key) - 1), self._clock())
        self._left.move_to_end(key)
        if len(self._left) > _MOST_KEYS:
            self._left.popitem(last=False)

    def _balance(self, key: str) -> float:
        now = self._clock()
        left, counted_at = self._left.get(key, (self._burst, now))
        return min(self._burst, left + (now - counted_at) * self._per_second)
