"""Foresees a preemption that its victim would at once undo, leaving two evictions and nothing gained."""

from collections.abc import Callable

from admission.plans import Plan, Preempt
from admission.queue_rules import QueueRules
from admission.state import State
from admission.tracked import Charge, Tracked
from placement.cluster import Layer

Planning = Callable[[State, Tracked, QueueRules], Plan]


def avenger_of(state: State, preemptor: Tracked, plan: Preempt, planning: Planning) -> Tracked | None:
    """A victim that, back in its queue, would take the same flavors back by evicting the preemptor."""
    flavors = {victim: victim.charge.grant.flavors for victim in plan.victims if victim.charge}
    afterwards: dict[Tracked, Charge | None] = dict.fromkeys(plan.victims)
    afterwards[preemptor] = Charge(plan.grant, Layer.SETTLED)
    with state.books.recharged(afterwards):
        if not state.books.settled.borrows(state.catalog.forest.queues[plan.grant.queue], plan.grant.usage):
            return None
        for victim in plan.victims:
            queue = state.catalog.rules[victim.queue or ""]
            if queue.name != plan.grant.queue and _gets_a_turn(state, victim, queue):
                reply = planning(state, victim, queue)
                if (
                    isinstance(reply, Preempt)
                    and preemptor in reply.victims
                    and reply.grant.flavors == flavors[victim]
                ):
                    return victim
    return None


def _gets_a_turn(state: State, victim: Tracked, queue: QueueRules) -> bool:
    if queue.inactive:
        return False
    head = state.lines[queue.name].strict_head(state.local_usage_in(queue)) if queue.strict else None
    return head is None or victim.rank < head.rank
