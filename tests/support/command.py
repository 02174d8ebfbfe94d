"""The `muster` command in the test's own process, which saves the second that it takes to start one."""

import json
import shlex
import sys
from typing import NamedTuple

import pytest

from cli.main import main
from tests.support.server import TOKEN


class Ended(NamedTuple):
    code: int
    out: str
    err: str


class Command:
    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def use(self, url, token=TOKEN):
        self._monkeypatch.setenv("MUSTER_URL", url)
        self._monkeypatch.setenv("MUSTER_TOKEN", token)
        return self

    def __call__(self, line, entry=main):
        self._monkeypatch.setattr(sys, "argv", ["muster", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            entry()
        return Ended(ended.value.code, *self._capsys.readouterr())

    def out(self, line, entry=main):
        ended = self(line, entry)
        assert ended.code == 0, ended.err
        return ended.out

    def json(self, line, entry=main):
        return json.loads(self.out(f"{line} -o json", entry))


@pytest.fixture
def command(monkeypatch, capsys):
    return Command(monkeypatch, capsys)
