"""Turns pydantic's errors into problems that name the field and the fix."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from crds.errors import InvalidInput, Problem, child, shown
from crds.fields import PATTERN_FIXES

_MAPPING = ("{value} is not a mapping", "write its fields below it, indented, as 'name: value'")
_WORDING = {
    "missing": ("is missing", "add it"),
    "string_type": ("{value} is not text", "write one value, in quotes"),
    "string_too_short": ("is empty", "give it a value"),
    "string_too_long": ("{value} is too long", "keep to {max_length} characters"),
    "int_type": ("{value} is not a whole number", "write digits without quotes"),
    "float_type": ("{value} is not a number", "write digits without quotes"),
    "bool_type": ("{value} is not a boolean", "write true or false without quotes"),
    "tuple_type": ("{value} is not a list", "start each item with '- '"),
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "literal_error": ("{value} is not allowed", "use {expected}"),
    "greater_than_equal": ("{value} is too small", "use {ge} or more"),
    "less_than_equal": ("{value} is too large", "use {le} or less"),
    "too_short": ("is empty", "list at least {min_length}"),
    "too_long": ("has too many entries", "keep to {max_length}"),
}


def explain(error: ValidationError) -> list[Problem]:
    return [problem for details in error.errors(include_url=False) for problem in _problems(details)]


def _problems(details: ErrorDetails) -> Iterator[Problem]:
    path = reduce(child, (step for step in details["loc"] if step != "[key]"), "")
    context, value = details.get("ctx", {}), shown(details["input"])
    if isinstance(cause := context.get("error"), InvalidInput):
        yield from (replace(problem, field=child(path, problem.field)) for problem in cause.problems)
    elif details["type"] == "string_pattern_mismatch":
        yield Problem(path, f"{value} is not valid", PATTERN_FIXES[context["pattern"]])
    elif details["type"] == "too_short" and details["input"]:
        return  # Pydantic counts only the valid items, and the others have their own problems.
    elif details["type"] == "default_factory_not_called":
        return  # A default that depends on another field, which has its own problem.
    elif wording := _WORDING.get(details["type"]):
        problem, fix = (text.format(value=value, **context) for text in wording)
        yield Problem(path, problem, fix)
    else:
        yield Problem(path, f"{value} is not valid", details["msg"].lower())


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    by_folded = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word[:300].lower(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None
