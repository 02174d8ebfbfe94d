"""A sandbox in a terminal: its progress, its instructions, its live lines and its ways of ending."""

import shlex
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from cli.errors import CommandFailed
from cli.sandbox import fleet
from cli.sandbox.binaries import cache_folder, control_plane_binaries
from cli.sandbox.cluster import Sandbox, running_sandbox
from cli.sandbox.errors import PlaneError
from cli.stop_signals import StopSignals
from cli.terminal import say

_CHECK_SECONDS = 0.5


def run_until_stopped() -> None:
    stop = StopSignals()
    lines: SimpleQueue[str] = SimpleQueue()
    try:
        with stop.interrupting():
            assets = control_plane_binaries(cache_folder(), _progress)
        with running_sandbox(assets, _progress, lines.put, stop.check) as sandbox:
            say(_instructions(sandbox))
            while True:
                with suppress(Empty):
                    line = lines.get(timeout=_CHECK_SECONDS)
                    say(f"{time.strftime('%H:%M:%S')} {line}")
                sandbox.check()
    except KeyboardInterrupt:
        pass
    except (PlaneError, OSError) as error:
        # Ctrl+C also reaches a kubectl that is under way, which then fails.
        if not stop.received:
            raise CommandFailed(str(error)) from None
    say("\nThe sandbox has stopped, and its files are removed.")


def _progress(step: str) -> None:
    say(f"{step} ...")


def _instructions(sandbox: Sandbox) -> str:
    plane = sandbox.plane
    return f"""
The sandbox is ready. In another terminal:

  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}
  alias kubectl={shlex.quote(str(plane.assets / "kubectl"))}
  kubectl create -f examples/sandbox/train.yaml

Nodes:  {fleet.SUMMARY}
Queues: research and production, which own half each
Logs:   {plane.folder}

Pods only pretend to run. Ctrl+C stops everything.
"""
