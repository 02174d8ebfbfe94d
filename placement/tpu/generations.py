"""The shapes that each TPU generation is built in."""

from __future__ import annotations

import re
from dataclasses import dataclass
from math import prod

CUBE_SIDE = 4
MULTI_HOST_CHIPS = 4
"""Chips on each node of a multi-host slice, in every known generation."""
EIGHT_CHIP_MACHINES = ("ct5lp-hightpu-8t", "ct6e-standard-8t")

_SHAPE = re.compile(r"[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){1,2}")


class BadShape(ValueError):
    """A TPU request that no fleet could serve. Its text gives the fault and the fix."""


@dataclass(frozen=True, slots=True)
class Shape:
    sides: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> Shape | None:
        return cls(tuple(map(int, text.split("x")))) if _SHAPE.fullmatch(text) else None

    def __str__(self) -> str:
        return "x".join(map(str, self.sides))

    @property
    def chips(self) -> int:
        return prod(self.sides)

    @property
    def is_whole_cubes(self) -> bool:
        return len(self.sides) == 3 and all(side % CUBE_SIDE == 0 for side in self.sides)

    def fits_in(self, other: Shape) -> bool:
        return len(self.sides) == len(other.sides) and all(
            mine <= theirs for mine, theirs in zip(sorted(self.sides), sorted(other.sides), strict=True)
        )


CUBE = Shape((CUBE_SIDE,) * 3)


@dataclass(frozen=True, slots=True)
class Generation:
    name: str
    single_host: tuple[Shape, ...]
    multi_host: tuple[Shape, ...]
    """Those that are not made of cubes."""
    most_cubes: int = 0
    any_order: bool = False

    def node_sizes(self, shape: Shape) -> list[int]:
        """The chips that a node of this shape may have; none if the generation lacks the shape."""
        sizes = [MULTI_HOST_CHIPS] if shape in self.multi_host or self._joins(shape) else []
        return [*sizes, shape.chips] if shape in self.single_host else sizes

    def shapes_of(self, hosts: int) -> list[Shape]:
        """The multi-host shapes that have this many nodes."""
        chips = hosts * MULTI_HOST_CHIPS
        shapes = [shape for shape in self.multi_host if shape.chips == chips]
        if chips <= self.most_cubes * CUBE.chips:
            sides = [side for side in range(CUBE_SIDE, chips + 1, CUBE_SIDE) if chips % side == 0]
            boxes = (Shape((a, b, chips // (a * b))) for a in sides for b in sides if chips % (a * b) == 0)
            shapes += filter(self._joins, boxes)
        return shapes

    def describe_shapes(self) -> str:
        listed = ", ".join(map(str, dict.fromkeys(self.single_host + self.multi_host)))
        if not self.most_cubes:
            return listed
        order = "" if self.any_order else " in rising order"
        most = self.most_cubes * CUBE.chips
        return f"{listed}, or three multiples of {CUBE_SIDE}{order} with at most {most} chips"

    def _joins(self, shape: Shape) -> bool:
        return (
            shape.is_whole_cubes
            and shape.chips <= self.most_cubes * CUBE.chips
            and (self.any_order or list(shape.sides) == sorted(shape.sides))
        )


def _shapes(texts: str) -> tuple[Shape, ...]:
    return tuple(filter(None, map(Shape.parse, texts.split())))


_FLAT = (_shapes("1x1 2x2 2x4"), _shapes("2x4 4x4 4x8 8x8 8x16 16x16"))
_BELOW_A_CUBE = _shapes("2x2x2 2x2x4 2x4x4")

GENERATIONS = {
    "tpu-v4-podslice": Generation("v4", _shapes("2x2x1"), _BELOW_A_CUBE, most_cubes=64, any_order=True),
    "tpu-v5-lite-podslice": Generation("v5e", *_FLAT),
    "tpu-v5p-slice": Generation("v5p", _shapes("2x2x1"), _BELOW_A_CUBE, most_cubes=96),
    "tpu-v6e-slice": Generation("v6e", *_FLAT),
    "tpu7x": Generation("TPU7x", _shapes("1x1x1 2x2x1"), _BELOW_A_CUBE, most_cubes=144),
}
"""By the value of the generation label."""
