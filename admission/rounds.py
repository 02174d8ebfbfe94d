"""A pass: rounds in which each queue of a changed tree puts its head forward, until nothing moves."""

from contextlib import ExitStack

from admission.holds import begin_hold, review_hold
from admission.planner import Planner
from admission.plans import Blocked, Preempt, Start, Verdict, charges_after
from admission.searches import SearchPending
from admission.siting import shortage_on_idle_nodes
from admission.state import State
from admission.tracked import NO_CHARGE
from admission.turns import Nominee, lowest_share_first, owners_first
from crds.kinds import Key
from placement.cluster import Layer
from quota.tree import Amounts, QuotaNode

QUEUES_PER_ROUND = 256


def run_pass(state: State, now: float, budget: int) -> None:
    """Stops after about `budget` plans, and leaves the rest on the agenda."""
    while budget > 0 and has_work(state):
        budget -= _wake_freed_trees(state, now)
        roots = _take_stirred_trees(state)
        this_round = _Round(state, now)
        budget -= this_round.play(roots)
        for root in roots:
            if root in this_round.moved or (this_round.moved and root in this_round.passed_over):
                state.agenda.stirred[root.queues[0].name] = None
            else:
                _close(state, root)


def has_work(state: State) -> bool:
    return bool(state.agenda.freed or state.agenda.stirred) and not state.unready


def _wake_freed_trees(state: State, now: float) -> int:
    freed, state.agenda.freed = state.agenda.freed, {}
    queues = state.catalog.forest.queues
    holders = []
    for root in dict.fromkeys(queues[name].root for name in freed if name in queues):
        state.agenda.stirred[root.queues[0].name] = None
        for node in root.queues:
            if line := state.lines.get(node.name):
                line.wake()
                holders += [
                    (holder.grant is not None, holder.hold.since, holder.rank, holder)
                    for holder in line.holders
                    if holder.hold
                ]
    for *_, holder in sorted(holders):
        if holder.hold is None or holder.queue is None:
            continue
        if state.unready:
            state.agenda.freed[holder.queue] = None
        else:
            review_hold(state, holder, state.catalog.rules[holder.queue], now)
    return len(holders)


def _take_stirred_trees(state: State) -> list[QuotaNode]:
    roots: dict[QuotaNode, None] = {}
    size = 0
    for name in list(state.agenda.stirred):
        root = node.root if (node := state.catalog.forest.queues.get(name)) else None
        if root and root not in roots:
            if size >= QUEUES_PER_ROUND:
                continue
            roots[root] = None
            size += len(root.queues)
        del state.agenda.stirred[name]
    return list(roots)


def _close(state: State, root: QuotaNode) -> None:
    """Nothing moves in this tree. If it has new admissions, those who lacked victims look once more."""
    names = [node.name for node in root.queues]
    grown = not state.agenda.grown.isdisjoint(names)
    state.agenda.grown.difference_update(names)
    for name in names:
        if (line := state.lines.get(name)) and (line.batches or line.holders):
            state.agenda.reasons_outdated[name] = None
            if grown and line.wake_hopeful():
                state.agenda.stirred[name] = None


class _Round:
    """All heads are planned against the same books, and then served in turn."""

    def __init__(self, state: State, now: float) -> None:
        self._state, self._now = state, now
        self._kept_shares = ExitStack()
        self._keeper: dict[QuotaNode, Key] = {}
        self.moved: set[QuotaNode] = set()
        self.passed_over: set[QuotaNode] = set()

    def play(self, roots: list[QuotaNode]) -> int:
        state = self._state
        nominees = [nominee for root in roots for node in root.queues if (nominee := self._nominate(node))]
        fair = state.configuration.fair_sharing is not None
        with self._kept_shares:
            for nominee in (
                lowest_share_first(nominees, state.books.settled) if fair else owners_first(nominees)
            ):
                self._serve(nominee)
        return len(nominees)

    def _nominate(self, node: QuotaNode) -> Nominee | None:
        state = self._state
        if (line := state.lines.get(node.name)) is None or not line.batches:
            return None
        queue = state.catalog.rules[node.name]
        head = line.head(queue.strict, state.local_usage_in(queue))
        return Nominee(head, queue, Planner(state, head, queue).plan()) if head else None

    def _serve(self, nominee: Nominee) -> None:
        plan, root = nominee.plan, nominee.queue.node.root
        if isinstance(plan, Blocked):
            self._set_aside(nominee, plan)
            return
        if self._state.sharing.rival_of(nominee.record):
            self._set_aside(nominee, Blocked(plan.choice, plan.choice.counts))
            return
        if self._state.unready or (
            self._start(nominee, plan) if isinstance(plan, Start) else self._preempt(nominee, plan)
        ):
            self.moved.add(root)
        else:
            self.passed_over.add(root)
            self._state.lines[nominee.queue.name].yields_to = self._keeper.get(root)

    def _start(self, nominee: Nominee, plan: Start) -> bool:
        state, grant = self._state, plan.grant
        if not state.books.has_room_for(nominee.queue.node, grant, Layer.BOTH):
            # Heads that were planned together tend to want the same nodes, while others would do.
            try:
                elsewhere = Planner(state, nominee.record, nominee.queue).grant_for(plan.choice, Layer.BOTH)
            except SearchPending:
                return False
            if elsewhere is None:
                return False
            grant = elsewhere
        state.promise(nominee.record, grant, self._now)
        return True

    def _preempt(self, nominee: Nominee, plan: Preempt) -> bool:
        state = self._state
        if not all(victim.charge.settled and not victim.preemption for victim in plan.victims):
            return False
        with state.books.recharged(dict.fromkeys(plan.victims, NO_CHARGE)):
            homes = all(
                not loss.new_home or state.books.cluster.has_room_for(loss.new_home.load, Layer.SETTLED)
                for loss in plan.victims.values()
            )
        with state.books.recharged(charges_after(plan.victims)):
            fits = homes and state.books.has_room_for(nominee.queue.node, plan.grant, Layer.SETTLED)
        if fits:
            begin_hold(state, nominee.record, plan, self._now)
        return fits

    def _set_aside(self, nominee: Nominee, plan: Blocked) -> None:
        state, queue = self._state, nominee.queue
        if plan.node_shortages or plan.searching:
            state.agenda.short_of_nodes[queue.name] = None
        if self._keeps_its_share(nominee):
            self._kept_shares.enter_context(
                state.books.settled.supposing(queue.name, self._share_of(nominee))
            )
            self._keeper.setdefault(queue.node.root, nominee.record.key)
            if queue.strict:
                return  # It stays the head, and keeps its share in every round.
        state.lines[queue.name].park(nominee.record, queue.strict, plan.lacks_only_victims)
        self.moved.add(queue.node.root)

    def _keeps_its_share(self, nominee: Nominee) -> bool:
        queue, choice = nominee.queue, nominee.plan.choice
        can_always_reclaim = queue.spec.preemption.reclaim_within_cohort == "Any"
        if can_always_reclaim or choice.verdict in (Verdict.NO_FIT, Verdict.FIT):
            return False
        return shortage_on_idle_nodes(Planner(self._state, nominee.record, queue).sites(choice)) is None

    def _share_of(self, nominee: Nominee) -> Amounts:
        """What a blocked head keeps from later heads, who could otherwise borrow it beyond its reach."""
        node, choice, usage = nominee.queue.node, nominee.plan.choice, self._state.books.settled
        share = {}
        for pair, amount in choice.usage.items():
            most = node.ceiling(pair) if choice.borrow_level else node.quota[pair]
            share[pair] = amount if most is None else max(0, min(amount, most - usage.used(node, pair)))
        return share
