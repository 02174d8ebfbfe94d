"""Weighted dominant-resource shares, in exact arithmetic."""

import math
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from quota.tree import QuotaNode
from quota.usage import Usage

LARGEST_REPORTED = 2**63 - 1


class Share(NamedTuple):
    """Orders nodes by how much they borrow. A borrower of weight 0 is above all others."""

    weightless: bool
    per_mille: Fraction

    @property
    def reported(self) -> int:
        return LARGEST_REPORTED if self.weightless else min(math.ceil(self.per_mille), LARGEST_REPORTED)


NO_SHARE = Share(False, Fraction(0))


def share_of(usage: Usage, node: QuotaNode) -> Share:
    if node.parent is None:
        return NO_SHARE
    borrowed: dict[str, int] = {}
    for pair, used in usage.at(node).items():
        if (over := used - node.quota.get(pair, 0)) > 0:
            borrowed[pair.resource] = borrowed.get(pair.resource, 0) + over
    lendable = node.parent.lendable
    ratios = [Fraction(1000 * over, lendable[name]) for name, over in borrowed.items() if lendable.get(name)]
    if not ratios:
        return NO_SHARE
    return Share(False, max(ratios) / node.weight) if node.weight else Share(True, max(ratios))


def remembered_share(node: QuotaNode, used: Mapping[str, Fraction]) -> Fraction:
    """The share that a node would have if it used this much of each resource, over all flavors."""
    lendable = node.parent.lendable if node.parent else {}
    owned: Counter[str] = Counter()
    for pair, amount in node.quota.items():
        owned[pair.resource] += amount
    ratios = (
        1000 * (amount - owned[name]) / lendable[name] for name, amount in used.items() if lendable.get(name)
    )
    return max([Fraction(0), *ratios]) / (node.weight or 1)
