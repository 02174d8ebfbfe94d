"""What the engine keeps about one Workload."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from admission import conditions
from admission.demand import Demand
from admission.grants import Grant
from crds.kinds import Key
from crds.workload import Workload
from placement.cluster import Layer

if TYPE_CHECKING:
    from admission.plans import Choice
    from admission.reasons import Reason


class Rank(NamedTuple):
    """Smaller goes first."""

    inverse_priority: int
    queued_at: float
    uid: str
    key: Key


@dataclass(frozen=True, slots=True)
class Charge:
    grant: Grant
    layers: Layer


@dataclass(slots=True)
class Hold:
    """A preemptor's claim on room that is being cleared. After a restart it has yet to be planned again."""

    since: float
    choice: "Choice | None" = None
    grant: Grant | None = None
    victims: list["Tracked"] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Preemption:
    """An eviction that is decided but not yet stored."""

    by: "Tracked"
    reason: str


@dataclass(eq=False, slots=True)
class Tracked:
    key: Key
    workload: Workload
    demand: Demand
    rank: Rank
    problem: str | None = None

    queue: str | None = None
    """The ClusterQueue that it holds quota in, or else that its LocalQueue points at."""
    obstacle: "Reason | None" = None
    """Why it may not even wait in line."""

    grant: Grant | None = None
    promised: bool = False
    """The grant is decided and counted, but not yet stored."""
    reserved_at: float = 0.0
    hold: Hold | None = None
    preemption: Preemption | None = None
    charge: Charge | None = None
    """What the books carry for it."""

    writing: bool = False
    sent: Literal["promise", "preemption"] | None = None
    """What the write under way carries."""
    failures: int = 0
    write_error: str | None = None
    retry_at: float = 0.0
    due_priority: int | None = None
    """The new value of its priority class, until that is stored."""

    def __repr__(self) -> str:
        return f"<Workload {self.key}>"

    @property
    def priority(self) -> int:
        return -self.rank.inverse_priority

    @property
    def local_queue(self) -> Key:
        return Key(self.key.namespace, self.workload.spec.queue_name or "")

    @property
    def leaving(self) -> bool:
        """It holds quota, but has been told to stop or is about to be."""
        if self.grant is None:
            return False
        return self.preemption is not None or (not self.promised and self.workload.holds(conditions.EVICTED))

    @property
    def admitted(self) -> bool:
        return self.grant is not None and not self.promised and self.workload.holds(conditions.ADMITTED)

    @property
    def started(self) -> bool:
        """Taking its room back takes an eviction, since others may already know that it has the room."""
        return self.grant is not None and (not self.promised or self.sent == "promise")

    def due_charge(self) -> Charge | None:
        if self.grant:
            return Charge(self.grant, Layer.NOW if self.leaving else Layer.BOTH)
        if self.hold and self.hold.grant:
            return Charge(self.hold.grant, Layer.SETTLED)
        return None


def holds_quota(workload: Workload) -> bool:
    if workload.status.admission is None or workload.holds(conditions.FINISHED):
        return False
    # A client that acknowledges by server-side apply cannot remove an admission that Muster wrote.
    reserved = workload.condition(conditions.QUOTA_RESERVED)
    return reserved is None or reserved.status != "False"
