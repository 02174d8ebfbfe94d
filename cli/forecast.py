"""`muster forecast`: when a Workload would start, and what a change would do."""

import json
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from api.kinds import DEFAULT_NAMESPACE
from cli.errors import CommandFailed, Exit
from cli.inputs import Namespace, read_file
from cli.terminal import complain, say
from crds.kinds import Body, Key


class Format(StrEnum):
    JSON = "json"


def forecast(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The Workload, or its job as KIND/NAME.")
    ] = None,
    files: Annotated[
        list[str] | None,
        typer.Option("--file", "-f", metavar="FILE", help="Manifests to try; nothing is stored. Repeatable."),
    ] = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    output: Annotated[Format | None, typer.Option("--output", "-o", help="Print the whole answer.")] = None,
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read this cluster, in place of MUSTER_URL.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The Configuration of that cluster's controller.")
    ] = None,
) -> None:
    """Estimate a Workload's start, or try a change on a copy.

    With -f, it lists who would be admitted and evicted if the files were applied.
    """
    if bool(name) == bool(files):
        raise CommandFailed("Give either a Workload's NAME or -f FILE.", Exit.BAD_INPUT)
    if config and not kubeconfig:
        raise CommandFailed("--config goes with --kubeconfig; a server uses its own.", Exit.BAD_INPUT)
    question = Key(namespace, name) if name else [read_file(each) for each in files or ()]
    if kubeconfig:
        from cli.forecast_cluster import ask_cluster

        answer = ask_cluster(kubeconfig, config, question)
    else:
        answer = _ask_server(question)
    for warning in answer.get("warnings", ()):
        complain(f"warning: {warning}")
    if output:
        print(json.dumps(answer, indent=2))
    else:
        say("\n".join(_start_lines(answer) if name else _effect_lines(answer)))


def _ask_server(question: Key | list[tuple[str, bytes]]) -> Body:
    from cli.client import from_environment
    from cli.submission import workload_named

    with from_environment() as client:
        if isinstance(question, Key):
            return client.forecast_start(workload_named(client, question))
        return client.forecast_change(question)


def _start_lines(answer: Body) -> Iterator[str]:
    if answer["state"] != "Pending":
        since = f"was admitted at {answer['start']}" if answer["start"] else "has finished"
        yield f"{_subject(answer)} {since}"
        return
    place = f", number {answer['position']} in line" if answer["position"] else ""
    yield f"{_subject(answer)} is pending{place}"
    waiting, none = answer["waiting"], answer["noEstimate"]
    if waiting and not (none and none["message"] == waiting["message"]):
        yield f"  Waiting: {waiting['message']}"
    if none:
        yield f"  No estimate: {none['message']}"
    else:
        wait = datetime.fromisoformat(answer["start"]) - datetime.fromisoformat(answer["at"])
        yield f"  Estimated start: {answer['start']}, {f'in {wait}' if wait else 'at once'}"


def _effect_lines(answer: Body) -> Iterator[str]:
    for each in answer["evicted"]:
        yield f"Would evict {_subject(each)}: {each['message']}"
    for each in answer["admitted"]:
        yield f"Would admit {_subject(each)}"
    for each in answer["displaced"]:
        yield f"Would keep {_subject(each)} from starting"
    if not (answer["evicted"] or answer["admitted"] or answer["displaced"]):
        yield "Nobody would be admitted or evicted."
    for each in answer["pending"]:
        yield from _start_lines(each)


def _subject(named: Body) -> str:
    owner = f" ({named['owner']})" if named["owner"] else ""
    queue = f" in ClusterQueue {named['clusterQueue']}" if named["clusterQueue"] else ""
    return f"Workload {Key(named['namespace'], named['name'])}{owner}{queue}"
