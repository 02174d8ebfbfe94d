"""Puts each waiting Workload's reason into its QuotaReserved condition, a few at a time."""

from collections.abc import Iterator
from itertools import islice

from admission.conditions import QUOTA_RESERVED
from admission.decisions import Step, Update
from admission.diagnosis import is_behind_others, why_waiting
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
        self._known: dict[tuple[Batch, bool], Reason | None] = {}

    @property
    def has_work(self) -> bool:
        return bool(
            self._agenda.unexplained or self._agenda.reasons_outdated or self._batches or self._outdated
        )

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
        if not self._batches:
            for name in self._agenda.reasons_outdated:
                line = self._state.lines[name]
                self._batches |= dict.fromkeys(line.batches.values())
                self._outdated |= line.holders
            self._agenda.reasons_outdated.clear()
        for batch in list(islice(self._batches, limit)):
            del self._batches[batch]
            if batch.members:
                self._outdated[batch.first] = None
                if (told := str(self._reason(batch.members.peekitem(-1)[1]))) != batch.told:
                    batch.told = told
                    self._outdated |= dict.fromkeys(batch.members.values())

    def _reason(self, record: Tracked) -> Reason | None:
        line = self._state.lines.get(record.queue or "")
        if line is None or record not in line or record.queue is None:
            return why_waiting(self._state, record)
        key = (
            line.batch_of(record),
            is_behind_others(self._state, record, self._state.catalog.rules[record.queue]),
        )
        if key not in self._known:
            self._known[key] = why_waiting(self._state, record)
        if str(self._known[key]) != key[0].told and len(key[0].members) > 1 and record is not key[0].first:
            key[0].told = None
        return self._known[key]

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
                name: format_units(name, each * pod_set.pods.count) for name, each in pod_set.quota
            },
        }
        for pod_set in record.demand.pod_sets
        if pod_set.quota
    ]
