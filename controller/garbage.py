"""Python's garbage collector, set for a process that keeps very many small objects and makes few cycles."""

import gc


def collect_rarely() -> None:
    gc.freeze()
    gc.set_threshold(10_000, 5, 200)
