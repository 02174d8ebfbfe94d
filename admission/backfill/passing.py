"""Lets other work pass a reservation only if it ends first, fits beside it, or accepts eviction."""

from collections.abc import Iterable

from admission.backfill.earliest import slot_of
from admission.backfill.reservations import Reservation, Slot, ends_in_time
from admission.grants import Grant
from admission.planner import Planner
from admission.plans import Blocked, Plan, Preempt, Start, Victims, charges_after
from admission.queue_rules import QueueRules
from admission.state import State
from admission.tracked import Tracked
from placement.cluster import Layer, Load
from quota.tree import Amounts


def plan_around_reservations(state: State, record: Tracked, queue: QueueRules) -> Plan:
    if not (state.reservations.of_queue and (ahead := _ahead_of(state, record))):
        return Planner(state, record, queue).plan()
    known = [each for each in ahead if each.slot and each.record.queue == queue.name]
    with _Keeping(state, record, known):
        plan = Planner(state, record, queue).plan()
    if isinstance(plan, Blocked) or len(known) == len(ahead):
        return plan
    ahead = [each for each in ahead if slot_of(state, each)]
    if leaves_room(state, record, plan):
        return plan
    with _Keeping(state, record, ahead, owner=not plan.choice.borrow_level):
        return Planner(state, record, queue).plan()


def leaves_room(state: State, record: Tracked, plan: Start | Preempt, grant: Grant | None = None) -> bool:
    """Whether the plan respects the reservations ahead of it, as they stand."""
    if not state.reservations.of_queue:
        return True
    ahead = [each for each in _ahead_of(state, record) if slot_of(state, each)]
    victims = plan.victims if isinstance(plan, Preempt) else {}
    with _Keeping(state, record, ahead, owner=not plan.choice.borrow_level) as kept:
        return not kept or _fits(state, grant or plan.grant, victims)


def note_start(state: State, record: Tracked, plan: Start | Preempt, grant: Grant) -> None:
    """Just before it takes the grant: any reservation that it cuts into must be worked out again."""
    victims = plan.victims if isinstance(plan, Preempt) else {}
    for each in state.reservations.of_queue.values():
        bound_by_it = each.record.queue == record.queue and _is_ahead(each, record)
        if each.slot and each.record is not record and (victims or not bound_by_it):
            with _Keeping(state, record, [each]):
                if victims or not _fits(state, grant, victims):
                    state.reservations.rethink(each)


def _fits(state: State, grant: Grant, victims: Victims) -> bool:
    with state.books.recharged(charges_after(victims)):
        return state.books.has_room_for(state.catalog.forest.queues[grant.queue], grant, Layer.SETTLED)


def _ahead_of(state: State, record: Tracked) -> list[Reservation]:
    return [each for each in state.reservations.of_queue.values() if _is_ahead(each, record)]


def _is_ahead(reservation: Reservation, record: Tracked) -> bool:
    return reservation.record.rank < record.rank


class _Keeping:
    """Puts out of a Workload's reach what it must leave alone, and tells whether there is any such thing.

    An `owner` stays within its own quota, which no other queue's reservation can keep from it.
    """

    def __init__(
        self, state: State, record: Tracked, reservations: Iterable[Reservation], owner: bool = False
    ) -> None:
        self._state, self._record, self._reservations, self._owner = state, record, reservations, owner
        self._kept: list[tuple[Load, str, Amounts]] = []

    def __enter__(self) -> bool:
        state, record, books = self._state, self._record, self._state.books
        # Only in a queue that backfills is a Workload held to the run time that it states.
        backfills = state.catalog.rules[record.queue or ""].policy.backfill.enabled
        run_time = record.timing.run_time if backfills else None
        ends_at = None if run_time is None else state.now // 1 + run_time
        for each in self._reservations:
            if (slot := each.slot) and not ends_in_time(record, each, slot, ends_at):
                keeps_quota = not self._owner or each.record.queue == record.queue
                quota = _kept_quota(state, slot) if keeps_quota else {}
                books.cluster.charge(slot.kept_on_nodes, Layer.SETTLED)
                books.settled.add(slot.grant.queue, quota)
                self._kept.append((slot.kept_on_nodes, slot.grant.queue, quota))
        return bool(self._kept)

    def __exit__(self, *_: object) -> None:
        for load, queue, quota in self._kept:
            self._state.books.cluster.release(load, Layer.SETTLED)
            self._state.books.settled.remove(queue, quota)


def _kept_quota(state: State, slot: Slot) -> Amounts:
    return slot.kept_quota(state.books.settled, state.catalog.forest.queues[slot.grant.queue])
