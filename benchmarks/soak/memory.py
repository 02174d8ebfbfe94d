"""Whether a process's resident memory stays flat once it has warmed up."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

WARM_UP_SECONDS = 100
SHORTEST_LIFE = WARM_UP_SECONDS + 120
MOST_GROWTH_MB = 3.0


@dataclass(slots=True)
class Life:
    """One process, from its start to its end."""

    name: str
    pid: int
    born_at: float = field(default_factory=time.monotonic)
    samples: list[tuple[float, float]] = field(default_factory=list)
    """Its age in seconds, and its megabytes."""

    def sample(self) -> None:
        with suppress(OSError):  # It has just ended.
            for kibibytes in re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text()):
                self.samples.append((time.monotonic() - self.born_at, int(kibibytes) * 1024 / 1e6))

    @property
    def seconds(self) -> float:
        return self.samples[-1][0] if self.samples else 0.0

    def quarters(self) -> list[float]:
        """The median megabytes in each quarter of its life after the warm-up."""
        # Each kind of fault costs memory once, as for a new thread, and a round of them takes minutes.
        warm_up = max(WARM_UP_SECONDS, self.seconds / 3)
        warm = [megabytes for age, megabytes in self.samples if age >= warm_up]
        return [median(warm[len(warm) * n // 4 : len(warm) * (n + 1) // 4]) for n in range(4)]

    def breaches(self) -> list[str]:
        first, *_, last = self.quarters()
        grown = f"{self.name} grew from {first:.1f} to {last:.1f} MB, by more than {MOST_GROWTH_MB:g} MB"
        return [grown] if last - first > MOST_GROWTH_MB else []
