"""The docs list exactly what is offered, since later releases must keep all that they list."""

import re

import typer

from cli.main import app
from cli.settings import Settings
from tests.support.shared import CHECKOUT

DOCS = CHECKOUT / "docs"
OFFERING = ("admission", "api", "cli", "controller", "crds", "deploy/chart", "placement", "simulator")


def with_linked_pages(name):
    text = (DOCS / name).read_text()
    return text + "".join((DOCS / page).read_text() for page in set(re.findall(r"\]\((\w+\.md)", text)))


def commands(group=None, *words):
    group = group or typer.main.get_command(app)
    yield " ".join(words), group
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, *words, name)


def flags():
    return {
        flag for _, each in commands() for given in each.params for flag in given.opts if flag[:2] == "--"
    }


def test_every_command_has_a_row():
    text = (DOCS / "cli.md").read_text()
    assert [name for name, _ in commands() if not re.search(rf"`{name}\b", text)] == []


def test_every_flag_is_described_and_none_is_made_up():
    assert flags() - set(re.findall(r"--[\w-]+", with_linked_pages("cli.md"))) == set()
    assert set(re.findall(r"--[a-z][\w-]*", (DOCS / "cli.md").read_text())) - flags() == {"--help"}


def test_the_environment_variables_are_those_that_are_read():
    read = {f"MUSTER_{name.upper()}" for name in Settings.model_fields}
    read |= {given.envvar for _, each in commands() for given in each.params if given.envvar}
    assert set(re.findall(r"^\| `(MUSTER_\w+)`", (DOCS / "cli.md").read_text(), re.MULTILINE)) == read


def test_every_route_is_listed(server):
    listed = set(re.findall(r"[a-z.]+", " ".join(re.findall(r"`(.+?)`", (DOCS / "api.md").read_text()))))
    paths = server.http.get("/openapi.json").json()["paths"]
    assert {
        word for path in paths for word in path.removeprefix("/api/v1").split("/") if word.isalpha()
    } <= listed


def test_musters_own_labels_and_annotations_are_those_in_the_table():
    files = (file for folder in OFFERING for file in (CHECKOUT / folder).rglob("*"))
    source = "".join(file.read_text() for file in files if file.suffix in (".py", ".yaml"))
    table = (DOCS / "architecture.md").read_text().partition("under `muster.dev/`")[2].partition("\n\n")[0]
    assert set(re.findall(r"`([a-z-]+)`", table)) == set(re.findall(r"muster\.dev/([a-z-]+)\b", source))
