"""The commands that run or install Muster itself."""

import sys
from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A Kueue Configuration file.")]


def demo() -> None:
    """Watch three teams share an example GPU and TPU fleet."""
    from cli.demo.story import run

    run()


def serve(
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the database; made if missing.")],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8470,
    config: ConfigFile = None,
) -> None:
    """Run without a cluster, with a REST API on loopback.

    The admin token is MUSTER_TOKEN. If that is not set, one is made and kept in the data folder.
    """
    from cli.services import run_server

    run_server(data, port, config)


def controller(
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The cluster's kubeconfig; not needed in a pod.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Run on a Kubernetes cluster."""
    from cli.services import run_controller

    run_controller(kubeconfig, config)


def crds() -> None:
    """Print the CustomResourceDefinitions as YAML."""
    from crds.definitions import render

    sys.stdout.write(render())
