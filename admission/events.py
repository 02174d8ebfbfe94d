"""What the engine is told."""

from dataclasses import dataclass

from crds.errors import InvalidInput
from crds.kinds import Body, Key, Kind
from crds.meta import Resource
from crds.registry import parse, salvage
from placement.answers import LimitReached, NoPlacement, Placed


@dataclass(frozen=True, slots=True)
class Observed:
    """An object as it is stored. With a `problem`, only the valid parts of its spec are present."""

    kind: Kind
    resource: Resource
    problem: str | None = None

    @classmethod
    def of(cls, kind: Kind, body: Body) -> "Observed":
        try:
            return cls(kind, parse(kind, body))
        except InvalidInput as invalid:
            return cls(kind, salvage(kind, body), "; ".join(str(each) for each in invalid.problems[:3]))


@dataclass(frozen=True, slots=True)
class Removed:
    kind: Kind
    key: Key


@dataclass(frozen=True, slots=True)
class WriteEnded:
    """A decision was stored or refused for good, and the Workload as it then stood has been observed.

    `error` is set if trying again at once would be refused too.
    """

    key: Key
    uid: str
    error: str | None = None


@dataclass(frozen=True, slots=True)
class SearchEnded:
    number: int
    answer: Placed | NoPlacement | LimitReached


Event = Observed | Removed | WriteEnded | SearchEnded
