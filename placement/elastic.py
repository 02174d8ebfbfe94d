"""Minimums: the largest size of a gang that works."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, islice
from math import lcm
from typing import Generic, TypeVar

from placement.groups import Gang, GroupTree, PodGroup, groups_of, pod_count

T = TypeVar("T")
Counts = dict[str, int]
"""Group name -> pods."""

MAX_CHOICES = 64


def is_elastic(gang: Gang) -> bool:
    if isinstance(gang, PodGroup):
        return _fewest_pods(gang) < gang.count
    return _fewest_children(gang) < len(gang.children) or any(map(is_elastic, gang.children))


def meets_minimums(gang: Gang, counts: Mapping[str, int]) -> bool:
    """Whether the gang accepts this size: each child is either dropped whole or meets its own minimums."""
    if isinstance(gang, PodGroup):
        return _fewest_pods(gang) <= counts.get(gang.name, 0) <= gang.count
    dropped = [child for child in gang.children if not meets_minimums(child, counts)]
    has_strays = any(counts.get(group.name) for child in dropped for group in groups_of(child))
    return not has_strays and len(gang.children) - len(dropped) >= _fewest_children(gang)


def resized(gang: Gang, counts: Mapping[str, int]) -> Gang:
    """The rigid gang with these pod counts. The groups of a dropped child stay, with no pods."""
    if isinstance(gang, PodGroup):
        return replace(gang, count=counts.get(gang.name, 0), min_count=None)
    return replace(gang, children=tuple(resized(child, counts) for child in gang.children), min_children=None)


def largest_fitting(
    gang: Gang, attempt: Callable[[Counts], T | None], choices: int = MAX_CHOICES
) -> T | None:
    """The result of the largest attempt that works, given that less of what works also works.

    After the full size, up to `choices` smallest sizes are tried. The first that works gains children,
    then pods, in the gang's order.
    """
    full = {group.name: group.count for group in groups_of(gang)}
    result = attempt(dict(full))
    if result is not None or not is_elastic(gang):
        return result
    for size in islice(smallest_sizes(gang), choices):
        counts = dict.fromkeys(full, 0) | size
        if counts != full and (result := attempt(dict(counts))) is not None:
            growth = _Growth(attempt, full, counts, result)
            growth.add_children(gang)
            for group in groups_of(gang):
                growth.add_pods(group)
            return growth.result
    return None


def has_more_choices(gang: Gang, choices: int) -> bool:
    """Whether `largest_fitting` leaves some smallest size untried."""
    return next(islice(smallest_sizes(gang), choices, None), None) is not None


def smallest_sizes(gang: Gang) -> Iterator[Counts]:
    """Every way to just meet the minimums, small children first. Like children are interchangeable."""
    if isinstance(gang, PodGroup):
        yield {gang.name: _fewest_pods(gang)}
        return
    yield from _choose(_by_kind(sorted(gang.children, key=pod_count)), _fewest_children(gang))


def nameless(gang: Gang) -> Gang:
    """Equal for gangs that differ only in their names."""
    if isinstance(gang, PodGroup):
        return replace(gang, name="")
    return replace(gang, name="", children=tuple(map(nameless, gang.children)))


def _by_kind(children: Iterable[Gang]) -> list[list[Gang]]:
    kinds: dict[Gang, list[Gang]] = {}
    for child in children:
        kinds.setdefault(nameless(child), []).append(child)
    return list(kinds.values())


def _choose(kinds: Sequence[Sequence[Gang]], wanted: int) -> Iterator[Counts]:
    if wanted == 0:
        yield {}
        return
    # Halving keeps the recursion shallow for a tree with thousands of children.
    if len(kinds) == 1:
        yield from _sizes_of_like(kinds[0][:wanted])
        return
    left, right = kinds[: len(kinds) // 2], kinds[len(kinds) // 2 :]
    most, least = min(wanted, sum(map(len, left))), max(0, wanted - sum(map(len, right)))
    for share in range(most, least - 1, -1):
        for first in _choose(left, share):
            for second in _choose(right, wanted - share):
                yield first | second


def _sizes_of_like(children: Sequence[Gang]) -> Iterator[Counts]:
    """Each multiset of the children's own choices once, without listing those choices beforehand."""
    seen: list[tuple[Counts, ...]] = []
    for newest in zip(*map(smallest_sizes, children), strict=True):
        seen.append(newest)
        for others in combinations_with_replacement(seen, len(children) - 1):
            picks = enumerate((*others, newest))
            yield {name: pods for child, sizes in picks for name, pods in sizes[child].items()}


def _step(group: PodGroup) -> int:
    return lcm(*(max(piece.size, 1) for piece in group.slices))


def _fewest_pods(group: PodGroup) -> int:
    if group.min_count is None:
        return group.count
    step = _step(group)
    return min(-(-max(group.min_count, 1) // step) * step, group.count)


def _fewest_children(tree: GroupTree) -> int:
    children = len(tree.children)
    return children if tree.min_children is None else min(max(tree.min_children, 1), children)


class _Growth(Generic[T]):
    def __init__(
        self, attempt: Callable[[Counts], T | None], full: Counts, counts: Counts, result: T
    ) -> None:
        self.result = result
        self._attempt = attempt
        self._full = full
        self._counts = counts

    def add_children(self, gang: Gang) -> None:
        if isinstance(gang, PodGroup):
            return
        for like in _by_kind(
            child for child in gang.children if pod_count(child) and not self._is_kept(child)
        ):
            self._add_like(like)
        for child in filter(self._is_kept, gang.children):
            self.add_children(child)

    def add_pods(self, group: PodGroup) -> None:
        step = _step(group)
        if pods := self._counts[group.name]:
            self._grow_most(pods // step, group.count // step, lambda slices: {group.name: slices * step})

    def _add_like(self, children: list[Gang]) -> None:
        sizes = [next(smallest_sizes(child)) for child in children]
        added = self._grow_most(0, len(children), lambda count: dict(ChainMap(*sizes[:count])))
        # The rest may still come in with another choice of their own children.
        for child in children[added:]:
            if not any(map(self._grow, islice(smallest_sizes(child), 1, MAX_CHOICES))):
                break

    def _grow_most(self, low: int, high: int, size: Callable[[int], Counts]) -> int:
        """A binary search for the largest number whose size works, given that `low` does."""
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self._grow(size(middle)) else (low, middle - 1)
        return low

    def _is_kept(self, gang: Gang) -> bool:
        return any(self._counts[group.name] for group in groups_of(gang))

    def _grow(self, more: Counts) -> bool:
        counts = self._counts | more
        if counts == self._full or (result := self._attempt(dict(counts))) is None:
            return False
        self._counts, self.result = counts, result
        return True
