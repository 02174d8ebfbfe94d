"""Puts each waiting Workload's reason into its QuotaReserved condition, a few at a time."""

from collections.abc import Iterator
from itertools import islice

from admission.conditions import QUOTA_RESERVED
from admission.decisions import Step, Update
from admission.diagnosis import has_own_reason, why_waiting
from admission.lifecycle.draft import Draft
from admission.obstacles import DELETED, FINISHED
from admission.reasons import Reason
from admission.state import State
from admission.tracked import Tracked
from admission.waiting import Batch
from crds.kinds import Body
from crds.quantity import format_units


class Explainer:
    def __init__(self, state: State) -> None:
        self._state, self._agenda = state, state.agenda
        self._outdated: dict[Tracked, None] = {}
        self._batches: dict[Batch, None] = {}
        self._known: dict[Batch, Reason | None] = {}
        self._told_as_head: dict[str, dict[Tracked, None]] = {}
        """By queue. A head's reason is not its batch's, and is wrong once it is overtaken."""
        self._revision_seen = 0

    @property
    def has_work(self) -> bool:
        due = self._agenda.unexplained or self._agenda.reasons_outdated or self._batches or self._outdated
        return bool(due) or self._changed_while_paused

    @property
    def _changed_while_paused(self) -> bool:
        """While `blockAdmission` halts admission, no round runs to say whose reasons are outdated."""
        return bool(self._state.unready) and self._state.tallies.revision != self._revision_seen

    def updates(self, now: float, limit: int, rewrites: int) -> list[Update]:
        """For `limit` Workloads that changed, and `rewrites` around which only the circumstances did."""
        self._known.clear()
        self._find_outdated(limit)
        changed = self._updates_for(self._agenda.unexplained, now, limit)
        return [*changed, *islice(self._updates_for(self._outdated, now, limit), rewrites)]

    def _updates_for(self, records: dict[Tracked, None], now: float, limit: int) -> Iterator[Update]:
        for record in list(islice(records, limit)):
            del records[record]
            # One with a write under way comes back here when that ends.
            live = self._state.workloads.get(record.key) is record
            if (
                live
                and not record.writing
                and now >= record.retry_at
                and (update := self._update(record, now))
            ):
                record.writing = True
                yield update

    def _find_outdated(self, limit: int) -> None:
        """A batch shares one reason, so its members are visited only if that has changed."""
        if self._changed_while_paused:
            self._revision_seen = self._state.tallies.revision
            self._agenda.reasons_outdated |= dict.fromkeys(self._state.lines)
        if not self._batches:
            for name in self._agenda.reasons_outdated:
                line = self._state.lines[name]
                self._batches |= dict.fromkeys(line.batches.values())
                self._outdated |= line.holders | self._told_as_head.pop(name, {})
                if reservation := self._state.reservations.of_queue.get(name):
                    self._outdated[reservation.record] = None
            self._agenda.reasons_outdated.clear()
        for batch in list(islice(self._batches, limit)):
            del self._batches[batch]
            if batch.members:
                self._outdated[batch.first] = None
                if (told := str(self._reason(batch.members.peekitem(-1)[1]))) != batch.told:
                    batch.told = told
                    self._outdated |= dict.fromkeys(batch.members.values())

    def _reason(self, record: Tracked) -> Reason | None:
        state = self._state
        if record.queue is None or record not in state.lines.get(record.queue, ()):
            return why_waiting(state, record)
        queue, batch = state.catalog.rules[record.queue], state.lines[record.queue].batch_of(record)
        if has_own_reason(state, record, queue):
            self._told_as_head.setdefault(queue.name, {})[record] = None
            return why_waiting(state, record)
        if batch not in self._known:
            self._known[batch] = why_waiting(state, record)
        if str(self._known[batch]) != batch.told:
            batch.told = None  # Its members no longer all say the same.
        return self._known[batch]

    def _update(self, record: Tracked, now: float) -> Update | None:
        reason = self._reason(record)
        if reason is None or reason in (FINISHED, DELETED):
            return None
        draft = Draft(record.workload, now)
        before = draft.condition(QUOTA_RESERVED)
        draft.set(QUOTA_RESERVED, False, reason.condition_reason, str(reason))
        if before is None or before.reason != reason.condition_reason:
            draft.mark(Step.WAITING, reason.condition_reason, str(reason))
        requests = _requests(record)
        if requests != [each.to_body() for each in record.workload.status.resource_requests]:
            draft.fields["resourceRequests"] = requests or None
        return draft.update()


def _requests(record: Tracked) -> list[Body]:
    return [
        {
            "name": pod_set.name,
            "resources": {
                name: format_units(name, each * pod_set.pods.count + pod_set.once[name])
                for name, each in pod_set.quota
            },
        }
        for pod_set in record.demand.pod_sets
        if pod_set.quota
    ]
