"""The commands that run or install Muster itself."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ledger import DEFAULT_RETENTION_DAYS

ConfigFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A Kueue Configuration file.")]
RetentionDays = Annotated[
    int, typer.Option(metavar="N", min=0, help="How long the ledger keeps ended runs; 0 is for ever.")
]


def demo() -> None:
    """Watch three teams share an example GPU and TPU fleet."""
    from cli.demo.story import run

    run()


def serve(
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the database; made if missing.")],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8470,
    config: ConfigFile = None,
    retention_days: RetentionDays = DEFAULT_RETENTION_DAYS,
) -> None:
    """Run without a cluster, with a REST API on loopback.

    The admin token is MUSTER_TOKEN. If that is not set, one is made and kept in the data folder.
    """
    from cli.services import run_server

    run_server(data, port, config, retention_days)


def controller(
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The cluster's kubeconfig; not needed in a pod.")
    ] = None,
    config: ConfigFile = None,
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="MUSTER_DATABASE",
            help="The usage ledger: PostgreSQL, or a SQLite file. Else a file in the state folder.",
        ),
    ] = None,
    retention_days: RetentionDays = DEFAULT_RETENTION_DAYS,
) -> None:
    """Run on a Kubernetes cluster."""
    from cli.services import run_controller

    run_controller(kubeconfig, config, database, retention_days)


def crds() -> None:
    """Print the CustomResourceDefinitions as YAML."""
    from crds.definitions import render

    sys.stdout.write(render())
