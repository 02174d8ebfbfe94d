"""Preemption as a transaction: the room that victims free is held for the one who needed it."""

from admission.planner import Planner
from admission.plans import Preempt, Start
from admission.queue_rules import QueueRules
from admission.state import State
from admission.tracked import Hold, Preemption, Tracked
from placement.cluster import Layer


def begin_hold(state: State, record: Tracked, plan: Preempt, now: float) -> None:
    running = [victim for victim in plan.victims if victim.started]
    state.set_hold(record, Hold(record.hold.since if record.hold else now, plan.choice, plan.grant, running))
    for victim, reason in plan.victims.items():
        if victim.started:
            victim.preemption = Preemption(record, reason)
            state.settle(victim)
        else:
            # Nobody outside has seen it get the room, so it only goes back to waiting.
            state.bouts.record(record, victim)
            victim.grant, victim.promised = None, False
            state.set_hold(victim, None)
    if plan.grant.load:
        state.agenda.short_of_nodes[plan.grant.queue] = None


def review_hold(state: State, record: Tracked, queue: QueueRules, now: float) -> None:
    """Start the holder if it can, keep its plan while that fits, else plan again or give up."""
    hold, planner = record.hold, Planner(state, record, queue)
    assert hold
    with state.books.recharged({record: None}):
        plan = planner.plan()
        if (
            not isinstance(plan, Start)
            and hold.choice
            and (grant := planner.grant_for(hold.choice, Layer.BOTH))
        ):
            plan = Start(hold.choice, grant)
        still_fits = hold.grant is not None and state.books.has_room_for(
            queue.node, hold.grant, Layer.SETTLED
        )
    if isinstance(plan, Start):
        state.promise(record, plan.grant, now)
    elif still_fits:
        state.agenda.short_of_nodes[queue.name] = None
    elif isinstance(plan, Preempt):
        _replace_plan(state, record, plan, now)
    else:
        state.set_hold(record, None)


def _replace_plan(state: State, record: Tracked, plan: Preempt, now: float) -> None:
    assert record.hold
    # The new plan counts on the evictions ordered for the old one, so they must stand.
    ordered, record.hold.victims = [victim for victim in record.hold.victims if victim.leaving], []
    begin_hold(state, record, plan, now)
    record.hold.victims[:0] = ordered
