"""The `muster` command. Each command imports what it needs when it runs, so that help is quick."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from crds.configuration import Configuration

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.command()
def crds() -> None:
    """Print the CustomResourceDefinitions as YAML."""
    from crds.definitions import render

    sys.stdout.write(render())


@app.command()
def controller(
    kubeconfig: Annotated[Path | None, typer.Option()] = None,
    config: Annotated[Path | None, typer.Option()] = None,
) -> None:
    """Run on a Kubernetes cluster."""
    import asyncio

    from controller.cluster import run_on_cluster

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    asyncio.run(run_on_cluster(kubeconfig, _configuration(config)))


def _configuration(path: Path | None) -> "Configuration":
    from crds.configuration import Configuration, load_configuration

    if path is None:
        return Configuration()
    configuration, warnings = load_configuration(path)
    for warning in warnings:
        logging.getLogger("muster").warning("%s", warning)
    return configuration


def main() -> None:
    app()
