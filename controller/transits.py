"""Notices a transfer of quota of which one side is stored and the other is not, whichever replica makes it.

A preemptor that was planned in between would evict more than it needs.
"""

import time
from functools import partial

import orjson

from controller.follower import Followers
from controller.stores.port import Change
from crds.kinds import CLUSTER_QUEUE, COHORT, Kind

QUOTA_TRANSFERS = "muster.dev/quota-transfers"
LONGEST_PAUSE = 1.0


class Transits:
    def __init__(self, followers: Followers) -> None:
        self._in_force: dict[tuple[Kind, str], set[str]] = {}
        self._one_sided: dict[str, float] = {}
        """By the transfer's id, until when to wait for its other side."""
        for kind in (CLUSTER_QUEUE, COHORT):
            followers.of(kind).subscribe(partial(self._observe, kind))

    @property
    def seconds_to_wait(self) -> float:
        return max(0, max(self._one_sided.values()) - time.monotonic()) if self._one_sided else 0

    def _observe(self, kind: Kind, change: Change) -> None:
        metadata = change.body["metadata"]
        text = None if change.type == "DELETED" else (metadata.get("annotations") or {}).get(QUOTA_TRANSFERS)
        before = self._in_force.pop((kind, metadata["name"]), set())
        after = _in_force(text) if text else set()
        if after:
            self._in_force[kind, metadata["name"]] = after
        for transfer in before ^ after:
            if self._one_sided.pop(transfer, None) is None:
                self._one_sided[transfer] = time.monotonic() + LONGEST_PAUSE


def _in_force(annotation: str) -> set[str]:
    """The transfers between two objects that have changed this one's quota."""
    try:
        entries = orjson.loads(annotation)
        return {each["id"] for each in entries if each["amount"] != "0" and ("from" in each or "to" in each)}
    except (ValueError, TypeError, KeyError):
        return set()
