"""Everything that the engine knows, and the one way in which a Workload's standing changes."""

from collections import defaultdict

from admission import conditions
from admission.agenda import Agenda
from admission.books import Books
from admission.bound_pods import BoundPods
from admission.catalog import Catalog
from admission.devices.inventory import Inventory
from admission.devices.sharing import Sharing
from admission.grants import Grant
from admission.local_usage import LocalUsage
from admission.preemption.bouts import Bouts
from admission.queue_rules import QueueRules
from admission.searches import Searches
from admission.tallies import Entry, Tallies
from admission.tracked import Charge, Hold, Tracked
from admission.waiting import Line, UsageOf
from crds.configuration import Configuration
from crds.kinds import Key


class State:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.catalog = Catalog()
        self.books = Books(self.catalog.forest)
        self.workloads: dict[Key, Tracked] = {}
        self.pods = BoundPods(self.books.cluster, self.workloads)
        self.devices = Inventory()
        self.sharing = Sharing()
        self.lines: defaultdict[str, Line] = defaultdict(Line)
        self.tallies = Tallies()
        self.agenda = Agenda()
        self.bouts = Bouts()
        self.searches = Searches()
        self.unready: dict[Tracked, None] = {}
        """With `blockAdmission`, the Workloads whose pods everyone else waits for."""
        sharing = configuration.admission_fair_sharing
        self.local_usage = LocalUsage(sharing, self.catalog, self.tallies) if sharing else None
        self._line_of: dict[Tracked, str] = {}

    def local_usage_in(self, queue: QueueRules) -> UsageOf | None:
        return self.local_usage.of if self.local_usage and self.local_usage.applies_to(queue.name) else None

    def promise(self, record: Tracked, grant: Grant, now: float) -> None:
        self._call_off_evictions(record)
        record.grant, record.promised, record.hold, record.reserved_at = grant, True, None, now // 1
        self.settle(record)

    def set_hold(self, record: Tracked, hold: Hold | None) -> None:
        self._call_off_evictions(record)
        record.hold = hold
        self.settle(record)

    def unplan_hold(self, record: Tracked) -> None:
        """Keep a preemptor's claim, but work out again what it needs."""
        if record.hold and record.hold.grant:
            self.set_hold(record, Hold(record.hold.since))

    def drop(self, record: Tracked) -> None:
        self._call_off_evictions(record)
        del self.workloads[record.key]
        record.grant = record.hold = record.preemption = record.repair = record.queue = None
        self.settle(record)
        self.tallies.set(record, None)
        self.agenda.forget(record)
        self.sharing.note(record, ())

    def settle(self, record: Tracked) -> None:
        """Make the books, lines and tallies agree with the record, and note who may gain by the change."""
        if record.hold and record.grant and not record.leaving:
            record.hold = None  # It was to be moved, and now stays.
        before, after = record.charge, record.due_charge()
        if before != after:
            self.books.set_charge(record, after)
            self._note_charge_change(before, after)
        if self.pods.recount_pods_of(record.key):
            self.agenda.nodes_freed()
        self._place_in_line(record)
        self._note_readiness(record)
        self.tallies.set(record, Entry.of(record))
        self.agenda.unwritten[record] = None
        if record.grant is None:
            self.agenda.unexplained[record] = None

    def outside_change_in(self, queue: str | None) -> None:
        if self.bouts and (node := self.catalog.forest.queues.get(queue or "")):
            for each in node.root.queues:
                self.bouts.forget(each.name)
            self.agenda.freed[node.name] = None

    def _call_off_evictions(self, preemptor: Tracked) -> None:
        for victim in preemptor.hold.victims if preemptor.hold else ():
            if victim.preemption and victim.preemption.by is preemptor and victim.sent != "preemption":
                victim.preemption = None
                self.settle(victim)

    def _note_charge_change(self, before: Charge, after: Charge) -> None:
        for old, new in zip(before, after, strict=True):
            if old and old != new:
                self.agenda.freed[old.queue] = None
                if old.load:
                    self.agenda.nodes_freed()
        if after.settled:
            self.agenda.grown.add(after.settled.queue)
            self.agenda.stirred[after.settled.queue] = None

    def _place_in_line(self, record: Tracked) -> None:
        queue = record.queue if record.hold or (record.grant is None and record.obstacle is None) else None
        former = self._line_of.pop(record, None)
        if former is not None and former != queue:
            self.lines[former].discard(record)
            self.lines[former].holders.pop(record, None)
            self.agenda.stirred[former] = None
        if queue is None:
            return
        self._line_of[record] = queue
        line = self.lines[queue]
        if record.hold:
            line.discard(record)
            line.holders[record] = None
            if record.hold.grant is None:
                self.agenda.freed[queue] = None
        else:
            line.holders.pop(record, None)
            if line.add(record):
                self.agenda.stirred[queue] = None

    def _note_readiness(self, record: Tracked) -> None:
        settings = self.configuration.wait_for_pods_ready
        if not (settings and settings.block_admission):
            return
        if record.grant and (record.promised or not record.workload.holds(conditions.PODS_READY)):
            self.unready[record] = None
        else:
            self.unready.pop(record, None)
