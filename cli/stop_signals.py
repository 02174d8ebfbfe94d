"""A signal to stop is noted, and acted on where that is safe.

An exception from the handler itself is dropped inside a finalizer, and can leave a lock held during a fork.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class StopSignals:
    def __init__(self) -> None:
        self.received = self._interrupts = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    def check(self) -> None:
        if self.received:
            raise KeyboardInterrupt

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Around long work that makes no checks and starts no process."""
        self._interrupts = True
        try:
            yield
        finally:
            self._interrupts = False
        self.check()

    def _note(self, _number: int, _frame: object) -> None:
        self.received = True
        # A second Ctrl+C must not cut the clean-up short.
        interrupts, self._interrupts = self._interrupts, False
        if interrupts:
            raise KeyboardInterrupt
