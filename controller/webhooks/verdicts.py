"""The answer to an admission review, and the rule that an update need only be no worse."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import orjson

from crds.errors import Problem
from crds.kinds import Body
from crds.merge_patch import merged

MOST_PROBLEMS_SHOWN = 10
_STEP = re.compile(r"\[([^\]]*)\]|([^.\[]+)")

Rules = Callable[[Body, Body | None], list[Problem]]
"""The problems of an object, given the one that it replaces."""


@dataclass(frozen=True, slots=True)
class Verdict:
    problems: Sequence[Problem] = ()
    warnings: Sequence[str] = ()
    patch: Body = field(default_factory=dict)
    """A merge patch."""

    def response(self, uid: str, body: Body) -> Body:
        response: Body = {"uid": uid, "allowed": not self.problems}
        if self.warnings:
            # The API server drops a warning that holds a control character.
            response["warnings"] = [" ".join(each.split()) for each in self.warnings[:MOST_PROBLEMS_SHOWN]]
        if self.problems:
            response["status"] = {"code": HTTPStatus.FORBIDDEN.value, "message": self._message()}
        elif operations := list(json_patch(body, self.patch)):
            response |= {"patchType": "JSONPatch", "patch": b64encode(orjson.dumps(operations)).decode()}
        return response

    def _message(self) -> str:
        lines = [str(problem) for problem in self.problems[:MOST_PROBLEMS_SHOWN]]
        more = len(self.problems) - len(lines)
        return "\n".join([*lines, f"and {more} more"] if more else lines)


def json_patch(body: Body, patch: Body, path: str = "") -> Iterator[Body]:
    """A merge patch as the RFC 6902 operations that the API server asks for."""
    for name, value in patch.items():
        here = f"{path}/{name.replace('~', '~0').replace('/', '~1')}"
        current = body.get(name)
        if value is None:
            if name in body:
                yield {"op": "remove", "path": here}
        elif isinstance(value, dict) and isinstance(current, dict):
            yield from json_patch(current, value, here)
        elif value != current:
            yield {
                "op": "add",
                "path": here,
                "value": merged({}, value) if isinstance(value, dict) else value,
            }


def judged(rules: Rules, new: Body, old: Body | None) -> Verdict:
    """Refuses what a write breaks. What was broken before it only earns a warning."""
    found = rules(new, old)
    if not found or old is None:
        return Verdict(found)
    before, standing = rules(old, None), rules(new, None)
    faulty = {problem.field for problem in before}
    # Rules that span fields run only once each field is valid, so a repair can uncover an older fault.
    repaired = bool(faulty - {problem.field for problem in standing})
    inherited = [
        problem
        for problem in found
        if problem in standing
        and (problem.field in faulty or (repaired and _at(problem.field, old) == _at(problem.field, new)))
    ]
    return Verdict([each for each in found if each not in inherited], [str(each) for each in inherited])


def _at(path: str, body: Body) -> Any:
    """The value at a problem's field, or the innermost text or number on the way there."""
    value: Any = body
    for bracketed, name in _STEP.findall(path):
        if isinstance(value, dict):
            value = value.get(bracketed or name)
        elif isinstance(value, list) and bracketed.isdecimal():
            value = value[int(bracketed)] if int(bracketed) < len(value) else None
    return value
