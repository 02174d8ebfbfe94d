"""The order in which the heads of different queues are served within one round."""

from collections.abc import Iterator
from dataclasses import dataclass

from admission.plans import Plan
from admission.queue_rules import QueueRules
from admission.tracked import Tracked
from quota.shares import share_of
from quota.tree import QuotaNode
from quota.usage import Usage


@dataclass(frozen=True, eq=False, slots=True)
class Nominee:
    record: Tracked
    queue: QueueRules
    plan: Plan


def owners_first(nominees: list[Nominee]) -> list[Nominee]:
    return sorted(nominees, key=lambda each: (each.plan.choice.borrow_level, each.record.rank))


def lowest_share_first(nominees: list[Nominee], usage: Usage) -> Iterator[Nominee]:
    """Lazy, because each winner's admission changes the shares by which the next is chosen."""
    trees: dict[QuotaNode, list[Nominee]] = {}
    for nominee in owners_first(nominees):
        trees.setdefault(nominee.queue.node.root, []).append(nominee)
    for entrants in trees.values():
        while entrants:
            winner = _tournament(entrants, 0, usage)
            entrants.remove(winner)
            yield winner


def _tournament(entrants: list[Nominee], depth: int, usage: Usage) -> Nominee:
    """The winner among entrants that share the ancestor at this depth."""
    while len(entrants) > 1:
        depth += 1
        branches: dict[QuotaNode, list[Nominee]] = {}
        for entrant in entrants:
            branches.setdefault(entrant.queue.node.path[-1 - depth], []).append(entrant)
        if len(branches) > 1:
            finalists = {_tournament(group, depth, usage): branch for branch, group in branches.items()}
            return min(finalists, key=lambda each: _standing(each, finalists[each], usage))
    return entrants[0]


def _standing(nominee: Nominee, branch: QuotaNode, usage: Usage) -> tuple[object, ...]:
    wanted = nominee.plan.choice.usage
    with usage.supposing(nominee.queue.name, wanted):
        return usage.borrows(branch, wanted), share_of(usage, branch), nominee.record.rank
