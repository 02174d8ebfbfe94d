"""The ways to fill one node with unlike pods."""

from collections.abc import Iterator, Sequence
from itertools import islice

Pattern = tuple[int, ...]
"""Pods of each group."""

_MAX_FILLS = 600


def patterns(
    free: Sequence[int], demands: Sequence[Sequence[int]], most: Sequence[int]
) -> tuple[Pattern, ...] | None:
    """Every fill to which no pod can be added, with at most `most` of each group. None if they are many."""
    # The last group simply takes what is left, so it should be the one with the most pods.
    order = sorted((group for group, pods in enumerate(most) if pods), key=lambda group: most[group])
    if 2 ** (len(order) // 2) > _MAX_FILLS:
        return None
    needs = [[(resource, each) for resource, each in enumerate(demand) if each] for demand in demands]
    counts = [0] * len(most)

    def fills(index: int, left: Sequence[int]) -> Iterator[Pattern | None]:
        if index == len(order):
            full = all(counts[g] == most[g] or any(left[r] < each for r, each in needs[g]) for g in order)
            yield tuple(counts) if full else None
            return
        group = order[index]
        top = min(most[group], *(left[resource] // each for resource, each in needs[group]))
        for pods in range(top if index == len(order) - 1 else 0, top + 1):
            counts[group] = pods
            rest = [units - pods * each for units, each in zip(left, demands[group], strict=True)]
            yield from fills(index + 1, rest)

    found = list(islice(fills(0, free), _MAX_FILLS + 1))
    return None if len(found) > _MAX_FILLS else tuple(fill for fill in found if fill is not None)
