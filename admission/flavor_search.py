"""Choices of flavors for a Workload, the one that the queue's `flavorFungibility` prefers first."""

from collections.abc import Callable, Iterator
from itertools import islice

from admission.flavors import Menu, Slot
from admission.plans import Choice, Pick, Verdict
from admission.queue_rules import Flavor
from crds.queues import FlavorFungibility
from quota.tree import Pair

Judge = Callable[[Pair, int], tuple[Verdict, int]]
"""The verdict on an amount of one pair, and the borrow level at which it would be had."""

MAX_CHOICES = 256
MAX_STEPS = 4096


class FlavorSearch:
    def __init__(self, menu: Menu, counts: tuple[int, ...], policy: FlavorFungibility, judge: Judge) -> None:
        self._slots, self._counts, self._policy, self._judge = menu.slots, counts, policy, judge
        self._steps = 0
        self.dead_end: Choice | None = None
        """The first choice that reached a slot in which no flavor fits."""

    def choices(self) -> Iterator[Choice]:
        """Depth first, so the first is the greedy choice and the rest revise its latest picks first."""
        return islice(self._completions(Choice(self._counts)), MAX_CHOICES)

    def _completions(self, so_far: Choice) -> Iterator[Choice]:
        if len(so_far.picks) == len(self._slots):
            yield so_far
            return
        for pick in self._in_order_of_preference(self._slots[len(so_far.picks)], so_far):
            self._steps += 1
            extended = Choice(self._counts, (*so_far.picks, pick))
            if pick.verdict == Verdict.NO_FIT or self._steps > MAX_STEPS:
                self.dead_end = self.dead_end or extended
                return
            yield from self._completions(extended)

    def _in_order_of_preference(self, slot: Slot, so_far: Choice) -> Iterator[Pick]:
        passed_over = []
        requests = slot.requests(self._counts)
        for flavor in slot.flavors:
            pick = self._pick(slot, flavor, requests, so_far)
            if self._ends_the_scan(pick):
                yield pick
            else:
                passed_over.append(pick)
        yield from sorted(passed_over, key=self._worse)

    def _pick(self, slot: Slot, flavor: Flavor, requests: dict[str, int], so_far: Choice) -> Pick:
        verdict, borrow_level = Verdict.FIT, 0
        for resource, amount in requests.items():
            pair = Pair(flavor.name, resource)
            of_pair, level = self._judge(pair, amount + so_far.usage.get(pair, 0))
            verdict, borrow_level = min(verdict, of_pair), max(borrow_level, level)
            if verdict == Verdict.NO_FIT:
                break
        return Pick(slot, flavor, verdict, borrow_level)

    def _ends_the_scan(self, pick: Pick) -> bool:
        if pick.verdict <= Verdict.NO_VICTIMS:
            return False
        if pick.verdict != Verdict.FIT and self._policy.when_can_preempt == "TryNextFlavor":
            return False
        return not pick.borrow_level or self._policy.when_can_borrow == "MayStopSearch"

    def _worse(self, pick: Pick) -> tuple[int, ...]:
        unusable = max(0, Verdict.PREEMPT - pick.verdict)
        if self._policy.preference == "PreemptionOverBorrowing":
            return unusable, pick.borrow_level, -pick.verdict
        return unusable, -pick.verdict, pick.borrow_level
