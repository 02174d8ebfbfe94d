"""Runs controllers in turn under one load, each time on a fresh control plane, and prints the medians."""

import argparse
import shlex
import sys
from pathlib import Path
from statistics import median

from benchmarks.cluster.load import Load, read_load, trickle
from benchmarks.cluster.owners import BareWorkloads, Jobs
from benchmarks.cluster.trial import Contender, Figures, run_trial
from cli.sandbox.binaries import cache_folder, control_plane_binaries
from crds.definitions import render

MUSTER = shlex.join([str(Path(sys.executable).with_name("muster")), "controller"])
SMALL_SHARE = 0.2
IDLE_SUBMISSIONS, IDLE_PAUSE = 200, 0.1


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("load", type=Path, help="a load file of Kueue's scheduler benchmark")
    parser.add_argument(
        "--peer",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND", "CRDS"),
        help="another controller: its command, which gets --kubeconfig FILE, and a folder of CRDs",
    )
    parser.add_argument("--runs", type=int, default=3, help="at a fifth of the load")
    parser.add_argument("--full-runs", type=int, default=1, help="at full size")
    parser.add_argument("--jobs", action="store_true", help="submit Jobs in place of bare Workloads")
    parser.add_argument("--idle", action="store_true", help="submit a trickle that never has to wait")
    parser.add_argument("--restart", action="store_true", help="kill the controller once all is submitted")
    return parser.parse_args()


def compare(given: argparse.Namespace, contenders: list[Contender], load: Load, runs: int) -> None:
    assets, owner = control_plane_binaries(cache_folder()), Jobs() if given.jobs else BareWorkloads()
    results: dict[str, list[Figures]] = {each.name: [] for each in contenders}
    for _ in range(runs):
        for each in contenders:
            results[each.name].append(figures := run_trial(assets, each, load, owner, given.restart))
            print(each.name, {title: _short(value) for title, value in figures.items()}, file=sys.stderr)
    print(f"\n| {load.size:,} {owner.kind.name}s, median of {runs} | {' | '.join(results)} |")
    print(f"|---|{'--:|' * len(results)}")
    for title in results[contenders[0].name][0]:
        medians = (median(figures[title] for figures in trials) for trials in results.values())
        print(f"| {title} | {' | '.join(map(_short, medians))} |", flush=True)


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main() -> None:
    given = arguments()
    contenders = [Contender("Muster", shlex.split(MUSTER), render())]
    for name, command, folder in given.peer:
        crds = "\n---\n".join(file.read_text() for file in sorted(Path(folder).glob("*.yaml")))
        contenders.append(Contender(name, shlex.split(command), crds))
    if given.idle:
        idle = trickle(read_load(given.load), IDLE_SUBMISSIONS, IDLE_PAUSE)
        compare(given, contenders, idle, given.runs)
        return
    for share, runs in ((SMALL_SHARE, given.runs), (1.0, given.full_runs)):
        if runs:
            compare(given, contenders, read_load(given.load, share), runs)


if __name__ == "__main__":
    main()
