"""Switches a cluster under load from Kueue to Muster and back, and then tries kueuectl against Muster."""

import argparse
import asyncio
import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.switchover.kueuectl import try_kueuectl
from benchmarks.switchover.objects import leader_worker_set_definition
from benchmarks.switchover.trial import switch_over_and_back
from cli.sandbox.binaries import cache_folder, control_plane_binaries
from cli.sandbox.plane import Plane, running_plane
from crds.definitions import render
from tests.support.front_proxy import Authority


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.switchover", description=__doc__)
    parser.add_argument("crds", type=Path, help="a folder with Kueue's CRDs")
    parser.add_argument("--kueue", metavar="COMMAND", help="it gets --kubeconfig FILE and --config FILE")
    parser.add_argument("--kueuectl", metavar="COMMAND")
    parser.add_argument("--seconds", type=float, default=20, help="of plain load in each of the three turns")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the programs' logs here")
    given = parser.parse_args()
    if not (given.kueue or given.kueuectl):
        parser.error("give --kueue, --kueuectl or both")
    if not any(given.crds.glob("*.yaml")):
        parser.error(f"{given.crds} has no .yaml files")
    return given


@contextmanager
def fresh_plane(crds: str, logs: Path | None, with_pods: bool) -> Iterator[Plane]:
    assets = control_plane_binaries(cache_folder())
    with TemporaryDirectory(prefix="muster-switchover-") as name:
        flags = Authority(folder := Path(name)).api_server_flags()
        try:
            with running_plane(assets, folder, crds, with_pods=with_pods, api_server_flags=flags) as plane:
                yield plane
        finally:
            for log in folder.glob("*.log") if logs else ():
                assert logs
                logs.mkdir(parents=True, exist_ok=True)
                shutil.copy(log, logs)


def main() -> None:
    given, faults = arguments(), []
    kueues = "\n---\n".join(file.read_text() for file in sorted(given.crds.glob("*.yaml")))
    if given.kueue:
        crds = f"{kueues}\n---\n{json.dumps(leader_worker_set_definition())}"
        with fresh_plane(crds, given.logs, with_pods=True) as plane:
            faults += asyncio.run(switch_over_and_back(plane, shlex.split(given.kueue), given.seconds))
    for whose, crds in (("Kueue's", kueues), ("Muster's", render())) if given.kueuectl else ():
        print(f"On {whose} CRDs:", end=" ")
        with fresh_plane(crds, given.logs and given.logs / whose[:-2], with_pods=False) as plane:
            faults += asyncio.run(try_kueuectl(plane, shlex.split(given.kueuectl)))
    print(f"Faults: {len(faults)}", *faults, sep="\n  ")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
