"""The commands that submit a Workload and report on it."""

from typing import Annotated

import typer

from api.kinds import DEFAULT_NAMESPACE
from cli.errors import CommandFailed, Exit
from cli.gang import Gang
from cli.inputs import Namespace, read_file
from cli.terminal import complain, say
from crds.kinds import Body, Key

WorkloadName = Annotated[str, typer.Argument(metavar="NAME", help="The Workload, or its job as KIND/NAME.")]


def submit(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The new Workload's name.")] = None,
    file: Annotated[
        str | None,
        typer.Option("--file", "-f", metavar="FILE", help="A Workload or job manifest, in place of flags."),
    ] = None,
    queue: Annotated[
        str | None, typer.Option("--queue", "-q", metavar="NAME", help="The LocalQueue.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NS", help="The queue's namespace.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(metavar="N", min=1, help="GPUs in all.")] = None,
    tpus: Annotated[int | None, typer.Option(metavar="N", min=1, help="TPU chips in all.")] = None,
    per_node: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="GPUs or chips in each pod; else one pod has all.")
    ] = None,
    cpu: Annotated[str | None, typer.Option(metavar="QUANTITY", help="CPU for each pod.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="QUANTITY", help="Memory for each pod.")] = None,
    within: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="Keep all pods in one rack, slice or other level.")
    ] = None,
    prefer: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="Like --within, but may spread.")
    ] = None,
    priority: Annotated[
        str | None, typer.Option(metavar="N|CLASS", help="A number, or a WorkloadPriorityClass.")
    ] = None,
    run_time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The longest that it expects to run, such as 90m.")
    ] = None,
    evictable: Annotated[
        bool, typer.Option("--evictable", help="It may use reserved room, and is evicted when that is due.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the Workload is admitted.")] = False,
) -> None:
    """Submit a Workload or a job to a LocalQueue.

    For example: muster submit train --queue main --gpus 64 --per-node 8 --within rack
    """
    from cli.client import from_environment
    from cli.submission import queue_for, wait_for_admission

    gang = Gang(gpus, tpus, per_node, cpu, memory, within, prefer, priority, run_time, evictable)
    if file is None and name is not None:
        manifest = gang.as_file(name)
    elif file is not None and name is None and gang == Gang():
        manifest = read_file(file)
    else:
        raise CommandFailed("Give either a NAME with flags such as --gpus, or -f FILE.", Exit.BAD_INPUT)
    with from_environment() as client:
        submitted = client.submit(queue_for(manifest, namespace, queue), manifest)
        for warning in submitted["warnings"]:
            complain(f"warning: {warning}")
        say(f"Workload {Key.of(submitted['workload'])} submitted")
        if wait:
            wait_for_admission(client, submitted["workload"])


def ready(name: WorkloadName, namespace: Namespace = DEFAULT_NAMESPACE) -> None:
    """Report that an admitted Workload's pods are all ready."""
    _report(Key(namespace, name), "ready", None, "is ready")


def checkpoint(name: WorkloadName, namespace: Namespace = DEFAULT_NAMESPACE) -> None:
    """Report that a running Workload has saved its progress."""
    _report(Key(namespace, name), "checkpoint", None, "checkpointed")


def acknowledge(name: WorkloadName, namespace: Namespace = DEFAULT_NAMESPACE) -> None:
    """Report that an evicted Workload has stopped."""
    _report(Key(namespace, name), "acknowledge", None, "released")


def finish(
    name: WorkloadName,
    namespace: Namespace = DEFAULT_NAMESPACE,
    failed: Annotated[bool, typer.Option("--failed", help="It ended in failure.")] = False,
    message: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the Workload.")] = "",
) -> None:
    """Report the end of a Workload."""
    outcome = "Failed" if failed else "Succeeded"
    _report(Key(namespace, name), "finish", {"outcome": outcome, "message": message}, f"finished: {outcome}")


def _report(key: Key, what: str, details: Body | None, result: str) -> None:
    from cli.client import from_environment
    from cli.submission import workload_named

    with from_environment() as client:
        key = workload_named(client, key)
        client.report(key, what, details)
    say(f"Workload {key} {result}")
