"""Decides what one waiting Workload could do: quota, flavors, nodes and victims together. Changes nothing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from admission.flavor_search import FlavorSearch
from admission.flavors import Menu, menu_for
from admission.grants import Grant
from admission.plans import Blocked, Choice, Plan, Preempt, Start, Verdict, Victims
from admission.preemption.candidates import Claim, may_preempt, may_preempt_to_borrow, policy_allows
from admission.preemption.classic import classic_victims
from admission.preemption.fair import fair_victims
from admission.preemption.reversal import avenger_of
from admission.queue_rules import QueueRules
from admission.reasons import NodeShortage
from admission.siting import Siting
from admission.state import State
from admission.tracked import Charge, Tracked
from placement.cluster import Layer
from quota.tree import Amounts, Pair


class Planner:
    def __init__(self, state: State, record: Tracked, queue: QueueRules, look_ahead: bool = True) -> None:
        self._look_ahead = look_ahead
        self._spared: set[Tracked] = set()
        self._state, self._books, self._record, self._queue = state, state.books, record, queue
        self._verdicts: dict[tuple[Pair, int], tuple[Verdict, int]] = {}
        self._node_shortages: dict[str, NodeShortage] = {}

    @property
    def menu(self) -> Menu:
        strategy = self._state.configuration.resources.quota_check_strategy
        return menu_for(self._record.demand, self._queue, ignore_undeclared=strategy == "IgnoreUndeclared")

    def plan(self) -> Plan:
        counts = self._record.demand.counts
        if self.menu.refusal:
            return Blocked(Choice(counts))
        plan = self._plan_for(counts)
        return self._partial_plan(plan) if isinstance(plan, Blocked) else plan

    def grant_for(self, choice: Choice, layers: Layer) -> Grant | None:
        """The choice made real, if quota and nodes both have room in these layers."""
        if not self._books.fits(self._queue.node, choice.usage, layers):
            return None
        return self._placed(self._siting(choice), layers)

    def fits_idle_nodes(self, choice: Choice) -> bool:
        return self._placed(self._siting(choice), Layer.IDLE) is not None

    @contextmanager
    def without(self, victims: Victims) -> Iterator[None]:
        with ExitStack() as stack:
            for victim in victims:
                assert victim.charge
                stack.enter_context(self._books.supposing(Charge(victim.charge.grant, Layer.SETTLED), -1))
            yield

    def _plan_for(self, counts: tuple[int, ...]) -> Plan:
        policy = self._queue.spec.flavor_fungibility
        search = FlavorSearch(self.menu, counts, policy, self._judge)
        first: Choice | None = None
        needing_victims: list[Choice] = []
        for choice in search.choices():
            is_first, first = first is None and not search.dead_end, first or search.dead_end or choice
            if grant := self.grant_for(choice, Layer.BOTH):
                return Start(choice, grant)
            # The policy has spoken only for the greedy choice. Among the others, room that is free wins.
            if is_first and (choice.verdict != Verdict.FIT or policy.when_can_preempt == "MayStopSearch"):
                if plan := self._preemption(choice):
                    return plan
            else:
                needing_victims.append(choice)
        for choice in needing_victims:
            if plan := self._preemption(choice):
                return plan
        hopeful = first is not None and may_preempt(self._queue)
        return Blocked(
            first or search.dead_end or Choice(counts), tuple(self._node_shortages.values()), hopeful
        )

    def _partial_plan(self, whole: Blocked) -> Plan:
        """The largest count from `minCount` up that can start or preempt."""
        demand = self._record.demand
        index = next((i for i, pod_set in enumerate(demand.pod_sets) if pod_set.min_count), None)
        if index is None:
            return whole
        pod_set, best, hopeful = demand.pod_sets[index], None, whole.lacks_only_victims
        step = pod_set.pods.slices[0].size if pod_set.pods.slices else 1
        low, high = -(-(pod_set.min_count or 1) // step), (pod_set.pods.count - 1) // step
        while low <= high:
            middle = (low + high) // 2
            plan = self._plan_for((*demand.counts[:index], middle * step, *demand.counts[index + 1 :]))
            if isinstance(plan, Blocked):
                high, hopeful = middle - 1, hopeful or plan.lacks_only_victims
            else:
                low, best = middle + 1, plan
        return best or Blocked(whole.choice, tuple(self._node_shortages.values()), hopeful)

    def _judge(self, pair: Pair, amount: int) -> tuple[Verdict, int]:
        if (pair, amount) not in self._verdicts:
            self._verdicts[pair, amount] = self._verdict(pair, amount)
        return self._verdicts[pair, amount]

    def _verdict(self, pair: Pair, amount: int) -> tuple[Verdict, int]:
        node, settled = self._queue.node, self._books.settled
        owner = settled.lowest_with_room(node, {pair: amount}) or node.root
        if amount <= self._books.available(node, pair):
            return Verdict.FIT, owner.height
        if amount > node.potential(pair):
            return Verdict.NO_FIT, 0
        entitled = (
            amount <= node.quota[pair] or owner.parent or may_preempt_to_borrow(self._state, self._queue)
        )
        if not entitled and not self._record.hold:
            return Verdict.NO_FIT, owner.height
        victims = self._victims({pair: amount})
        if victims is None:
            return Verdict.NO_VICTIMS, owner.height
        with self.without(victims):
            level = settled.borrow_level(node, pair, amount)
        own = any(victim.queue == node.name for victim in victims)
        return Verdict.PREEMPT if own else Verdict.RECLAIM, level

    def _preemption(self, choice: Choice) -> Preempt | None:
        if not may_preempt(self._queue):
            return None
        siting = self._siting(choice)
        while (victims := self._victims(choice.usage, siting if siting.sites else None)) is not None:
            with self.without(victims):
                grant = self.grant_for(choice, Layer.SETTLED)
            if grant is None:
                break
            plan = Preempt(choice, grant, victims)
            avenger = avenger_of(self._state, self._record, plan, _plan_once) if self._look_ahead else None
            if avenger is None:
                return plan
            self._spared.add(avenger)
        return None

    def _victims(self, usage: Amounts, siting: Siting | None = None) -> Victims | None:
        def placeable() -> bool:
            return siting is None or self._placed(siting, Layer.SETTLED) is not None

        node = self._queue.node
        contested = [
            pair for pair, amount in usage.items() if amount > self._books.settled.available(node, pair)
        ]
        if siting and not placeable():
            placed = {site.flavor.name for site in siting.sites}
            contested += (pair for pair, amount in usage.items() if amount and pair.flavor in placed)
        elif not contested:
            return {} if self._may_claim_room_being_cleared(usage) else None
        search: Callable[[State, Claim, Callable[[], bool]], Victims | None]
        search = fair_victims if self._state.configuration.fair_sharing else classic_victims
        return search(
            self._state, Claim(self._record, self._queue, usage, set(contested), self._spared), placeable
        )

    def _may_claim_room_being_cleared(self, usage: Amounts) -> bool:
        """Only one that could have ordered those evictions itself goes ahead of the others who wait."""
        if self._record.hold:
            return True
        node, forest = self._queue.node, self._state.catalog.forest
        owns = self._books.settled.lowest_with_room(node, usage) not in (None, node.root)
        reaches_others = owns or may_preempt_to_borrow(self._state, self._queue)
        return any(
            (theirs is node or (reaches_others and theirs.root is node.root))
            and policy_allows(self._record, self._queue, leaver)
            for leaver in self._books.leaving
            if (theirs := forest.queues.get(leaver.queue or ""))
        )

    def _placed(self, siting: Siting, layers: Layer) -> Grant | None:
        outcome = siting.grant(layers)
        if isinstance(outcome, Grant):
            return outcome
        self._node_shortages.setdefault(outcome.flavor, outcome)
        return None

    def _siting(self, choice: Choice) -> Siting:
        return Siting(self._books, self._queue.name, self._record.demand, choice)


def _plan_once(state: State, record: Tracked, queue: QueueRules) -> Plan:
    return Planner(state, record, queue, look_ahead=False).plan()
