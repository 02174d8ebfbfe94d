"""What an administrator values in a placement."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Preferences:
    proximity: int = 0
    packing: int = 0
