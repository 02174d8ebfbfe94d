"""Child processes that write to a log, and can be killed and started again."""

import os
import signal
import socket
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

MUSTER = Path(sysconfig.get_path("scripts")) / "muster"


class Process:
    """Runs from the start of a `with` block, and is killed at its end."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        self._command = command
        self._env = env or {}
        self._child: subprocess.Popen[bytes]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.kill()
        if error is not None:
            error.add_note(f"{self.log} ends with:\n{self.output[-2000:]}")

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def output(self) -> str:
        """Standard output and error of every run so far."""
        return self.log.read_text(errors="replace")

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self._env},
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


def muster(*arguments: str | Path, log: Path, env: Mapping[str, str] | None = None) -> Process:
    """The installed `muster` command, to be run by a `with` block."""
    return Process([MUSTER, *arguments], log, env)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
