"""Foresees a preemption that its victim would at once undo, leaving two evictions and nothing gained."""

from collections.abc import Callable

from admission.plans import Plan, Preempt, charges_after
from admission.queue_rules import QueueRules
from admission.state import State
from admission.tracked import NO_CHARGE, Charge, Tracked

Planning = Callable[[State, Tracked, QueueRules], Plan]


def avenger_of(state: State, preemptor: Tracked, plan: Preempt, planning: Planning) -> Tracked | None:
    """A victim that, back in its queue, would take the same flavors back by evicting the preemptor."""
    flavors = {v: v.lasting.flavors for v, loss in plan.victims.items() if not (loss.pods or loss.new_home)}
    if not flavors:
        return None
    afterwards = charges_after(plan.victims) | dict.fromkeys(flavors, NO_CHARGE)
    afterwards[preemptor] = Charge(None, plan.grant)
    with state.books.recharged(afterwards):
        if not state.books.settled.borrows(state.catalog.forest.queues[plan.grant.queue], plan.grant.usage):
            return None
        for victim in flavors:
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
