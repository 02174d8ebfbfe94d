"""The `muster` command. Each command imports what it needs when it runs, so that help is quick."""

import io
import sys
from typing import Annotated

import typer

from cli import objects, running, workloads
from cli.errors import CommandFailed
from cli.forecast import forecast
from cli.sandbox.command import sandbox
from cli.simulate import simulate
from cli.terminal import complain
from cli.usage import usage

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _command in (
    running.demo,
    sandbox,
    running.serve,
    running.controller,
    running.crds,
    objects.apply,
    objects.get,
    objects.delete,
    workloads.submit,
    workloads.ready,
    workloads.acknowledge,
    workloads.checkpoint,
    workloads.finish,
    forecast,
    simulate,
    usage,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"muster {version('muster')}")
        raise typer.Exit


@app.callback()
def _muster(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Batch admission, quota and gang placement for shared GPU and TPU clusters.

    Commands that talk to a server read MUSTER_URL and MUSTER_TOKEN.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names may be beyond the locale.
    try:
        app(prog_name="muster")
    except CommandFailed as failure:
        complain(f"error: {failure}")
        sys.exit(failure.code)
