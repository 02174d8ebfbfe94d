"""The stricter reading that a user's input gets: misspelt fields are refused and defaults filled in."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from crds.errors import InvalidInput, Problem, child, shown
from crds.explain import nearest
from crds.fields import format_time, parse_time
from crds.kinds import Body
from crds.meta import OPEN, UNREAD, Model
from crds.quantity import Quantity
from crds.registry import parse_as, without_nulls
from crds.schema import schema_of

# An object that is only partly modelled has real fields unknown here, so only a near miss counts as a typo.
_NEAR_MISS = 0.86
_RENAMED = {
    "cohort": "cohortName",
    "parent": "parentName",
    "admissionChecks": "admissionChecksStrategy",
    "priorityClassName": "priorityClassRef",
    "priorityClassSource": "priorityClassRef",
}
_M = TypeVar("_M", bound=Model)


@dataclass
class Reading(Generic[_M]):
    body: Body = field(default_factory=dict)
    """The input without nulls, with stored defaults, and with quantities and times as text."""
    model: _M | None = None
    problems: list[Problem] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """The paths of the fields that were let through."""


def read_strictly(model: type[_M], body: Body) -> Reading[_M]:
    reading: Reading[_M] = Reading()
    reading.body = _clean(without_nulls(body), schema_of(model), "", reading)
    try:
        reading.model = parse_as(model, reading.body)
    except InvalidInput as error:
        reading.problems.extend(error.problems)
    return reading


def _clean(value: Any, schema: Body, path: str, reading: Reading[Any]) -> Any:
    if isinstance(value, dict) and "properties" in schema:
        return _clean_object(value, schema, path, reading)
    if isinstance(value, dict) and (inner := schema.get("additionalProperties")):
        return {key: _clean(item, inner, child(path, key), reading) for key, item in value.items()}
    if isinstance(value, list) and (inner := schema.get("items")):
        return [_clean(item, inner, child(path, index), reading) for index, item in enumerate(value)]
    if schema.get("format") == "duration" and isinstance(value, int | float) and value:
        reading.problems.append(
            Problem(path, f"{shown(value)} has no unit", "write it like 90s, 5m or 1h30m")
        )
    try:
        if schema.get("x-kubernetes-int-or-string"):
            return Quantity.parse(value).text
        if schema.get("format") == "date-time":
            return format_time(parse_time(value))
    except InvalidInput:
        pass  # The model reports it.
    return value


def _clean_object(given: Body, schema: Body, path: str, reading: Reading[Any]) -> Body:
    known: Body = schema["properties"]
    defaults = {
        name: deepcopy(f["default"]) for name, f in known.items() if "default" in f and name not in given
    }
    cleaned: Body = {}
    for name, value in (given | defaults).items():
        here = child(path, name)
        if name in known:
            cleaned[name] = _clean(value, known[name], here, reading)
        elif name in schema.get(UNREAD, ()) or (schema.get(OPEN) and not nearest(name, known, _NEAR_MISS)):
            cleaned[name] = value
            reading.unread.append(here)
        else:
            reading.problems.append(Problem(here, "is not a known field", _fix_for(name, known)))
    return cleaned


def _fix_for(name: str, known: Body) -> str:
    for parent, schema in known.items():
        if name in schema.get("items", schema).get("properties", ()) and _RENAMED.get(name) not in known:
            return f"move it under {parent}"
    meant = _RENAMED[name] if _RENAMED.get(name) in known else nearest(name, known)
    return f"did you mean {meant}?" if meant else f"remove it, or use one of {', '.join(known)}"
