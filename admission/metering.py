"""Keeps a meter on each ClusterQueue whose policy needs one."""

from admission.conditions import ADMITTED, FINISHED
from admission.grants import stored_grant
from admission.meters import Meter
from admission.queue_rules import QueueRules
from admission.state import State
from crds.registry import parse_as
from crds.time_policies import QueueUse


def install_meters(state: State) -> None:
    """After the rules have changed, and the Workloads have been brought up to date."""
    former, state.meters = state.meters, {}
    stored = {
        use.name: use
        for use in sorted(
            (use for p in state.catalog.policies.values() for use in p.status.queues), key=lambda u: u.at
        )
    }
    for name, queue in state.catalog.rules.items():
        if not (queue.policy.budget or queue.policy.history):
            continue
        meter = former.get(name)
        if meter is None or (meter.budget, meter.history) != (queue.policy.budget, queue.policy.history):
            meter = _started(
                state, queue, parse_as(QueueUse, meter.checkpoint) if meter else stored.get(name)
            )
        state.meters[name] = meter


def _started(state: State, queue: QueueRules, stored: QueueUse | None) -> Meter:
    now = int(state.now)
    meter = Meter(queue.name, queue.policy, stored, now)
    for record in state.workloads.values() if stored else state.books.charged.get(queue.name, ()):
        workload, admission = record.workload, record.workload.status.admission
        if admission is None or admission.cluster_queue != queue.name or not workload.holds(ADMITTED):
            continue
        if record.admitted:
            meter.count(record, record.grant, now)
        elif (
            finished := workload.condition(FINISHED)
        ) and finished.last_transition_time > meter.counted_until:
            meter.count(record, stored_grant(admission, record.demand, state.books.cluster, None), now)
            meter.count(record, None, now)
    return meter


def queues_whose_budget_turned(state: State) -> list[str]:
    """Those that have spent their budget since the last look, or have been given a new one."""
    for meter in state.meters.values():
        if (turn := meter.next_turn) is not None and turn <= state.now:
            meter.advance(int(state.now))
    spent = {name for name, meter in state.meters.items() if meter.is_spent}
    turned, state.over_budget = spent ^ state.over_budget, spent
    return sorted(turned)
