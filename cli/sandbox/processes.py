"""Child processes that write to a log, can be killed and started again, and end with their parent."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

_PR_SET_PDEATHSIG = 1


class Process:
    """Runs from the start of a `with` block, and is killed at its end.

    On Linux it is also killed when the thread that started it ends, even by `kill -9`.
    """

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        self.command = command
        self._env = env or {}
        self._child: subprocess.Popen[bytes]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.kill()
        if error is not None:
            error.add_note(self.last_words)

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def output(self) -> str:
        """Standard output and error of every run so far."""
        return self.log.read_text(errors="replace")

    @property
    def last_words(self) -> str:
        return f"{self.log.name} ends with:\n{self.output[-2000:]}"

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self._env},
                # Ctrl+C must reach the parent alone, which would otherwise take it for a child's failure.
                start_new_session=True,
                preexec_fn=_tie_to_parent(),
            )

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 30) -> int:
        return self._child.wait(timeout)

    def stop(self) -> int:
        """Ask it to end, and return its exit status."""
        self._child.terminate()
        return self.wait()

    def kill(self) -> None:
        """As `kill -9` does."""
        self._child.kill()
        self._child.wait()

    def restart(self) -> None:
        self.kill()
        self.start()


def _tie_to_parent() -> Callable[[], None] | None:
    if sys.platform != "linux":
        return None
    # Looked up before the fork, after which another thread's hold on the loader would never end.
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    return in_child


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
