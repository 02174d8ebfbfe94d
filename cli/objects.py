"""The commands that work on objects of any kind."""

from enum import StrEnum
from typing import Annotated

import typer

from api.kinds import DEFAULT_NAMESPACE, WRITABLE
from cli.errors import CommandFailed, Exit
from cli.inputs import KindName, Namespace, kind_named, read_file
from cli.terminal import complain, say
from crds.kinds import Key


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def apply(
    files: Annotated[
        list[str],
        typer.Option("--file", "-f", metavar="FILE", help="YAML or JSON; - is standard input. Repeatable."),
    ],
) -> None:
    """Create or replace the objects in the files: all, or none."""
    from cli.client import from_environment

    with from_environment() as client:
        result = client.apply([read_file(name) for name in files])
    for warning in result["warnings"]:
        complain(f"warning: {warning}")
    for item in result["items"]:
        say(f"{item['kind']} {Key(item['namespace'], item['name'])} {item['outcome']}")


def get(
    kind_name: KindName,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="One object; all if left out.")] = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")] = False,
    output: Annotated[Format | None, typer.Option("--output", "-o", help="Print whole objects.")] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on to print each change.")] = False,
) -> None:
    """Show objects as a table, JSON or YAML."""
    from cli import output as printing
    from cli.client import from_environment

    kind = kind_named(kind_name)
    if name and everywhere and kind.namespaced:
        raise CommandFailed("A name needs one namespace. Use -n in place of -A.", Exit.BAD_INPUT)
    scope = namespace if kind.namespaced and not everywhere else ""
    with from_environment() as client:
        if watch:
            printing.follow(client, kind, scope, name, output)
        elif name is None:
            printing.show_list(kind, scope, client.list(kind, scope)["items"], output)
        else:
            printing.show_object(kind, client.get(kind, Key(scope, name)), output)


def delete(
    kind_name: KindName,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    namespace: Namespace = DEFAULT_NAMESPACE,
) -> None:
    """Delete an object, at once or when it is out of use."""
    from cli.client import from_environment

    kind = kind_named(kind_name)
    if kind not in WRITABLE:
        raise CommandFailed(f"{kind.name} objects can only be read.", Exit.BAD_INPUT)
    key = Key(namespace if kind.namespaced else "", name)
    with from_environment() as client:
        gone = client.delete(kind, key)
    say(f"{kind.name} {key} {'deleted' if gone else 'will be deleted once nothing uses it'}")
