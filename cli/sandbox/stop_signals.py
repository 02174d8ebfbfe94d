"""Turns the first signal to stop into a KeyboardInterrupt in the main thread."""

import signal
import sys
from threading import Timer

_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_REPEAT_SECONDS = 0.05


def interrupt_on_stop_signal() -> None:
    sys.unraisablehook = _repeat_dropped_interrupt
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)


def _interrupt(_number: int, _frame: object) -> None:
    # A second Ctrl+C must not cut the clean-up short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _repeat_dropped_interrupt(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops what is raised in a finalizer, and a signal's handler may run inside one."""
    if dropped.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(dropped)
        return
    # Later, since what is raised in this hook is dropped too.
    repeat = Timer(_REPEAT_SECONDS, signal.raise_signal, [signal.SIGINT])
    repeat.daemon = True
    repeat.start()
    interrupt_on_stop_signal()
