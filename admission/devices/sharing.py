"""Which of the Workloads that name one ResourceClaim pays for it: the first of them to have got quota."""

from admission.devices.needs import Elsewhere
from admission.devices.shared import SharedClaim
from admission.tracked import Tracked
from crds.kinds import Key


class Sharing:
    def __init__(self) -> None:
        self.namers: dict[Key, dict[Tracked, None]] = {}
        self.payers: dict[Key, tuple[Tracked, str | None]] = {}
        """By claim, who pays and on which node."""
        self._named: dict[Tracked, list[Key]] = {}
        self._unsettled: dict[Key, None] = {}

    def note(self, record: Tracked, claims: tuple[SharedClaim, ...]) -> None:
        """Call it whenever the Workload has changed; with no claims once it is gone."""
        if not (claims or self._named):
            return
        for key in self._named.pop(record, ()):
            del self.namers[key][record]
            self._unsettled[key] = None
        for key in (Key(record.key.namespace, claim.name) for claim in claims if claim.name):
            self._named.setdefault(record, []).append(key)
            self.namers.setdefault(key, {})[record] = self._unsettled[key] = None

    def paid_elsewhere(self, record: Tracked) -> Elsewhere:
        if not self.payers:
            return {}
        entries = (e for each in record.workload.spec.pod_sets for e in each.template.spec.resource_claims)
        keys = (Key(record.key.namespace, str(entry.get("resourceClaimName") or "")) for entry in entries)
        payers = ((key.name, *self.payers[key]) for key in keys if key in self.payers)
        return {name: node for name, payer, node in payers if payer is not record}

    def payers_for(self, record: Tracked) -> list[Tracked]:
        payers = (self.payers[key][0] for key in self._named.get(record, ()) if key in self.payers)
        return [payer for payer in payers if payer is not record]

    def rival_of(self, record: Tracked) -> Tracked | None:
        """One that is about to start or stop paying for a claim of this Workload, which must wait for that.

        The first to pay decides the claim's node. A newcomer would keep a preempted claim from being freed.
        """
        if record not in self._named:
            return None
        if leaver := next((payer for payer in self.payers_for(record) if payer.leaving), None):
            return leaver
        keys = (key for key in self._named[record] if key not in self.payers)
        others = (other for key in keys for other in self.namers[key] if other is not record)
        return next((other for other in others if other.grant or other.hold), None)

    def settle(self) -> dict[Key, bool]:
        """The claims whose Workloads have changed, each with whether its payer or node has."""
        if not self._unsettled:
            return {}
        unsettled, self._unsettled = self._unsettled, {}
        return {key: self._choose_payer(key) for key in unsettled}

    def _choose_payer(self, key: Key) -> bool:
        before = self.payers.pop(key, None)
        # Only what is stored counts, so that a restart comes to the same payer.
        if holders := [each for each in self.namers[key] if each.grant and not each.promised]:
            payer = min(holders, key=lambda each: (each.reserved_at, each.rank.uid))
            self.payers[key] = payer, _node_of(key.name, payer)
        elif not self.namers[key]:
            del self.namers[key]
        return before != self.payers.get(key)


def _node_of(claim: str, payer: Tracked) -> str | None:
    assert payer.grant
    users = {name for each in payer.demand.shared if each.name == claim for name in each.pod_sets}
    spots = (spot for spot in payer.grant.spots if spot.group.name in users and spot.by_host)
    return next((node for spot in spots for node, _ in spot.pods), None)
