"""The installed `muster` command as a child process."""

import sysconfig
from collections.abc import Mapping
from pathlib import Path

from cli.sandbox.processes import Process

MUSTER = Path(sysconfig.get_path("scripts")) / "muster"


def muster(*arguments: str | Path, log: Path, env: Mapping[str, str] | None = None) -> Process:
    """To be run by a `with` block."""
    return Process([MUSTER, *arguments], log, env)
