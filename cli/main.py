"""The `muster` command. Each command imports what it needs when it runs, so that help is quick."""

import io
import sys
from collections.abc import Callable, Mapping
from typing import Annotated

import typer

from cli import access, objects, quota, running, stopping, workloads
from cli.errors import CommandFailed
from cli.explain import explain
from cli.forecast import forecast
from cli.identity import AS_PLUGIN, with_identity
from cli.sandbox.command import sandbox
from cli.simulate import simulate
from cli.submit import submit
from cli.terminal import complain
from cli.top import top
from cli.usage import usage
from cli.validate import validate

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _command in (running.demo, sandbox, running.serve, running.controller, running.crds, simulate, validate):
    app.command()(_command)

for _client_command in (
    submit,
    objects.get,
    top,
    explain,
    forecast,
    workloads.cancel,
    workloads.priority,
    objects.apply,
    objects.delete,
    stopping.hold,
    stopping.drain,
    stopping.resume,
    usage,
    access.audit,
    workloads.ready,
    workloads.acknowledge,
    workloads.checkpoint,
    workloads.finish,
):
    app.command()(with_identity(_client_command))


def _add_group(name: str, purpose: str, commands: Mapping[str, Callable[..., None]]) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=purpose)
    for verb, command in commands.items():
        group.command(verb)(with_identity(command))
    app.add_typer(group, name=name)


_add_group("quota", "Set, move and grant quota.", quota.COMMANDS)
_add_group("token", "Make, list and revoke the tokens of `muster serve`.", access.TOKEN_COMMANDS)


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

    Commands that talk to a server read MUSTER_URL and MUSTER_TOKEN. As `kubectl muster`, or with
    --kubeconfig, the token may come from the kubeconfig.
    """


def main(program: str = "muster") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names may be beyond the locale.
    try:
        app(prog_name=program, obj=program)
    except CommandFailed as failure:
        complain(f"error: {failure}")
        sys.exit(failure.code)


def plugin() -> None:
    main(AS_PLUGIN)
