"""The commands that stop a queue and start it again."""

from typing import Annotated

import typer

from cli.effects import report
from cli.inputs import DryRun, Output
from crds.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, Key

Queue = Annotated[str, typer.Argument(metavar="QUEUE", help="A ClusterQueue, or with -n a LocalQueue.")]
Scope = Annotated[str | None, typer.Option("--namespace", "-n", metavar="NS", help="The LocalQueue's.")]


def hold(queue: Queue, namespace: Scope = None, dry_run: DryRun = False, output: Output = None) -> None:
    """Stop admitting from a queue; what runs goes on."""
    _steer("hold", "is held", queue, namespace, dry_run, output)


def drain(queue: Queue, namespace: Scope = None, dry_run: DryRun = False, output: Output = None) -> None:
    """Stop admitting from a queue, and evict what runs."""
    _steer("drain", "is being drained", queue, namespace, dry_run, output)


def resume(queue: Queue, namespace: Scope = None, dry_run: DryRun = False, output: Output = None) -> None:
    """Admit again from a held or drained queue."""
    _steer("resume", "is resumed", queue, namespace, dry_run, output)


def _steer(action: str, done: str, name: str, namespace: str | None, dry_run: bool, output: Output) -> None:
    from cli.client import from_environment, path_of

    kind, key = CLUSTER_QUEUE if namespace is None else LOCAL_QUEUE, Key(namespace or "", name)
    with from_environment() as client:
        answer = client.change("POST", f"{path_of(kind, key)}/{action}", None, dry_run)
    report(answer, output, f"{kind.name} {key} {done}")
