"""Adds the levels that TPU wiring needs to those of a Topology and of the user's request."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from crds.labels import HOSTNAME
from placement.groups import PodGroup, Slice, Spreading
from placement.tpu.generations import BadShape


@dataclass(frozen=True, slots=True)
class Shaped:
    """A group, and the levels of the view to place it on."""

    group: PodGroup
    levels: tuple[str, ...]
    outer: tuple[str, ...] = ()
    """The required and exclusive levels of the trees around the group."""


def within(given: Shaped, level: str, size: int, wider: Collection[str]) -> Shaped:
    """Keep each run of `size` pods in one domain of `level`. No such domain spans a level of `wider`."""
    group, levels = given.group, given.levels
    if level not in levels:
        above = {*wider, *given.outer, *_levels_above(group, size)} - {HOSTNAME}
        at = max((depth for depth, each in enumerate(levels, 1) if each in above), default=0)
        levels = (*levels[:at], level, *levels[at:])
    depths = {each: depth for depth, each in enumerate(levels)}
    slices = sorted(
        dict.fromkeys((*group.slices, Slice(level, size))),
        key=lambda piece: (depths.get(piece.level, 0), -piece.size),
    )
    fewest = group.min_count and group.min_count + -group.min_count % size
    return Shaped(replace(group, slices=tuple(slices), min_count=fewest), levels, given.outer)


def filling(given: Shaped, level: str, hosts: int, wider: Collection[str]) -> Shaped:
    """Give each run of `hosts` pods a domain of `level` to itself, which has just that many nodes."""
    result = within(given, level, hosts, wider)
    group = result.group
    inside = result.levels[result.levels.index(level) :]
    for asked, pods in _runs(group):
        if asked == HOSTNAME and pods > 1:
            raise BadShape(f"{pods} pods must share a node, but each takes all its chips; drop that level")
        if asked in inside and pods > hosts:
            raise BadShape(
                f"{pods} pods must share one {asked} domain, but one {level} domain takes {hosts}; "
                f"ask for a wider level, or for slices of {hosts} pods"
            )
    spreads = tuple(dict.fromkeys((*group.spreads, Spreading(level, hosts))))
    return replace(result, group=replace(group, spreads=spreads))


def _runs(group: PodGroup) -> Iterator[tuple[str, int]]:
    """Each level that pods must share, and how many of them."""
    if group.required:
        yield group.required, group.min_count or group.count
    for piece in group.slices:
        yield piece.level, piece.size


def _levels_above(group: PodGroup, size: int) -> Iterator[str]:
    """The levels whose meaning would change if the new level cut their domains into pieces.

    All others go beneath it, because a slice may span several of their domains.
    """
    if group.required:
        yield group.required
    yield from (piece.level for piece in group.slices if piece.size >= size or size % max(piece.size, 1))
    if group.count > size:
        yield from (spread.level for spread in group.spreads)
