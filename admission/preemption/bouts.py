"""The guarantee that evictions stop.

Quota policies can go round in a circle, each eviction lawful on its own, and `reversal` foresees only
the shortest circles. So between two outside changes
to a cohort tree, a Workload may displace any one other Workload only once. There are only so many pairs.
"""

from collections import defaultdict

from admission.tracked import Tracked


class Bouts:
    def __init__(self) -> None:
        self._by_queue: defaultdict[str | None, set[tuple[str, str]]] = defaultdict(set)

    def record(self, winner: Tracked, loser: Tracked) -> None:
        self._by_queue[winner.queue].add((winner.rank.uid, loser.rank.uid))

    def is_rematch(self, preemptor: Tracked, victim: Tracked) -> bool:
        return (preemptor.rank.uid, victim.rank.uid) in self._by_queue.get(preemptor.queue, ())

    def __bool__(self) -> bool:
        return bool(self._by_queue)

    def forget(self, queue: str) -> None:
        self._by_queue.pop(queue, None)
