"""Decides what one waiting Workload could do: quota, flavors, nodes and victims together. Changes nothing."""

from collections.abc import Iterator
from dataclasses import replace

from admission.flavor_search import FlavorSearch
from admission.flavors import menu_for
from admission.grants import Grant
from admission.plans import Blocked, Choice, Plan, Preempt, Start, Verdict, Victims, charges_after
from admission.preemption.candidates import (
    Claim,
    anyone_exposed,
    may_count_on_leavers,
    may_preempt,
    may_preempt_to_borrow,
)
from admission.preemption.defragmentation import moves_for
from admission.preemption.on_nodes import Cleared, cheapest_victims
from admission.preemption.passers import evict_passers, passers_of
from admission.preemption.reversal import avenger_of
from admission.preemption.rules import victims_for_quota
from admission.queue_rules import QueueRules
from admission.reasons import NodeShortage
from admission.searches import SearchPending
from admission.siting import Site, Sites, Spots, in_whole_slices, put_on_nodes, sites_for
from admission.state import State
from admission.tracked import Loss, Tracked
from placement.cluster import Layer
from placement.elastic import largest_fitting
from quota.tree import Amounts, Pair


class Planner:
    def __init__(
        self,
        state: State,
        record: Tracked,
        queue: QueueRules,
        look_ahead: bool = True,
        thorough: bool = False,
    ) -> None:
        """A `thorough` plan tries the nodes even where quota has decided, to name all that lacks."""
        self._state, self._books, self._record, self._queue = state, state.books, record, queue
        self._look_ahead, self._thorough = look_ahead, thorough
        # Evicting the one who pays for a shared claim would only pass the charge on to this Workload.
        self._spared = set(state.sharing.payers_for(record)) if record.demand.shared else set()
        self._verdicts: dict[tuple[Pair, int], tuple[Verdict, int]] = {}
        self._node_shortages: dict[str, NodeShortage] = {}
        strategy = state.configuration.resources.quota_check_strategy
        self.menu = menu_for(record.demand, queue, ignore_undeclared=strategy == "IgnoreUndeclared")

    def plan(self) -> Plan:
        demand = self._record.demand
        if self.menu.refusal:
            return Blocked(Choice(demand.counts), demand.counts)
        try:
            return self._largest_plan() if demand.elastic else self._plan_for(demand.counts)
        except SearchPending:
            return Blocked(Choice(demand.counts), demand.counts, searching=True)

    def grant_for(self, choice: Choice, layers: Layer) -> Grant | None:
        """The choice made real, if quota and nodes both have room in these layers. Raises SearchPending."""
        return (
            self._placed(choice, layers) if self._books.fits(self._queue.node, choice.usage, layers) else None
        )

    def _placed(self, choice: Choice, layers: Layer) -> Grant | None:
        spots = self._spots(self.sites(choice), layers)
        return None if spots is None else self._grant(choice, spots)

    def _grant(self, choice: Choice, spots: Spots) -> Grant:
        """Like Workloads on the same node, or on none, share one grant and all that is derived from it."""
        if not spots:
            choice.unplaced = choice.unplaced or choice.grant(self._queue, self._record.demand, spots)
            return choice.unplaced
        if any(len(spot.pods) > 1 for spot in spots.values()):
            # Its assignment is made afresh each time, so a kept grant would never be found again.
            return choice.grant(self._queue, self._record.demand, spots)
        known = self._state.held_grants
        # A kept grant keeps its assignments alive, and so their ids apart.
        key = choice, *[(spot.pods, id(spot.assignment)) for spot in spots.values()]
        if (grant := known.get(key)) is None:
            grant = known[key] = choice.grant(self._queue, self._record.demand, spots)
        return grant

    def sites(self, choice: Choice) -> Sites:
        if choice.is_provisioned_first(self._queue):
            return ()
        return sites_for(self._state, self._queue, self._record.demand, choice.counts, choice.flavors)

    def choices_when_idle(self, counts: tuple[int, ...]) -> Iterator[Choice]:
        """The choices of flavors that quota would allow if nothing else ran."""

        def judge(pair: Pair, amount: int) -> tuple[Verdict, int]:
            return Verdict.FIT if amount <= self._queue.node.potential(pair) else Verdict.NO_FIT, 0

        return FlavorSearch(self.menu, counts, self._queue.spec.flavor_fungibility, judge).choices()

    def _largest_plan(self) -> Plan:
        """The largest size, from its minimums up, at which it can start or preempt."""
        blocked: list[Blocked] = []

        def attempt(counts: dict[str, int]) -> Start | Preempt | None:
            self._node_shortages = {}
            plan = self._plan_for(tuple(counts[each.name] for each in self._record.demand.pod_sets))
            if isinstance(plan, Blocked):
                blocked.append(plan)
                return None
            return plan

        if plan := largest_fitting(in_whole_slices(self._record.demand, self._queue), attempt):
            return plan
        smallest = min(blocked, key=lambda each: sum(each.least))
        return replace(
            smallest,
            choice=blocked[0].choice,
            node_shortages=next(
                (each.node_shortages for each in (smallest, *blocked) if each.node_shortages), ()
            ),
            lacking=blocked[-1].lacking,
            lacks_only_victims=any(each.lacks_only_victims for each in blocked),
        )

    def _plan_for(self, counts: tuple[int, ...]) -> Plan:
        policy = self._queue.spec.flavor_fungibility
        search = FlavorSearch(self.menu, counts, policy, self._judge)
        first: Choice | None = None
        needing_victims: list[Choice] = []
        for choice in search.choices():
            is_greedy = first is None and search.dead_end is None
            first = first or search.dead_end or choice
            if choice.verdict == Verdict.FIT and (grant := self._placed(choice, Layer.BOTH)):
                return Start(choice, grant)
            # The policy has spoken only for the greedy choice. Among the others, room that is free wins.
            if is_greedy and (choice.verdict != Verdict.FIT or policy.when_can_preempt == "MayStopSearch"):
                if plan := self._making_room(choice):
                    return plan
            else:
                needing_victims.append(choice)
        if plan := next(filter(None, map(self._making_room, needing_victims)), None):
            return plan
        hopeful = first is not None and may_preempt(self._queue)
        lacking = tuple(asked for asked, (verdict, _) in self._verdicts.items() if verdict != Verdict.FIT)
        choice = first or search.dead_end or Choice(counts)
        return Blocked(choice, counts, tuple(self._node_shortages.values()), hopeful, lacking)

    def _judge(self, pair: Pair, amount: int) -> tuple[Verdict, int]:
        if (verdict := self._verdicts.get((pair, amount))) is None:
            verdict = self._verdicts[pair, amount] = self._verdict(pair, amount)
        return verdict

    def _verdict(self, pair: Pair, amount: int) -> tuple[Verdict, int]:
        node, settled = self._queue.node, self._books.settled
        owner = (node.parent and settled.lowest_with_room(node, {pair: amount})) or node.root
        if amount <= self._books.available(node, pair):
            return Verdict.FIT, owner.height
        if amount > node.potential(pair):
            return Verdict.NO_FIT, 0
        within_reach = amount <= node.quota[pair] or owner.parent is not None
        has_claim = self._record.hold is not None or bool(passers_of(self._state, self._record))
        if not (within_reach or has_claim or may_preempt_to_borrow(self._state, self._queue)):
            return Verdict.NO_FIT, owner.height
        victims = (
            self._quota_victims(self._claim({pair: amount}))
            if has_claim or may_preempt(self._queue)
            else None
        )
        if victims is None:
            return Verdict.NO_VICTIMS, owner.height
        with self._books.recharged(charges_after(victims)):
            level = settled.borrow_level(node, pair, amount)
        own = any(victim.queue == node.name for victim in victims)
        return Verdict.PREEMPT if own else Verdict.RECLAIM, level

    def _making_room(self, choice: Choice) -> Preempt | None:
        may_act = may_preempt(self._queue) or self._queue.policy.defragmentation.enabled or self._record.hold
        if not (may_act or passers_of(self._state, self._record)):
            return None
        if self._is_futile(choice) or isinstance(sites := self.sites(choice), NodeShortage):
            return None
        spots = self._spots(sites, Layer.SETTLED)
        while cleared := self._cleared(self._claim(choice.usage), sites, spots):
            plan = Preempt(
                choice, choice.grant(self._queue, self._record.demand, cleared.spots), cleared.victims
            )
            avenger = avenger_of(self._state, self._record, plan, _plan_once) if self._look_ahead else None
            if avenger is None:
                return plan
            self._spared.add(avenger)
        return None

    def _is_futile(self, choice: Choice) -> bool:
        if choice.verdict != Verdict.NO_VICTIMS or self._thorough or self._state.evictable:
            return False
        claim = self._claim(choice.usage)
        return bool(claim.contested) and not anyone_exposed(self._state, claim)

    def _cleared(self, claim: Claim, sites: tuple[Site, ...], free_spots: Spots | None) -> Cleared | None:
        if self._state.evictable and (cleared := evict_passers(self._state, claim, sites, free_spots)):
            return cleared
        if free_spots is not None:
            victims = self._quota_victims(claim)
            return None if victims is None else Cleared(victims, free_spots)
        outcome = cheapest_victims(self._state, claim, sites) if may_preempt(self._queue) else None
        if (
            not isinstance(outcome, Cleared)
            and self._queue.policy.defragmentation.enabled
            and not claim.contested
        ):
            moved = moves_for(self._state, claim, sites)
            outcome = moved if isinstance(moved, Cleared) else outcome
        if outcome is None or isinstance(outcome, Cleared):
            return outcome
        if outcome.shortage:
            self._node_shortages[outcome.shortage.flavor] = outcome.shortage
        return None

    def _claim(self, usage: Amounts) -> Claim:
        node, settled = self._queue.node, self._books.settled
        contested = {pair for pair, amount in usage.items() if amount > settled.available(node, pair)}
        return Claim(self._record, self._queue, usage, contested, self._spared)

    def _quota_victims(self, claim: Claim) -> Victims | None:
        if not claim.contested:
            return {} if may_count_on_leavers(self._state, claim) else None
        reasons = victims_for_quota(self._state, claim)
        return None if reasons is None else {victim: Loss(reason) for victim, reason in reasons.items()}

    def _spots(self, sites: Sites, layers: Layer) -> Spots | None:
        outcome = put_on_nodes(self._state, self._queue.name, sites, layers)
        if isinstance(outcome, NodeShortage):
            self._node_shortages.setdefault(outcome.flavor, outcome)
            return None
        return outcome


def _plan_once(state: State, record: Tracked, queue: QueueRules) -> Plan:
    return Planner(state, record, queue, look_ahead=False).plan()
