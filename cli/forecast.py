"""`muster forecast`: when a Workload would start, and what a change would do."""

from pathlib import Path
from typing import Annotated

import typer

from api.kinds import DEFAULT_NAMESPACE
from cli.effects import effect_lines, report, start_lines
from cli.errors import CommandFailed, Exit
from cli.inputs import Namespace, Output, read_file
from crds.kinds import Body, Key


def forecast(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The Workload, or its job as KIND/NAME.")
    ] = None,
    files: Annotated[
        list[str] | None,
        typer.Option("--file", "-f", metavar="FILE", help="Manifests to try; nothing is stored. Repeatable."),
    ] = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    output: Output = None,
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
    report(answer, output, *(start_lines(answer) if name else effect_lines(answer)))


def _ask_server(question: Key | list[tuple[str, bytes]]) -> Body:
    from cli.client import from_environment
    from cli.submission import workload_named

    with from_environment() as client:
        if isinstance(question, Key):
            return client.forecast_start(workload_named(client, question))
        return client.forecast_change(question)
