"""Evictions tried out on the books, and always taken back."""

from collections.abc import Callable
from typing import Self

from admission.books import Books
from admission.plans import Victims
from admission.preemption.candidates import Claim
from admission.tracked import Charge, Tracked
from placement.cluster import Layer


class Trial:
    def __init__(
        self, books: Books, claim: Claim, placeable: Callable[[], bool], may_borrow: bool = True
    ) -> None:
        self._books, self._claim, self._placeable = books, claim, placeable
        self.may_borrow = may_borrow
        self.victims: Victims = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for victim in self.victims:
            self._post(victim, 1)

    def evict(self, victim: Tracked, reason: str) -> None:
        self._post(victim, -1)
        self.victims[victim] = reason

    def fits(self) -> bool:
        usage, queue, wanted = self._books.settled, self._claim.queue.node, self._claim.usage
        if not self.may_borrow and usage.lowest_with_room(queue, wanted) is not queue:
            return False
        return usage.fits(queue, wanted) and self._placeable()

    def needed_victims(self) -> Victims:
        """Spare, from the most deserving back, each victim without whose room the claim still fits."""
        for victim in list(self.victims)[-2::-1]:
            self._post(victim, 1)
            if self.fits():
                del self.victims[victim]
            else:
                self._post(victim, -1)
        return dict(self.victims)

    def _post(self, victim: Tracked, sign: int) -> None:
        assert victim.charge
        self._books.post(Charge(victim.charge.grant, Layer.SETTLED), sign)
