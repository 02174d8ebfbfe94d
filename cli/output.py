"""Printing objects as tables, JSON or YAML."""

import json
import re
import sys
from collections.abc import Sequence

import yaml
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cli.client import Client
from cli.tables import Row, row
from cli.terminal import complain, printable, say
from crds.kinds import Body, Key, Kind

_UNLIMITED_WIDTH = 10_000


def table(rows: Sequence[Row]) -> Table:
    """Cells go in as Text, which Rich does not search for markup. Empty columns are left out."""
    titles = [title for title in rows[0] if any(cells[title] for cells in rows)]
    result = Table(box=None, pad_edge=False, header_style="bold")
    for title in titles:
        result.add_column(title, overflow="fold")
    for cells in rows:
        result.add_row(*(Text(printable(cells[title])) for title in titles))
    return result


def show_list(kind: Kind, namespace: str, bodies: Sequence[Body], output: str | None) -> None:
    if output:
        dump({"items": bodies}, output)
    elif bodies:
        print_rows([row(kind, body, with_namespace=not namespace) for body in bodies])
    else:
        complain(f"No {kind.plural} in namespace {namespace}." if namespace else f"No {kind.plural}.")


def show_items(items: Sequence[Body], fields: Sequence[str], output: str | None, if_none: str) -> None:
    if output:
        dump({"items": items}, output)
    elif items:
        titles = {field: re.sub("([A-Z])", r" \1", field).upper() for field in fields}
        print_rows([{title: _cell(item.get(field)) for field, title in titles.items()} for item in items])
    else:
        complain(if_none)


def _cell(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value or "")


def show_object(kind: Kind, body: Body, output: str | None) -> None:
    if output:
        dump(body, output)
    else:
        print_rows([row(kind, body)])


def follow(client: Client, kind: Kind, namespace: str, name: str | None, output: str | None) -> None:
    """Prints the objects as they are, then each change, until interrupted."""
    listing = client.list(kind, namespace)
    bodies = [body for body in listing["items"] if name in (None, body["metadata"]["name"])]
    if output:
        for body in bodies:
            _dump_event({"type": "ADDED", "object": body}, output)
    else:
        show_list(kind, namespace, bodies, None)
    shown = {Key.of(body): _line(kind, body) for body in bodies}
    for event in client.watch(kind, namespace, listing["metadata"]["resourceVersion"]):
        key = Key.of(event["object"])
        if name not in (None, key.name):
            continue
        if output:
            _dump_event(event, output)
        elif event["type"] == "DELETED":
            shown.pop(key, None)
            say(f"{key}  deleted")
        elif shown.get(key) != (line := _line(kind, event["object"])):
            shown[key] = line
            say(f"{key}  {line}")


def _line(kind: Kind, body: Body) -> str:
    cells = {title: cell for title, cell in row(kind, body).items() if cell and title != "NAME"}
    return "  ".join(f"{title.lower()}: {', '.join(cell.splitlines())}" for title, cell in cells.items())


def print_rows(rows: Sequence[Row]) -> None:
    # In a pipe nothing wraps, so that each object's line can be searched.
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table(rows))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def dump(body: Body, output: str) -> None:
    sys.stdout.write(json.dumps(body, indent=2) + "\n" if output == "json" else yaml.safe_dump(body))


def _dump_event(event: Body, output: str) -> None:
    print(json.dumps(event) if output == "json" else f"---\n{yaml.safe_dump(event).rstrip()}", flush=True)
