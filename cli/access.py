"""The commands for tokens and the audit log."""

from collections.abc import Callable
from itertools import islice
from typing import Annotated, Literal

import typer

from cli.effects import report
from cli.inputs import Output, kind_named
from cli.terminal import complain

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="As the audit log shows it.")]


def create(
    name: TokenName,
    role: Annotated[Literal["admin", "viewer", "submitter"], typer.Option(help="What it may do.")],
    namespaces: Annotated[
        list[str] | None, typer.Option("--namespace", "-n", metavar="NS", help="A submitter's. Repeatable.")
    ] = None,
    expires_in: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 720h.")] = None,
    output: Output = None,
) -> None:
    """Make a token, and print it this once."""
    from cli.client import from_environment, route

    order = {"name": name, "role": role, "namespaces": namespaces, "expiresIn": expires_in}
    with from_environment() as client:
        answer = client.change("POST", route("tokens"), {k: v for k, v in order.items() if v is not None})
    report(answer, output, answer["token"])
    complain("Keep the token: it cannot be shown again.")


def list_tokens(output: Output = None) -> None:
    """List the tokens, without their secrets."""
    from cli.client import from_environment, route
    from cli.output import show_items

    with from_environment() as client:
        answer = client.read(route("tokens"))
    show_items(
        answer["items"], ("name", "role", "namespaces", "createdAt", "expiresAt"), output, "No tokens."
    )


def revoke(name: TokenName, output: Output = None) -> None:
    """End a token at once."""
    from cli.client import from_environment, route

    with from_environment() as client:
        client.change("DELETE", route("tokens", name))
    report({"name": name, "revoked": True}, output, f"Token {name} revoked")


TOKEN_COMMANDS: dict[str, Callable[..., None]] = {"create": create, "list": list_tokens, "revoke": revoke}


def audit(
    who: Annotated[str | None, typer.Option(metavar="NAME", help="Only this caller's changes.")] = None,
    kind: Annotated[str | None, typer.Option("--kind", metavar="KIND", help="Only of this kind.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Only of this name.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="A date or time, in UTC.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most to show.")] = 50,
    output: Output = None,
) -> None:
    """Show who changed what, the latest first.

    With -o, each entry has the object as it was before and after.
    """
    from cli.client import from_environment, route
    from cli.output import show_items

    if kind is not None:
        kind = "Token" if kind.lower() in ("token", "tokens") else kind_named(kind).name
    filters = {"who": who, "kind": kind, "name": name, "since": since, "limit": min(limit, 200)}
    with from_environment() as client:
        pages = client.pages(route("audit"), filters)
        entries = list(islice((entry for page in pages for entry in page["items"]), limit))
    show_items(
        entries, ("at", "who", "action", "kind", "namespace", "name", "outcome"), output, "No changes."
    )
