"""Whether admissions come so thick that bookkeeping would take the API server's time from them."""

from collections import deque
from collections.abc import Callable

from controller.writer import CONCURRENT_WRITES

RACING_DECISIONS_PER_SECOND = 16
# Lower and longer, or a lull would let reasons in, which would slow admission and so prolong the lull.
HURRIED_DECISIONS, HURRIED_SECONDS = 18, 3


class Pace:
    def __init__(self) -> None:
        self._decided_at: deque[float] = deque([0.0] * HURRIED_DECISIONS, maxlen=HURRIED_DECISIONS)
        self._backlog = 0
        self.jobs_backlog: Callable[[], int] = lambda: 0
        """Jobs that wait for their Workload or their start."""

    def note(self, now: float, decisions: int, backlog: int) -> None:
        self._decided_at.extend([now] * min(decisions, HURRIED_DECISIONS))
        self._backlog = backlog

    def is_racing(self, now: float) -> bool:
        """Then a moment's delay is small beside the wait for the API server."""
        return 0 <= now - self._decided_at[-RACING_DECISIONS_PER_SECOND] < 1

    def is_hurried(self, now: float) -> bool:
        # Under a steady load the backlog stays short: each admission waits for the release before it.
        if 0 <= now - self._decided_at[0] < HURRIED_SECONDS:
            return True
        return max(self._backlog, self.jobs_backlog()) >= CONCURRENT_WRITES
