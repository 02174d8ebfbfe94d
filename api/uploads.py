"""From the files in a request to validated manifests."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from fastapi import Request
from starlette.datastructures import UploadFile

from api.kinds import DEFAULT_NAMESPACE
from crds.errors import InvalidInput, Problem
from crds.kinds import NODE, WORKLOAD, Body
from crds.manifests import Manifest, read_manifests, validate

Input = TypeVar("Input")
Output = TypeVar("Output")

_TEXT = {"schema": {"type": "string"}}
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
OPENAPI: Body = {
    "requestBody": {
        "required": True,
        "content": {
            "application/yaml": _TEXT,
            "application/json": {"schema": {"type": "object"}},
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILES}}},
        },
    }
}


async def files_of(request: Request) -> list[tuple[str, bytes]]:
    """The name and content of each part of a multipart request; any other body is one file."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return [("request", await request.body())]
    async with request.form() as form:
        return [
            (part.filename or name, await part.read())
            if isinstance(part, UploadFile)
            else (name, part.encode())
            for name, part in form.multi_items()
        ]


def read_all(files: list[tuple[str, bytes]]) -> list[Manifest]:
    manifests = [manifest for found in _each(files, _read) for manifest in found]
    if not manifests:
        names = ", ".join(name for name, _ in files)
        fix = "send at least one YAML or JSON manifest"
        raise InvalidInput([Problem("", "holds no objects", fix, names)])
    return manifests


def validate_all(manifests: list[Manifest]) -> list[Manifest]:
    return _each(manifests, lambda manifest: validate(_prepared(manifest)))


def _read(file: tuple[str, bytes]) -> list[Manifest]:
    name, content = file
    return read_manifests(content, name)


def _each(inputs: Iterable[Input], step: Callable[[Input], Output]) -> list[Output]:
    """Like `map`, but reports the problems of all inputs together."""
    outputs: list[Output] = []
    problems: list[Problem] = []
    for each in inputs:
        try:
            outputs.append(step(each))
        except InvalidInput as invalid:
            problems += invalid.problems
    if problems:
        raise InvalidInput(problems)
    return outputs


def _prepared(manifest: Manifest) -> Manifest:
    """The manifest without what is not the sender's to say, and with what the sender may leave out."""
    body = dict(manifest.body)
    if manifest.kind != NODE:
        body.pop("status", None)
    if isinstance(metadata := body.get("metadata"), dict):
        # No other controller runs here to lift a finalizer, so one would block deletion for ever.
        body["metadata"] = {field: value for field, value in metadata.items() if field != "finalizers"}
        if manifest.kind.namespaced and metadata.get("namespace") in (None, ""):
            body["metadata"]["namespace"] = DEFAULT_NAMESPACE
    if (
        manifest.kind == WORKLOAD
        and isinstance(spec := body.get("spec"), dict)
        and spec.get("priorityClassRef")
    ):
        # The schema wants a priority beside the reference. The class's value replaces this one later.
        body["spec"] = {"priority": 0} | spec
    return replace(manifest, body=body)
