"""The field types that the models share. Each carries its check and its part of the CRD schema."""

from collections.abc import Hashable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic.alias_generators import to_snake
from pydantic_core import CoreSchema, core_schema

from crds.errors import InvalidInput, Problem, refusal, shown
from crds.kinds import Body
from crds.quantity import UNSIGNED_PATTERN, Quantity

_EPOCH = datetime(1970, 1, 1)
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
PATTERN_FIXES: dict[str, str] = {}
"""How to satisfy each pattern, in words."""


def _text(pattern: str, max_length: int, fix: str) -> Any:
    PATTERN_FIXES[f"^{pattern}$"] = fix
    return Field(pattern=f"^{pattern}$", max_length=max_length)


_NAME_FIX = "use lower-case letters, digits, '-' and '.', with a letter or digit at each end"
_WORD_FIX = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
DnsLabel = Annotated[
    str, _text(_DNS_LABEL, 63, "use lower-case letters, digits and '-', with a letter or digit at each end")
]
Name = Annotated[str, _text(_SUBDOMAIN, 253, _NAME_FIX)]
OptionalName = Annotated[str, _text(f"({_SUBDOMAIN})?", 253, _NAME_FIX)]
LabelKey = Annotated[
    str,
    _text(f"({_SUBDOMAIN}/)?{_WORD}", 317, f"use an optional prefix such as example.com/, then {_WORD_FIX}"),
]
AnnotationKey = Annotated[
    str, _text(f"(?i)({_SUBDOMAIN}/)?{_WORD}", 317, f"use an optional prefix and '/', then {_WORD_FIX}")
]
LabelValue = Annotated[str, _text(f"({_WORD})?", 63, f"use {_WORD_FIX}")]

Flag = Annotated[bool, Field(strict=True)]
Int32 = Annotated[int, Field(strict=True, ge=-(2**31), le=2**31 - 1)]
Int64 = Annotated[int, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=0, le=2**31 - 1)]
Positive = Annotated[int, Field(strict=True, ge=1, le=2**31 - 1)]


@lru_cache(maxsize=1024)
def format_time(seconds: float) -> str:
    """RFC 3339 in whole seconds, as Kubernetes stores it."""
    return _formatted(int(seconds))


# Writes and events come in bursts that name the same second.
@lru_cache(maxsize=256)
def _formatted(seconds: int) -> str:
    return (_EPOCH + timedelta(0, seconds)).isoformat() + "Z"


@lru_cache(maxsize=256)
def _parsed(text: str) -> float:
    moment = datetime.fromisoformat(text.upper())
    return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_time(given: object) -> float:
    try:
        if isinstance(given, str):
            return _parsed(given)
        if isinstance(given, int | float) and not isinstance(given, bool):
            datetime.fromtimestamp(given, UTC)
            return float(given)
    except (ValueError, OverflowError, OSError):
        pass
    raise refusal(f"{shown(given)} is not a time", "write it like 2030-01-31T09:30:00Z")


Timestamp = Annotated[
    float,
    PlainValidator(parse_time),
    PlainSerializer(format_time),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


class Schema:
    """An annotation that adds keywords to a field's schema."""

    def __init__(self, keywords: Body) -> None:
        self._keywords = keywords

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: Any) -> Body:
        return {**handler(schema), **self._keywords}


def _not_negative(quantity: Quantity) -> Quantity:
    if quantity.value.numerator < 0:
        raise refusal(f"{quantity} is negative", "set it to 0 or more")
    return quantity


Amount = Annotated[
    Quantity, AfterValidator(_not_negative), Schema({"pattern": UNSIGNED_PATTERN, "minimum": 0})
]


class Keyed(Schema):
    """Marks a list whose items are told apart by some fields, so that several writers can share it."""

    def __init__(self, *keys: str) -> None:
        super().__init__({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)})
        self._name = keys[0]
        self._key = attrgetter(*map(to_snake, keys))

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._unique, handler(source))

    def _unique(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(items) > 1 and len(set(map(self._key, items))) < len(items):
            raise InvalidInput(repeats((f"[{i}].{self._name}", self._key(x)) for i, x in enumerate(items)))
        return items


def repeats(values: Iterable[tuple[str, Hashable]]) -> Iterator[Problem]:
    """A problem for each (field, value) whose value came earlier."""
    seen = set()
    for field, value in values:
        if value in seen:
            yield Problem(field, f"{shown(value)} is listed twice", "keep one of the two")
        seen.add(value)


def stored(default: object) -> Schema:
    """Marks a default that is written into the stored object."""
    return Schema({"default": default})


def rule(expression: str, message: str) -> Body:
    """A CEL rule, by which the Kubernetes API server refuses what a model's validator would."""
    return {"rule": expression, "message": message}


def cel(*rules: Body) -> Schema:
    return Schema({"x-kubernetes-validations": list(rules)})
